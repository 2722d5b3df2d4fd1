"""Quantise a raster's values to the few grey levels whose pairs are counted."""

import logging
import math
from numbers import Real
from typing import Any, Literal

import numpy as np

from spirula.aliases import Array
from spirula.descriptors.preparation import no_data
from spirula.errors import ImageError, OptionError
from spirula.glcm_maps.windows import MISSING
from spirula.images.arrays import LUMA_BY_TYPE
from spirula.images.conversion import Pixels
from spirula.images.ranges import sample_values, to_levels
from spirula.images.raster import Raster

type Span = tuple[float, float]  # the lowest and the highest value
type GivenSpan = Span | Literal["auto"] | None

log = logging.getLogger(__name__)

_CUT = 2  # per cent that are cut from each end of an image's own range, as in a GIS's usual stretch
_CROWDED = 0.9  # If a larger share of the pixels than this has one level, the user is warned.


def as_measured(raster: Raster) -> Raster:
    """Return the raster with its stored values, as a GIS shows them, unless it is an ordinary 8-bit picture.

    That applies if it is georeferenced, if a band was chosen, or if it has more than 8 bits.
    """
    is_measured = raster.stored.geotags or raster.chosen_bands or raster.stored.dtype.itemsize > 1
    return raster.unconverted() if is_measured else raster


def choose_span(raster: Raster, levels: int, given: GivenSpan) -> Span | None:
    """Return the range of values to divide evenly into `levels`, or None if the values already are the levels."""
    if given is None:
        return None
    is_auto = isinstance(given, str) and given == "auto"
    span = None if is_auto else _checked(given)
    are_levels = is_auto
    sample = []
    for pixels in raster.sampled():
        are_levels = are_levels and _are_levels(_values(pixels), levels)
        as_one_row = sample_values(*pixels).reshape(1, -1, *pixels.values.shape[2:])
        sample.append(_values(Pixels(as_one_row, None))[0])
    if not sample:
        raise no_data()
    if are_levels:
        return None
    values = np.concatenate(sample)
    span = span or _usual_span(raster, values)
    share = np.bincount(to_levels(values, levels, span).astype(int)).max() / len(values)
    if share > _CROWDED:
        message = "%.0f%% of the pixels fall in one level of the range %g to %g, so the map may show little: %s"
        log.warning(message, 100 * share, *span, "choose another range, or take logarithms of values with a long tail")
    return span


def quantise(pixels: Pixels, levels: int, span: Span | None) -> Array:
    """Return each pixel's level as int32, with `MISSING` where there is no data."""
    values = _values(pixels)
    if span is not None:
        values = to_levels(values, levels, span)
    elif not _are_levels(values, levels):
        raise ImageError(
            f"the image must hold whole numbers from 0 to {levels - 1}: to divide its values into {levels} levels, "
            "pass value_range='auto' or value_range=(low, high); on the command line, --range LOW,HIGH"
        )
    found = values.astype(np.int32)
    return found if pixels.valid is None else np.where(pixels.valid, found, np.int32(MISSING))


def _checked(given: Any) -> Span:
    ends = list(given) if np.iterable(given) else []
    if len(ends) != 2 or not all(isinstance(end, Real) for end in ends) or not -math.inf < ends[0] < ends[1] < math.inf:
        raise OptionError(f"the range is the lowest value and a higher one, or 'auto', not {given!r}")
    return float(ends[0]), float(ends[1])


def _usual_span(raster: Raster, sample: Array) -> Span:
    """Return the range for "auto".

    An 8-bit picture runs from black to white, whatever type it is stored in. Other images seldom fill their type's
    range, so theirs is taken from the sample.
    """
    found = raster.value_range
    if raster.given_white or (found.is_eight_bit and found.lowest >= 0):
        return 0.0, float(found.white)
    # Pixels pile up at an extreme where a fill value was not declared, or where the sensor was saturated.
    inner = sample[(sample > sample.min()) & (sample < sample.max())]
    if len(np.unique(inner)) > 1:
        low, high = np.percentile(inner, [_CUT, 100 - _CUT])
        if low < high:
            return float(low), float(high)
    low, high = sample.min(), sample.max()
    return float(low), float(high if low < high else low + 1)


def _values(pixels: Pixels) -> Array:
    """Return the only band, or the luma of three, as float64 with 0 where there is no data."""
    values = pixels.values
    if pixels.valid is not None:
        values = np.where(pixels.valid if values.ndim == 2 else pixels.valid[..., np.newaxis], values, 0)
    return values.astype(np.float64) if values.ndim == 2 else values @ LUMA_BY_TYPE[np.dtype(np.float64)]


def _are_levels(values: Array, levels: int) -> bool:
    return bool(values.min() >= 0 and values.max() < levels and (values == np.floor(values)).all())
