"""Turn any image and mask into the arrays that a descriptor's `compute` takes.

The descriptor's class variables, such as `pixel_form`, say what it needs. Modules that use OpenCV are imported only
where they are needed, so that an LBP of ordinary files need not wait for it.
"""

from contextlib import suppress
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from spirula.aliases import Array, Box, ImageSource, Mask
from spirula.errors import ImageError
from spirula.images.arrays import as_levels
from spirula.images.bands import band_count, three_bands
from spirula.images.conversion import Pixels
from spirula.images.masks import mask_for
from spirula.images.ranges import BYTES, Certainty, ValueRange, infer_range, sample_values, to_type_range
from spirula.images.raster import Raster, as_raster
from spirula.images.regions import bounds_of
from spirula.memory import keep_freed_blocks

if TYPE_CHECKING:
    from spirula.descriptors.base import Descriptor

_OVERVIEW_SIDE = 1024  # a huge raster is shrunk to about this for a descriptor that `sees_layout`
_SMALL_PIXELS = 1 << 17  # a raster with no more pixels than this can always be read whole
_CONTEXT = 32  # pixels that are read round a mask's bounding box, because the codes at its edge need them


class Prepared(NamedTuple):
    image: Array
    mask: Array | None
    certainty: Certainty  # whether the image's brightness can be compared with that of other images


def prepare(descriptor: Descriptor, image: ImageSource, mask: Mask = None) -> Prepared:
    """Read an image and its mask, deal with missing pixels, and convert the rest to the descriptor's `pixel_form`."""
    keep_freed_blocks()
    raster = None
    pixels = _plain_pixels(descriptor, image)
    if pixels is None:
        raster = open_for(descriptor, image)
        covered = None if mask is None else mask_for(mask, raster.level_shapes[0], raster)
        pixels, covered = _read(descriptor, raster, covered)
    else:
        covered = None if mask is None else mask_for(mask, pixels.values.shape[:2])

    values, valid = pixels
    described = covered
    if valid is not None:
        described = valid if covered is None else valid & covered
        if not described.any():
            raise no_data(masked=covered is not None)

    declared_white = None if raster is None else raster.declared_white
    value_range = BYTES
    if descriptor.pixel_form != "exact" and (values.dtype != np.uint8 or declared_white):
        value_range = infer_range(sample_values(values, described), declared_white)
    value_range = range_for(descriptor, value_range, values.dtype, raster)

    if valid is not None:
        values, covered = _without_gaps(descriptor, values, valid, covered)
    # `_plain_pixels` gives the "exact" form already, and converting floats again would cost another pass.
    if raster is not None or descriptor.pixel_form != "exact":
        values = convert(descriptor, values, value_range, None if raster is None else raster.rgb)
    return Prepared(values, covered, value_range.certainty)


def open_for(descriptor: Descriptor, image: ImageSource) -> Raster:
    """Open an image with the bands that the descriptor takes. A stack is refused unless a page has been chosen."""
    raster = as_raster(image)
    if raster.is_stack:
        raise ImageError(f"it is a stack of {raster.pages} pages; choose one, counted from 0, with --page or page=")
    return descriptor.intake.select(raster)


def range_for(descriptor: Descriptor, own: ValueRange, kind: np.dtype[np.generic], raster: Raster | None) -> ValueRange:
    """Return the range by which to scale an image. For the "scaled" form, `own` is matched to the training images."""
    return descriptor.intake.rescale(own, kind, raster) if descriptor.pixel_form == "scaled" else own


def convert(descriptor: Descriptor, values: Array, value_range: ValueRange, rgb: tuple[int, ...] | None) -> Array:
    """Convert pixels that have no gaps to the descriptor's bands and `pixel_form`. `rgb` is as in `Raster.rgb`."""
    if not descriptor.takes_bands:
        values = three_bands(values, rgb)
    if descriptor.pixel_form == "exact":
        return as_levels(values)
    if descriptor.pixel_form == "scaled":
        return to_type_range(values, value_range)
    return np.ascontiguousarray(descriptor.to_bytes(values, value_range))


def no_data(masked: bool = False) -> ImageError:
    where = " under the mask" if masked else ""
    return ImageError(f"it has no pixel with data{where}: all are transparent, NaN or declared missing")


def _plain_pixels(descriptor: Descriptor, image: ImageSource) -> Pixels | None:
    """Return the pixels of a grey or RGB array that can be used as it is, or None for any other image.

    This is a shortcut: building a `Raster` takes longer than describing a small image.
    """
    if type(image) is not np.ndarray or not (image.ndim == 2 or (image.ndim == 3 and image.shape[2] == 3)):
        return None
    if (
        image.dtype.kind in "uf"
        and not descriptor.intake.changes_images
        and descriptor.intake.accepts(band_count(image))
    ):
        with suppress(ImageError):  # an array with NaN goes through a raster, which finds the gaps
            levels = as_levels(image)
            if levels.dtype == image.dtype:
                return Pixels(levels, None)
    return None


def _read(descriptor: Descriptor, raster: Raster, mask: Array | None) -> tuple[Pixels, Array | None]:
    """Return the pixels to describe, and the mask for them.

    A raster that is too large to read whole is represented by the mask's bounding box if that is small enough, and
    otherwise by a mosaic of sampled tiles or by a shrunken overview.
    """
    height, width = raster.level_shapes[0]
    if not raster.stored.by_region or height * width <= _SMALL_PIXELS:
        return raster.pixels(), mask
    from spirula.images import sampling

    prefer_sample = descriptor.pixel_form != "exact"  # the exact methods count every pixel for as long as they can
    if not sampling.is_too_large(raster, (0, 0, width, height), prefer_sample):
        return raster.pixels(), mask
    if mask is not None:
        left, top, right, bottom = box = _box_with_context(mask)
        if not sampling.is_too_large(raster, box, prefer_sample):
            return raster.pixels(box), np.ascontiguousarray(mask[top:bottom, left:right])
    if not descriptor.sees_layout:
        return sampling.mosaic(raster, mask)
    pixels = sampling.overview(raster, _OVERVIEW_SIDE)
    if mask is not None:
        # Resize the mask to the overview, by nearest neighbour.
        centres = [
            ((np.arange(n) + 0.5) * side / n).astype(int)
            for n, side in zip(pixels.values.shape, mask.shape, strict=False)
        ]
        mask = mask[np.ix_(*centres)]
    return pixels, mask


def _box_with_context(mask: Array) -> Box:
    rows, columns = bounds_of(mask)
    right, bottom = min(columns.stop + _CONTEXT, mask.shape[1]), min(rows.stop + _CONTEXT, mask.shape[0])
    return max(columns.start - _CONTEXT, 0), max(rows.start - _CONTEXT, 0), right, bottom


def _without_gaps(
    descriptor: Descriptor, values: Array, valid: Array, mask: Array | None
) -> tuple[Array, Array | None]:
    """Fill the pixels that have no data, and return the image with a mask of the pixels that should still count."""
    from spirula.images import gaps

    valid = np.ascontiguousarray(valid)
    if not descriptor.reads_outside_mask:
        return gaps.zero_gaps(values, valid), valid if mask is None else mask & valid
    filled, bridged = gaps.fill_gaps(values, valid)
    if not descriptor.takes_mask:
        return filled, mask
    kept = gaps.away_from_gaps(valid, descriptor.reach) if descriptor.reach else bridged
    if mask is not None:
        kept = mask & kept
        if not kept.any():  # the whole mask lies close to gaps, so use what data it has
            kept = mask & valid
    return filled, None if kept.all() else kept
