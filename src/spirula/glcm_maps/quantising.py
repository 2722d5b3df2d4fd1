"""From a raster's values to the few whole levels whose pairs are counted."""

import math
from numbers import Real
from typing import Literal

import numpy as np

from spirula.aliases import Array
from spirula.errors import ImageError, OptionError
from spirula.glcm_maps.windows import MISSING
from spirula.images.arrays import LUMA_BY_TYPE
from spirula.images.conversion import Pixels
from spirula.images.raster import Raster

type Span = tuple[float, float]
type GivenSpan = Span | Literal["auto"] | None

_ROUNDING = 1e-6  # of the span: a value on the border of two levels takes the upper one in every type


def choose_span(raster: Raster, levels: int, given: GivenSpan) -> Span | None:
    """The values that are divided evenly into the levels, or None if the values are the levels."""
    if given is None:
        return None
    if isinstance(given, str) and given == "auto":
        return _usual_span(raster, levels)
    ends = list(given) if np.iterable(given) else []
    if len(ends) != 2 or not all(isinstance(end, Real) for end in ends) or not -math.inf < ends[0] < ends[1] < math.inf:
        raise OptionError(f"the range is the lowest value and a higher one, or 'auto', not {given!r}")
    return float(ends[0]), float(ends[1])


def quantise(pixels: Pixels, levels: int, span: Span | None) -> Array:
    """The int32 level of each pixel, or `MISSING`."""
    values = _values(pixels)
    if span is not None:
        values = np.floor(((values - span[0]) / (span[1] - span[0]) + _ROUNDING) * levels).clip(0, levels - 1)
    elif not _are_levels(values, levels):
        raise ImageError(
            f"the image must hold whole numbers from 0 to {levels - 1}: to divide its values into {levels} levels, "
            "pass value_range='auto' or value_range=(low, high); on the command line, --range LOW,HIGH"
        )
    found = values.astype(np.int32)
    return found if pixels.valid is None else np.where(pixels.valid, found, np.int32(MISSING))


def _usual_span(raster: Raster, levels: int) -> Span | None:
    """Any form of an 8-bit picture has one scale. Other values seldom fill their type, so their own range is taken."""
    if all(_are_levels(_values(pixels), levels) for pixels in raster.sampled()):
        return None
    found = raster.value_range
    if (found.is_eight_bit and found.lowest >= 0) or found.lowest == found.highest:
        return 0.0, float(found.white)
    return found.lowest, found.highest


def _values(pixels: Pixels) -> Array:
    """The one band, or the luma of three, with 0 where there is no data."""
    values = pixels.values
    if pixels.valid is not None:
        values = np.where(pixels.valid if values.ndim == 2 else pixels.valid[..., np.newaxis], values, 0)
    return values.astype(np.float64) if values.ndim == 2 else values @ LUMA_BY_TYPE[np.dtype(np.float64)]


def _are_levels(values: Array, levels: int) -> bool:
    return bool(values.min() >= 0 and values.max() < levels and (values == np.floor(values)).all())
