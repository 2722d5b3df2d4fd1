"""The names of `photo`'s values, block by block. `kernels.photo` has the edges of the bins.

Angles are those of the gradient. They turn anticlockwise in ``fine_hog`` and ``fine_signed``, and clockwise elsewhere.
"""

from spirula.descriptors.dbc import DIRECTIONS
from spirula.descriptors.mappings import bin_names
from spirula.descriptors.naming import angle_bins, binary, directions, grid, numbered, product


def feature_names() -> list[str]:
    codes, ones, values = bin_names("u2", 8), bin_names("riu2", 8), numbered("val", 4)
    strengths, eighths = numbered("strength", 6), directions(8)
    colors = numbered("grey", 4) + product(("pale", "vivid"), numbered("hue", 8), ("dark", "light"))
    return [
        *product("color", numbered("hue", 16), numbered("sat", 4), values),
        *product("edge", colors, directions(4)),
        *product("strength", numbered("red", 5), numbered("blue", 5), numbered("grey", 4)),
        *product("fine_u2", codes),
        *product("fine_riu2", ones, strengths),
        *product("fine_r1", ones, "r2", ones),
        *product("coarse_u2", codes, strengths[:3]),
        *product("coarse_r1", ones, "r2", ones),
        *product("strength", numbered("fine", 6), numbered("middle", 6)),
        *product("strength", numbered("middle", 6), numbered("coarse", 6)),
        *product("middle_dbc", directions(DIRECTIONS), binary(range(32), 5)),
        *product("fine_hog", grid(4), angle_bins(9)),
        *product("middle_hog", grid(6), angle_bins(9)),
        *product("fine_signed", angle_bins(36, signed=True)),
        *product("coarse_unsigned", angle_bins(24)),
        *product("pair", eighths, "above", eighths),
        *product("pair", eighths, "left", eighths),
        *product("place", grid(4), values),
    ]
