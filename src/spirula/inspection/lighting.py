"""Estimate the light on a tile: how bright each cell's surroundings are, and where the camera clipped it."""

from functools import lru_cache
from typing import NamedTuple, Self

import cv2
import numpy as np

from spirula.aliases import Array
from spirula.dense.boxes import shape_of
from spirula.dense.channels import shrink_planes
from spirula.inspection.tiles import BLOCK, CELL, Tile

SURROUNDINGS = 2.5  # the standard deviation, in blocks, of the Gaussian that averages a cell's surroundings

_FAR = 8.0  # the same for the far surroundings, with which a wide stain is compared
_MOST_SLOPE = (
    1.15  # the local linear fit stays within this factor of the mean, since a sharp edge would make it overshoot
)
_WHITE = 0.96  # a tile whose highest value is over this share of white may be clipped
_AT_THE_TOP = 0.995  # its pixels above this share of that value count as clipped
_CLIPPING_MARGIN = np.ones((7, 7), np.uint8)  # in cells


class Lighting(NamedTuple):
    brightness: Array  # of each cell's surroundings
    shade: Array  # |log ratio| of that to the far surroundings, once the lamp's tilt and vignetting are removed

    @classmethod
    def of(cls, grey: Array, tile: Tile) -> Self:
        height, width = (side // (BLOCK * CELL) for side in shape_of(tile.box))
        blocks = np.maximum(shrink_planes(grey, BLOCK * CELL)[0, :height, :width], np.float32(1e-5))
        down, across = (_Axis.of(*each) for each in zip(blocks.shape, grey.shape[1:], strict=True))
        mean = down.mean @ blocks @ across.mean.T
        # Where the light falls off towards the border, a plain mean is too bright there, and would leave a dark line.
        brightness = (down.near @ blocks @ across.near.T).clip(mean / _MOST_SLOPE, mean * _MOST_SLOPE)
        uneven = np.log(blocks)
        uneven -= down.lamp @ uneven @ across.lamp.T
        shade = down.mean @ uneven @ across.mean.T - down.far @ uneven @ across.far.T
        return cls(brightness[np.newaxis], np.abs(shade))


class _Axis(NamedTuple):
    """Smoothing along one axis, as matrices that are applied to a row or a column of blocks."""

    mean: Array  # to the Gaussian mean around each cell
    near: Array  # to a local linear fit at each cell, which follows a slope right up to the border
    far: Array  # to a wider Gaussian mean around each cell
    lamp: Array  # to the least-squares parabola at each block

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
    """Return a mask of the cells that overexposure does not affect, or None if the tile is not clipped.

    Cells near clipped pixels are left out. Those deep within a wholly white patch are kept, since that may be a flaw.
    """
    top = values.max()
    if top <= _WHITE:
        return None
    shares = shrink_planes((values >= _AT_THE_TOP * top).astype(np.float32), CELL)
    is_clipped = shares.max(axis=0) > 0.2
    is_blank = shares.min(axis=0) > 0.99
    return np.asarray(
        cv2.dilate(is_clipped.view(np.uint8), _CLIPPING_MARGIN) <= cv2.erode(is_blank.view(np.uint8), _CLIPPING_MARGIN)
    )


def _weights(offsets: Array, deviation: float) -> Array:
    """Return Gaussian weights for the offsets, cut off at three deviations. Each row adds up to 1."""
    weights = np.exp(-((offsets / deviation) ** 2) / 2) * (abs(offsets) < 3 * deviation)
    return np.asarray(weights / weights.sum(axis=1, keepdims=True))
