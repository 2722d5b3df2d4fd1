"""scikit-image's `local_binary_pattern`, on the compiled kernels."""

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
    """Compute the local binary pattern (LBP) of every pixel, as scikit-image does.

    Two things differ from scikit-image. The codes are unsigned integers, where it gives floats. And a sample that
    equals the centre always gives the bit 1, where its result depends on rounding.

    Parameters
    ----------
    image : array of shape (H, W)
        A grey image of any type. Pixels outside it count as 0.
    P : int
        The number of samples on the circle, from 1 to 64.
    R : float
        The radius of the circle, in pixels.
    method : str
        ``default`` for the plain code, ``ror`` for its smallest rotation, ``uniform`` for rotation-invariant uniform
        patterns (riu2), ``nri_uniform`` for uniform patterns (u2), or ``var`` for the variance of the samples.

    Returns
    -------
    Array of the image's shape. Its unsigned type is wide enough that ``codes.max() + 1`` does not overflow, except for
    64-bit codes. ``var`` gives float64, with NaN where the variance is 0.

    Examples
    --------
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
    rounded = topology.coder_for(np.round(coder.arms, 5), margin)  # scikit-image rounds its offsets like this
    padded = _pad(pixels, margin)
    levels = as_levels(padded.astype(np.uint8) if pixels.dtype == bool else padded).astype(np.float64, copy=False)
    variance = np.empty(pixels.shape)
    step = _STRIP_SAMPLES // (coder.points * pixels.shape[1]) + 1
    for first in range(0, len(pixels), step):
        strip = variance[first : first + step]
        variances(rounded.differences(levels, np.arange(len(strip)) + first + margin, tie=0.0), strip)
    return variance
