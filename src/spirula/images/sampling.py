"""Smaller substitutes for a raster that is too large for memory: a shrunken overview, or a mosaic of sampled tiles."""

import math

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


def overview(raster: Raster, longest_side: int, box: Box | None = None) -> Pixels:
    """Return `box`, or else the whole raster, shrunk to between `longest_side` and twice that.

    It is read from the smallest stored level that is large enough, and in blocks if it is huge. What is
    smaller already keeps its size.
    """
    boxes = [_box_on_level(raster, raster.check_box(box), level) for level in range(raster.levels)]
    large_enough = (n for n, (x0, y0, x1, y1) in enumerate(boxes) if max(x1 - x0, y1 - y0) >= longest_side)
    level = max(large_enough, default=0)
    x0, y0, x1, y1 = boxes[level]
    height, width = y1 - y0, x1 - x0
    factor = max(min(max(height, width) // longest_side, height, width), 1)
    if factor == 1 or not raster.stored.by_region:
        return shrink(raster.pixels(boxes[level], level), factor)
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
            block = x0 + left, y0 + top, x0 + min(left + across, width), y0 + min(top + down, height)
            small = shrink(raster.pixels(block, level), factor)
            target = np.s_[top // factor : (top + down) // factor, left // factor : (left + across) // factor]
            values[target] = small.values
            if small.valid is not None:
                valid[target] = small.valid
    return Pixels(values, None if valid.all() else valid)


def _box_on_level(raster: Raster, box: Box, level: int) -> Box:
    """Return the smallest box of `level` that covers this box of level 0."""
    (left, top, right, bottom), (height, width) = box, raster.level_shapes[level]
    return (
        left * width // raster.width,
        top * height // raster.height,
        math.ceil(right * width / raster.width),
        math.ceil(bottom * height / raster.height),
    )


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
