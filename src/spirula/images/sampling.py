"""Smaller stand-ins for a raster that is too large to hold: an overview of the whole, or a mosaic of its details."""

import cv2
import numpy as np

from spirula.aliases import Array, Box
from spirula.images.conversion import Pixels
from spirula.images.formats.page import fits_whole
from spirula.images.raster import Raster

_LARGE_VALUES = 1 << 27
_MOSAIC_VALUES = 1 << 25
_MOSAIC_TILE, _MOSAIC_TILES = 512, 64
_BLOCK_VALUES = 1 << 23  # read at a time for an overview


def is_too_large(raster: Raster, box: Box, thrifty: bool) -> bool:
    """Whether `box` cannot be read whole, or had better not be: one of many bands or, if `thrifty`, of any scene."""
    page, height, width = raster.stored, box[3] - box[1], box[2] - box[0]
    if not page.by_region:
        return False
    is_scene = page.samples > 4 or (thrifty and (page.tiled or page.model == "bands"))
    return not fits_whole(height, width, page.samples) or (is_scene and height * width * page.samples > _LARGE_VALUES)


def mosaic(raster: Raster, mask: Array | None) -> tuple[Pixels, Array | None]:
    """Tiles at full size from all over the raster, where it has data and `mask` is set; and the mask's own tiles."""
    side = _MOSAIC_TILE if raster.stored.samples <= 16 else _MOSAIC_TILE // 4
    wanted = int(np.clip(_MOSAIC_VALUES // (side**2 * raster.bands), 1, _MOSAIC_TILES))
    tiles: list[tuple[Array, ...]] = []
    for box in raster.scattered_boxes(side):
        covered = (
            np.ones((box[3] - box[1], box[2] - box[0]), bool)
            if mask is None
            else mask[box[1] : box[3], box[0] : box[2]]
        )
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
    """The whole raster, no smaller than `longest_side` and no more than twice that, from its most fitting level."""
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
    # A file in strips is read across its whole width, so that each strip is decoded once.
    down, across = (side, side) if raster.stored.tiled else (max(side * side // width // factor, 1) * factor, width)
    for top in range(0, height, down):
        for left in range(0, width, across):
            small = shrink(
                raster.pixels((left, top, min(left + across, width), min(top + down, height)), level), factor
            )
            place = np.s_[top // factor : (top + down) // factor, left // factor : (left + across) // factor]
            values[place], valid[place] = small.values, True if small.valid is None else small.valid
    return Pixels(values, None if valid.all() else valid)


def shrink(pixels: Pixels, factor: int) -> Pixels:
    """Each square of `factor` pixels a side becomes the mean of those in it that have data."""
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
