"""scikit-image's `gabor`, on the compiled kernels."""

import math
from functools import lru_cache
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from spirula.aliases import Array
from spirula.descriptors.gabor_filter import GaborFilter, sigma_for
from spirula.errors import ImageError, OptionError, unknown_choice
from spirula.images.arrays import check_numbers, float_type_for
from spirula.memory import keep_freed_blocks

# NumPy's name for each of SciPy's ways to extend an image.
_PADDINGS: dict[str, Any] = {
    "reflect": "symmetric",
    "mirror": "reflect",
    "nearest": "edge",
    "wrap": "wrap",
    "constant": "constant",
    "grid-mirror": "symmetric",
    "grid-wrap": "wrap",
    "grid-constant": "constant",
}
_LONGEST_REACH = 1000
_cached_filter = lru_cache(maxsize=128)(GaborFilter)  # a bank of filters is usually applied to many images


def gabor(
    image: ArrayLike,
    frequency: float,
    theta: float = 0,
    bandwidth: float = 1,
    sigma_x: float | None = None,
    sigma_y: float | None = None,
    n_stds: float = 3,
    offset: float = 0,
    mode: str = "reflect",
    cval: float = 0,
) -> tuple[Array, Array]:
    """The real and imaginary responses to a Gabor filter, as scikit-image gives them for a float image.

    Parameters
    ----------
    image : array of shape (H, W)
        A pixel that is not finite, or that a masked array hides, spoils all responses within the filter's reach.
    frequency : float
        In cycles per pixel.
    theta : float
        The wave's direction in radians. At 0 the filter responds to upright stripes.
    bandwidth : float
        In octaves. With the frequency, it sets the two deviations that are not given.
    sigma_x, sigma_y : float, optional
        The deviations of the Gaussian envelope, along the wave and across it.
    n_stds : float
        The filter's reach, in deviations. It may be up to 1,000 pixels.
    offset : float
        The wave's phase in radians.
    mode : str
        How the image is extended beyond its border: ``reflect``, ``mirror``, ``nearest``, ``wrap`` or ``constant``.
    cval : float
        The value beyond the border, if `mode` is ``constant``.

    Returns
    -------
    Two arrays of the image's shape: float32 for a float32 image, and otherwise float64. For an integer image,
    scikit-image casts the responses to that type, so that the negative ones wrap round; this function does not.

    Examples
    --------
    >>> stripes = np.tile([1.0, 0.0, -1.0, 0.0], (30, 10))
    >>> [float(np.hypot(*gabor(stripes, 0.25, theta))[15, 20].round(2)) for theta in (0, np.pi / 2)]
    [0.5, 0.0]
    """
    pixels = np.asarray(image)
    if pixels.ndim != 2:
        raise ImageError(f"gabor takes a grey image of shape (H, W), not {pixels.shape}")
    check_numbers(pixels)
    if mode not in _PADDINGS:
        raise unknown_choice("mode", mode, _PADDINGS)
    sigma_along = _sigma("sigma_x", sigma_x, frequency, bandwidth)
    sigma_across = _sigma("sigma_y", sigma_y, frequency, bandwidth)
    gabor_filter = _cached_filter(
        _number("frequency", frequency),
        _number("theta", theta),
        sigma_along,
        sigma_across,
        _positive("n_stds", n_stds),
        _number("offset", offset),
    )
    if max(gabor_filter.reach) > _LONGEST_REACH:
        raise OptionError(
            f"the filter would reach {max(gabor_filter.reach):,} pixels, and the limit is {_LONGEST_REACH:,}: "
            "shrink the image, and raise the frequency to match"
        )
    keep_freed_blocks()
    levels = np.ascontiguousarray(pixels, float_type_for(pixels))
    if np.ma.is_masked(image):
        levels = np.where(np.ma.getmaskarray(image), np.nan, levels)
    filling: dict[str, Any] = {"constant_values": cval} if _PADDINGS[mode] == "constant" else {}
    return gabor_filter(np.pad(levels, [(side, side) for side in gabor_filter.reach], _PADDINGS[mode], **filling))


def _sigma(name: str, given: float | None, frequency: float, bandwidth: float) -> float:
    if given is None:
        return sigma_for(_positive("frequency", frequency), _positive("bandwidth", bandwidth))
    return _positive(name, given)


def _number(name: str, value: object) -> float:
    if not isinstance(value, Real) or not math.isfinite(value):
        raise OptionError(f"{name} must be a finite number, not {value!r}")
    return float(value)


def _positive(name: str, value: object) -> float:
    if (number := _number(name, value)) <= 0:
        raise OptionError(f"{name} must be above 0, not {value!r}")
    return number
