"""Smaller substitutes for a raster that is too large for memory: a shrunken overview, or a mosaic of sampled tiles."""

import cv2
import numpy as np

from spirula.aliases import Array, Box
from spirula.images.conversion import Pixels
from spirula.images.formats.page import fits_whole
from spirula.images.raster import Raster

# The sizes here count values, which are pixels times bands.
_LARGE_VALUES = 1 << 27
_MOSAIC_VALUES = 1 << 25
_MOSAIC_TILE = 512  # the side of a tile, in pixels
_MOSAIC_TILES = 64
_BLOCK_VALUES = 1 << 23  # how many are read at a time for an overview


def is_too_large(raster: Raster, box: Box, prefer_sample: bool) -> bool:
    """Whether `box` should be sampled, and not read whole.

    That is so if it is past the limits of `fits_whole`. A lower limit holds for a file of more than four bands and,
    with `prefer_sample`, for any tiled or multispectral one. A format that must be decoded whole is never sampled.
    """
    page = raster.stored
    height, width = box[3] - box[1], box[2] - box[0]
    if not page.by_region:
        return False
    is_scene = page.samples > 4 or (prefer_sample and (page.tiled or page.model == "bands"))
    return not fits_whole(height, width, page.samples) or (is_scene and height * width * page.samples > _LARGE_VALUES)


def mosaic(raster: Raster, mask: Array | None) -> tuple[Pixels, Array | None]:
    """Join tiles at full resolution, from all over the raster, into one image. Return it with its part of `mask`.

    Only tiles in which the mask covers some data are used.
    """
    side = _MOSAIC_TILE if raster.stored.samples <= 16 else _MOSAIC_TILE // 4
    wanted = int(np.clip(_MOSAIC_VALUES // (side**2 * raster.bands), 1, _MOSAIC_TILES))
    tiles: list[tuple[Array, ...]] = []
    for box in raster.scattered_boxes(side):
        left, top, right, bottom = box
        covered = np.ones((bottom - top, right - left), bool) if mask is None else mask[top:bottom, left:right]
        if covered.any():
            values, valid = raster.pixels(box)
            if valid is None or (valid & covered).any():
                tiles.append((values, np.ones_like(covered) if valid is None else valid, covered))
        if len(tiles) == wanted:
            break
    if not tiles:
        return Pixels(np.zeros((1, 1), raster.dtype), np.zeros((1, 1), bool)), None
    across = int(len(tiles) ** 0.5)
    rows = [tiles[first : first + across] for first in range(0, len(tiles) - across + 1, across)]
    values, valid, covered = (np.vstack([np.hstack([tile[part] for tile in row]) for row in rows]) for part in range(3))
    return Pixels(values, None if valid.all() else valid), None if mask is None else covered


def overview(raster: Raster, longest_side: int) -> Pixels:
    """Shrink the whole raster to between `longest_side` and twice that, reading the smallest level that is enough.

    A raster that is smaller already keeps its size.
    """
    shapes = raster.level_shapes
    level = max((number for number, shape in enumerate(shapes) if max(shape) >= longest_side), default=0)
    height, width = shapes[level]
    factor = max(min(max(height, width) // longest_side, height, width), 1)
    if factor == 1 or not raster.stored.by_region:
        return shrink(raster.pixels(level=level), factor)
    side = max(int((_BLOCK_VALUES / raster.stored.samples) ** 0.5) // factor, 1) * factor
    height, width = height - height % factor, width - width % factor
    values = np.empty((height // factor, width // factor, *raster.shape[2:]), raster.dtype)
    valid = np.ones(values.shape[:2], bool)
    if raster.stored.tiled:
        down, across = side, side
    else:  # a file in strips is read across its whole width, so that each strip is decoded once
        down, across = max(side * side // width // factor, 1) * factor, width
    for top in range(0, height, down):
        for left in range(0, width, across):
            box = left, top, min(left + across, width), min(top + down, height)
            small = shrink(raster.pixels(box, level), factor)
            target = np.s_[top // factor : (top + down) // factor, left // factor : (left + across) // factor]
            values[target] = small.values
            if small.valid is not None:
                valid[target] = small.valid
    return Pixels(values, None if valid.all() else valid)


def shrink(pixels: Pixels, factor: int) -> Pixels:
    """Replace each square of `factor` × `factor` pixels by the mean of those that have data, if at least half do."""
    if factor == 1:
        return pixels
    values, valid = pixels
    height, width = values.shape[0] // factor, values.shape[1] // factor

    def mean(plane: Array) -> Array:
        whole = plane[: height * factor, : width * factor]
        return cv2.resize(whole, (width, height), interpolation=cv2.INTER_AREA)

    if valid is None and values.dtype == np.uint8 and values.shape[2:] in ((), (3,)):
        return Pixels(mean(values), None)
    shares = 1 if valid is None else mean(valid.astype(np.float32))
    planes = (
        plane if valid is None else np.where(valid, plane, 0) for plane in np.moveaxis(np.atleast_3d(values), 2, 0)
    )
    means = np.dstack([mean(plane.astype(np.float32)) / np.maximum(shares, 1e-6) for plane in planes])
    means = (means if values.dtype.kind == "f" else np.rint(means)).astype(values.dtype)
    return Pixels(means.reshape(height, width, *values.shape[2:]), None if valid is None else np.asarray(shares >= 0.5))
