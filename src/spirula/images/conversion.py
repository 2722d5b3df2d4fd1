"""Convert the samples that a file stores to the pixels that Spirula works on, and find those that have no data."""

from functools import reduce
from typing import NamedTuple

import numpy as np

from spirula.aliases import Array
from spirula.images.alpha import over_white
from spirula.images.colors import to_grey_or_srgb
from spirula.images.formats.page import Page
from spirula.kernels.pixels import look_up_colours

_FILL = 3e38  # programs write the extremes of float32 for missing data, often without declaring it


class Pixels(NamedTuple):
    """An image's values, with a mask of the pixels that have data."""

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
    """Apply a page's palette, colour profile and transparency to its samples, and select bands.

    Parameters
    ----------
    samples : array of shape (H, W, samples)
        A region of the page, as it is stored.
    page : Page
        What the file says about them.
    has_alpha : bool
        Whether the sample that is tagged as alpha really is transparency.
    bands : tuple of int, or None
        The bands to keep, counted from 1.
    find_gaps : bool
        Whether to look for NaN, the no-data value and fully transparent pixels.
    covered : boolean array, or None
        The file's own mask of the pixels that have data, if it has one.
    """
    is_plain = page.model in ("grey", "rgb") and not (page.alpha or page.bits or page.profile or bands)
    if is_plain and samples.dtype.kind != "f" and page.nodata is None and covered is None:
        return Pixels(samples[..., 0] if page.samples == 1 else samples, None)
    masks = [covered]
    opacity = None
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
        indexes = samples.ravel()
        colors = np.empty((*samples.shape[:2], 3), page.palette.dtype)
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
    with_gaps = [mask for mask in masks if mask is not None and not mask.all()]
    valid = reduce(np.logical_and, with_gaps) if with_gaps else None
    return Pixels(colors[..., 0] if colors.shape[2] == 1 else colors, valid)


def has_data(samples: Array, nodata: float | None) -> Array | None:
    """Return a mask of the pixels that have data in every band of (H, W, bands), or None if none can be missing."""
    missing = None
    if samples.dtype.kind == "f" and not (float(samples.min()) > -_FILL and float(samples.max()) < _FILL):
        missing = ~(np.abs(samples) < (np.inf if samples.itemsize < 4 else _FILL))
    if nodata is not None and abs(nodata) < _FILL:
        declared = samples == nodata
        # A real pixel may well have 0 or 255 in one band, so it is missing only if all bands have the value.
        if nodata in (0, 255):
            declared = reduce(np.logical_and, np.moveaxis(declared, 2, 0))[..., np.newaxis]
        missing = declared if missing is None else missing | declared
    return None if missing is None else ~reduce(np.logical_or, np.moveaxis(missing, 2, 0))


def _fill_depth(samples: Array, page: Page) -> Array:
    """Scale samples of an unusual depth, such as 12 bits, to fill their dtype.

    The factor is a whole number, so that no rounding changes the differences between pixels.
    """
    if page.bits is None:
        return samples
    return np.asarray(samples * samples.dtype.type(np.iinfo(samples.dtype).max // (2**page.bits - 1)))
