"""From any image to the array and the mask that a descriptor's `compute` takes, as its declarations ask.

OpenCV is imported only where it is needed: an LBP of ordinary files should not wait for it.
"""

from contextlib import suppress
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from spirula.aliases import Array, Box, ImageSource
from spirula.errors import ImageError
from spirula.images.arrays import as_levels
from spirula.images.bands import band_count, three_bands
from spirula.images.conversion import Pixels
from spirula.images.masks import mask_for
from spirula.images.ranges import BYTES, Certainty, ValueRange, sample_values, settle_range, to_type_range
from spirula.images.raster import Raster, as_raster
from spirula.memory import keep_freed_blocks

if TYPE_CHECKING:
    from spirula.descriptors.base import Descriptor

_OVERVIEW_SIDE = 1024
_SMALL_PIXELS = 1 << 17  # no raster of this size is too large to read whole
_CONTEXT = 32  # pixels round a mask's bounding box, for the codes at its edge


class Prepared(NamedTuple):
    image: Array
    mask: Array | None
    certainty: Certainty  # of its brightness


def prepare(descriptor: Descriptor, image: ImageSource, mask: ImageSource | None = None) -> Prepared:
    keep_freed_blocks()
    raster, pixels = None, _plain_pixels(descriptor, image)
    if pixels is None:
        raster = open_for(descriptor, image)
        covered = None if mask is None else mask_for(mask, raster.level_shapes[0], raster)
        pixels, covered = _read(descriptor, raster, covered)
    else:
        covered = None if mask is None else mask_for(mask, image.shape[:2])
    values, valid = pixels
    described = covered
    if valid is not None and not (described := valid if covered is None else valid & covered).any():
        raise no_data(masked=covered is not None)
    value_range, declared = BYTES, None if raster is None else raster.declared_white
    if descriptor.pixel_form != "exact" and (values.dtype != np.uint8 or declared):
        value_range = settle_range(sample_values(values, described), declared)
    value_range = range_for(descriptor, value_range, values.dtype, raster)
    if valid is not None:
        values, covered = _without_gaps(descriptor, values, valid, covered)
    rgb = None if raster is None else raster.rgb
    # A plain array has been brought to exact levels already, in the check that it has no NaN.
    is_ready = raster is None and descriptor.pixel_form == "exact"
    return Prepared(
        values if is_ready else convert(descriptor, values, value_range, rgb), covered, value_range.certainty
    )


def open_for(descriptor: Descriptor, image: ImageSource) -> Raster:
    """One page, with the bands that the descriptor is to see."""
    raster = as_raster(image)
    if raster.is_stack:
        raise ImageError(f"it is a stack of {raster.pages} pages; choose one, counted from 0, with --page or page=")
    return descriptor.intake.select(raster)


def range_for(descriptor: Descriptor, own: ValueRange, kind: np.dtype[np.generic], raster: Raster | None) -> ValueRange:
    return descriptor.intake.rescale(own, kind, raster) if descriptor.pixel_form == "scaled" else own


def convert(descriptor: Descriptor, values: Array, value_range: ValueRange, rgb: tuple[int, ...] | None) -> Array:
    """Pixels without gaps, in the descriptor's bands and on its scale."""
    if not descriptor.takes_bands:
        values = three_bands(values, rgb)
    if descriptor.pixel_form == "exact":
        return as_levels(values)
    if descriptor.pixel_form == "scaled":
        return to_type_range(values, value_range)
    return np.ascontiguousarray(descriptor.to_bytes(values, value_range))


def no_data(masked: bool = False) -> ImageError:
    place = " under the mask" if masked else ""
    return ImageError(f"it has no pixel with data{place}: all are transparent, NaN or declared missing")


def _plain_pixels(descriptor: Descriptor, image: ImageSource) -> Pixels | None:
    """A grey or RGB array without gaps needs no raster, which costs more than a small image's description."""
    if type(image) is not np.ndarray or not (image.ndim == 2 or (image.ndim == 3 and image.shape[2] == 3)):
        return None
    if (
        image.dtype.kind in "uf"
        and not descriptor.intake.changes_images
        and descriptor.intake.accepts(band_count(image))
    ):
        with suppress(ImageError):
            if (levels := as_levels(image)).dtype == image.dtype:
                return Pixels(levels, None)
    return None


def _read(descriptor: Descriptor, raster: Raster, mask: Array | None) -> tuple[Pixels, Array | None]:
    """The pixels and their mask: all of them or, of a raster that is too large, those that will stand for it."""
    (height, width), thrifty = raster.level_shapes[0], descriptor.pixel_form != "exact"
    if not raster.stored.by_region or height * width <= _SMALL_PIXELS:
        return raster.pixels(), mask
    from spirula.images import sampling

    if not sampling.is_too_large(raster, (0, 0, width, height), thrifty):
        return raster.pixels(), mask
    if mask is not None and not sampling.is_too_large(raster, box := _bounds(mask), thrifty):
        return raster.pixels(box), np.ascontiguousarray(mask[box[1] : box[3], box[0] : box[2]])
    if not descriptor.sees_layout:
        return sampling.mosaic(raster, mask)
    pixels = sampling.overview(raster, _OVERVIEW_SIDE)
    if mask is not None:
        centres = [
            ((np.arange(n) + 0.5) * side / n).astype(int)
            for n, side in zip(pixels.values.shape, mask.shape, strict=False)
        ]
        mask = mask[np.ix_(*centres)]
    return pixels, mask


def _bounds(mask: Array) -> Box:
    rows, columns = (np.flatnonzero(mask.any(axis=axis)) for axis in (1, 0))
    right, bottom = min(columns[-1] + 1 + _CONTEXT, mask.shape[1]), min(rows[-1] + 1 + _CONTEXT, mask.shape[0])
    return max(columns[0] - _CONTEXT, 0), max(rows[0] - _CONTEXT, 0), right, bottom


def _without_gaps(
    descriptor: Descriptor, values: Array, valid: Array, mask: Array | None
) -> tuple[Array, Array | None]:
    """The pixels with their gaps filled, and the mask without the gaps."""
    from spirula.images import gaps

    valid = np.ascontiguousarray(valid)
    if not descriptor.reads_outside_mask:
        return gaps.zero_gaps(values, valid), valid if mask is None else mask & valid
    filled, bridged = gaps.fill_gaps(values, valid)
    if not descriptor.takes_mask:
        return filled, mask
    kept = gaps.away_from_gaps(valid, descriptor.reach) if descriptor.reach else bridged
    if mask is not None:
        kept = mask & (kept if (mask & kept).any() else valid)
    return filled, None if kept.all() else kept
