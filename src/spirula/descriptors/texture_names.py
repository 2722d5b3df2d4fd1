"""The names of `texture`'s values. Each starts with its part, and ``r4`` is the ring of radius 4.

With ``keep_scale``, the parts that come at two scales continue with ``full`` or ``half``.
"""

import itertools
from collections.abc import Iterable

from spirula.descriptors import texture_bands
from spirula.descriptors.mappings import bin_names, completed_names
from spirula.descriptors.naming import measured, numbered, product
from spirula.descriptors.texture_codes import RINGS
from spirula.kernels import texture as bins
from spirula.kernels.moments import CHANGE_SIDE

# These follow the rows and kinds of `kernels.moments`.
_STRENGTHS = ("dark", "light", "slope", "saddle", "third")
_DIRECTIONS = {"angle2": ("slope", "saddle", "line"), "angle4": ("slope", "saddle")}
_SHAPES = ("slope", "darkblob", "lightblob", "darkline", "lightline", "saddle")
_OPPONENTS = ("lightness", "redgreen", "yellowblue")


def feature_names(parts: Iterable[str], keep_scale: bool, bands: int) -> list[str]:
    """The names of all the values of `parts`, in that order."""
    rings = measured("r", (radius for radius, _ in RINGS))
    scales = ["full", "half"] if keep_scale else ["full"]
    groups = {name: name.replace(" ", "").replace("-", "to") for name in texture_bands.names(max(bands, 1))}
    band_values = product(rings, completed_names(8) + numbered("energy", bins.ENERGY_BINS))
    names = {
        "patterns": product("patterns", scales, _patterns(rings)),
        "contrast": product("contrast", rings, numbered("bin", bins.CONTRAST_BINS)),
        "brightness": product("brightness", numbered("bin", bins.BRIGHTNESS_BINS)),
        "color": product("color", numbered("red", bins.CHROMA_SIDE), numbered("blue", bins.CHROMA_SIDE)),
        "spectrum": product("spectrum", list(groups.values()), numbered("bin", texture_bands.SPECTRUM_BINS)),
        "structure": product("structure", scales, _structure(rings)),
        "color texture": product("color_texture", _color_texture()),
    } | {part: product(group, scales, band_values) for part, group in groups.items()}
    return [name for part in parts for name in names[part]]


def _patterns(rings: list[str]) -> list[str]:
    ones = bin_names("riu2", 8)
    return [
        *product(rings, completed_names(8)),
        *(name for inner, outer in itertools.pairwise(rings) for name in product(outer, ones, inner, ones)),
        *product("spiral", bin_names("none", 8)),
        *product(rings, numbered("energy", bins.ENERGY_BINS)),
        *product(rings, ones[1:8], numbered("harmonic", 4, first=1)),
    ]


def _structure(rings: list[str]) -> list[str]:
    strengths = [*product(_STRENGTHS, rings), "lead", "lag"]
    names = product(("mean", "spread"), strengths)
    names += product("partial", list(map("_".join, itertools.combinations_with_replacement(strengths, 2))))
    for angle, kinds in _DIRECTIONS.items():
        measures = product(kinds, rings)
        names += product(angle, "coherence", measures) + product(angle, "agreement", _pairs(measures))
    for three in (rings[:3], rings[1:]):
        names += product("shape", *(product(ring, _SHAPES) for ring in three))
    return names


def _color_texture() -> list[str]:
    measures = [*_OPPONENTS, *product(_OPPONENTS, "gradient")]
    changes = product("change", *(numbered(axis, CHANGE_SIDE) for axis in _OPPONENTS[1:]))
    return product("spread", measures) + product("correlation", _pairs(measures)) + changes


def _pairs(measures: list[str]) -> list[str]:
    """The entries above the diagonal of a matrix, row by row."""
    return list(map("_".join, itertools.combinations(measures, 2)))
