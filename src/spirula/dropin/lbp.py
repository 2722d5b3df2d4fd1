"""scikit-image's `local_binary_pattern`, on the exact engine."""

from numbers import Real

import numpy as np
from numpy.typing import ArrayLike

from spirula.aliases import Array
from spirula.descriptors import mappings, topology
from spirula.errors import ImageError, OptionError, unknown_choice
from spirula.images.arrays import as_levels
from spirula.kernels.differences import variances
from spirula.kernels.lbp import MAX_POINTS, Coder

_RULES = {
    "ror": mappings.smallest_rotation,
    "uniform": mappings.ones_if_uniform,
    "nri_uniform": mappings.run_if_uniform,
}
_MAPPINGS: dict[str, mappings.MappingName] = {"uniform": "riu2", "nri_uniform": "u2"}
_METHODS = ("default", *_RULES, "var")
_STRIP_SAMPLES = 1 << 16


def local_binary_pattern(image: ArrayLike, P: int, R: float, method: str = "default") -> Array:
    """The code of every pixel of a grey image, from `P` samples on a circle of radius `R`.

    Pixels outside the image count as 0. The methods are ``default``, ``ror`` (the smallest rotation), ``uniform``
    (riu2), ``nri_uniform`` (u2) and ``var`` (the samples' variance, NaN where it is 0).

    Two things differ from scikit-image. Codes are unsigned integers with room for ``codes.max() + 1``, where it gives
    floats. A sample equal to the centre always gives 1, where it gives what rounding leaves.

    >>> local_binary_pattern(np.full((3, 3), 7), 8, 1).tolist()
    [[193, 241, 112], [199, 255, 124], [7, 31, 28]]
    """
    pixels = np.asarray(image)
    if pixels.ndim != 2:
        raise ImageError(f"local_binary_pattern takes a grey image of shape (H, W), not {pixels.shape}")
    name = str(method).lower()
    if name not in _METHODS:
        raise unknown_choice("method", method, _METHODS)
    if not (isinstance(P, Real) and 1 <= P <= MAX_POINTS and int(P) == P):
        raise OptionError(f"P must be a whole number from 1 to {MAX_POINTS}, not {P!r}")
    if not (isinstance(R, Real) and 0 < R <= topology.MAX_REACH):
        raise OptionError(f"R must be above 0 and at most {topology.MAX_REACH}, not {R!r}")
    coder = topology.circle_coder(int(P), float(R))
    if name == "var":
        return _variance(pixels, coder)
    codes = coder(as_levels(_pad(pixels, coder.margin[0])))[0]
    if name != "default":
        codes = mappings.relabel(codes, _RULES[name], coder.points)
    count = mappings.bin_count(_MAPPINGS.get(name, "none"), coder.points)
    return np.ascontiguousarray(codes[:, : pixels.shape[1]], np.min_scalar_type(min(count, 2**64 - 1)))


def _pad(pixels: Array, margin: int) -> Array:
    height, width = pixels.shape
    if not pixels.size:
        return pixels
    padded = np.zeros((height + 2 * margin, width + 2 * margin), pixels.dtype)
    padded[margin : margin + height, margin : margin + width] = pixels
    return padded


def _variance(pixels: Array, coder: Coder) -> Array:
    margin = coder.margin[0]
    rounded = topology.coder_for(np.round(coder.arms, 5), margin)  # as scikit-image has its offsets
    padded = _pad(pixels, margin)
    levels = as_levels(padded.astype(np.uint8) if pixels.dtype == bool else padded).astype(np.float64, copy=False)
    variance = np.empty(pixels.shape)
    step = _STRIP_SAMPLES // (coder.points * pixels.shape[1]) + 1
    for first in range(0, len(pixels), step):
        strip = variance[first : first + step]
        variances(rounded.differences(levels, np.arange(len(strip)) + first + margin, tie=0.0), strip)
    return variance
