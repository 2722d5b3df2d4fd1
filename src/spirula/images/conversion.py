"""From the samples that a page stores to the pixels that Spirula works on, and the mask of those that have data."""

from functools import reduce
from typing import NamedTuple

import numpy as np

from spirula.aliases import Array
from spirula.images.alpha import over_white
from spirula.images.colors import to_grey_or_srgb
from spirula.images.formats.page import Page
from spirula.kernels.pixels import look_up_colours

_FILL = 3e38  # programs write the extremes of float32 for missing data, and do not always declare that


class Pixels(NamedTuple):
    values: Array  # (H, W) or (H, W, bands)
    valid: Array | None  # None if every pixel has data


def convert(
    samples: Array,
    page: Page,
    has_alpha: bool,
    bands: tuple[int, ...] | None,
    find_gaps: bool,
    covered: Array | None,
) -> Pixels:
    """`bands` count from 1. `covered` is the file's own mask, if it has one."""
    is_plain = page.model in ("grey", "rgb") and not (page.alpha or page.bits or page.profile or bands)
    if is_plain and samples.dtype.kind != "f" and page.nodata is None and covered is None:
        return Pixels(samples[..., 0] if page.samples == 1 else samples, None)
    masks, opacity = [covered], None
    if has_alpha and page.alpha is not None:
        band, tag = page.alpha
        opacity = None if tag == "unspecified" else _fill_depth(samples[..., band].copy(), page)
        samples = np.dstack([samples[..., number] for number in range(page.samples) if number != band])
    is_picture = page.model != "bands" and (has_alpha or page.alpha is None)
    chosen = None if bands is None else [number - 1 for number in bands]
    if chosen and not is_picture:  # a gap in a band that was not chosen does not matter
        samples, chosen = samples[..., chosen], None
    if find_gaps:
        masks.append(has_data(samples, page.nodata))
    if page.palette is not None:
        indexes, colors = samples.ravel(), np.empty((*samples.shape[:2], 3), page.palette.dtype)
        look_up_colours(indexes, np.ascontiguousarray(page.palette), colors.reshape(-1))
        if page.palette.shape[1] == 4:
            opacity = page.palette[:, 3].take(samples[..., 0], mode="clip")
    else:
        colors = _fill_depth(samples, page)
    if is_picture:
        colors = to_grey_or_srgb(colors, page.model, page.profile)
    if opacity is not None:
        masks.append(opacity != 0 if find_gaps else None)
        if is_picture:
            colors = over_white(colors, opacity, page.alpha is not None and page.alpha[1] == "premultiplied")
    colors = colors[..., chosen] if chosen else colors
    gaps = [mask for mask in masks if mask is not None and not mask.all()]
    return Pixels(colors[..., 0] if colors.shape[2] == 1 else colors, reduce(np.logical_and, gaps) if gaps else None)


def has_data(samples: Array, nodata: float | None) -> Array | None:
    """For (H, W, bands). None if nothing can be missing."""
    missing = None
    if samples.dtype.kind == "f" and not (float(samples.min()) > -_FILL and float(samples.max()) < _FILL):
        missing = ~(np.abs(samples) < (np.inf if samples.itemsize < 4 else _FILL))
    if nodata is not None and abs(nodata) < _FILL:
        declared = samples == nodata
        if nodata in (0, 255):  # one band of a real pixel may well have such a value, so all of them must
            declared = reduce(np.logical_and, np.moveaxis(declared, 2, 0))[..., np.newaxis]
        missing = declared if missing is None else missing | declared
    return None if missing is None else ~reduce(np.logical_or, np.moveaxis(missing, 2, 0))


def _fill_depth(samples: Array, page: Page) -> Array:
    """Samples of an odd depth are multiplied by a whole number to fill their type, which keeps every tie."""
    if page.bits is None:
        return samples
    return np.asarray(samples * samples.dtype.type(np.iinfo(samples.dtype).max // (2**page.bits - 1)))
