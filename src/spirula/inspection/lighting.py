"""The light on a tile: how bright each place's surroundings are, and where the camera clipped it."""

from functools import lru_cache
from typing import NamedTuple, Self

import cv2
import numpy as np

from spirula.aliases import Array
from spirula.dense.boxes import shape_of
from spirula.dense.channels import shrink_planes
from spirula.inspection.tiles import BLOCK, CELL, Tile

SURROUNDINGS = 2.5  # the deviation of their blur, in blocks

_FAR = 8.0  # likewise, for the surroundings of a wide stain
_MOST_SLOPE = 1.15  # times the plain mean, which a sharp edge near the border must not take the surroundings beyond
_WHITE, _AT_THE_TOP = 0.96, 0.995  # of the type's range, and of the tile's highest value
_ROUND_CLIPPING = np.ones((7, 7), np.uint8)


class Lighting(NamedTuple):
    brightness: Array  # of each cell's surroundings
    shade: Array  # the logarithm of that against the far surroundings, without the tilt and the vignetting of a lamp

    @classmethod
    def of(cls, grey: Array, tile: Tile) -> Self:
        height, width = (side // (BLOCK * CELL) for side in shape_of(tile.box))
        blocks = np.maximum(shrink_planes(grey, BLOCK * CELL)[0, :height, :width], np.float32(1e-5))
        down, across = (_Axis.of(*each) for each in zip(blocks.shape, grey.shape[1:], strict=True))
        mean = down.mean @ blocks @ across.mean.T
        # A mean alone would turn light that falls off towards the border into a dark line along it.
        brightness = (down.near @ blocks @ across.near.T).clip(mean / _MOST_SLOPE, mean * _MOST_SLOPE)
        uneven = np.log(blocks)
        uneven -= down.lamp @ uneven @ across.lamp.T
        shade = down.mean @ uneven @ across.mean.T - down.far @ uneven @ across.far.T
        return cls(brightness[np.newaxis], np.abs(shade))


class _Axis(NamedTuple):
    """Matrices that take a row or a column of whole blocks to a smooth one of cells."""

    mean: Array
    near: Array  # which follows a slope up to the border
    far: Array
    lamp: Array  # the nearest parabola, in blocks

    @classmethod
    @lru_cache(64)
    def of(cls, blocks: int, pixels: int) -> Self:
        offsets = np.arange(blocks) + 0.5 - (np.arange(pixels // CELL)[:, np.newaxis] + 0.5) / BLOCK
        mean, far = (_weights(offsets, deviation) for deviation in (SURROUNDINGS, _FAR))
        centres = np.vecdot(mean, offsets)[:, np.newaxis]
        variances = np.vecdot(mean, (offsets - centres) ** 2)[:, np.newaxis]
        near = mean * (1 - centres * (offsets - centres) / (variances + 0.1))
        powers = np.vander(np.linspace(-1, 1, blocks), 3)
        return cls(*(each.astype(np.float32) for each in (mean, near, far, powers @ np.linalg.pinv(powers))))


def away_from_glare(values: Array) -> Array | None:
    """The cells that are far from clipped pixels, or that lie deep within a blank patch of them; None if all are."""
    if (top := values.max()) <= _WHITE:
        return None
    shares = shrink_planes((values >= _AT_THE_TOP * top).astype(np.float32), CELL)
    is_clipped, is_blank = shares.max(axis=0) > 0.2, shares.min(axis=0) > 0.99
    return np.asarray(
        cv2.dilate(is_clipped.view(np.uint8), _ROUND_CLIPPING) <= cv2.erode(is_blank.view(np.uint8), _ROUND_CLIPPING)
    )


def _weights(offsets: Array, deviation: float) -> Array:
    weights = np.exp(-((offsets / deviation) ** 2) / 2) * (abs(offsets) < 3 * deviation)
    return np.asarray(weights / weights.sum(axis=1, keepdims=True))
