"""The features of single pixels, on a pyramid of the image. Each level has half the side of the one before.

Every level holds the planes' values, and the `ring_shapes` of each detailed plane. From level 2 on, a level also holds
*summaries* of what blurring has hidden: how far the brightest and the darkest detail nearby lie from the value, the
mean strength of the finer level's edges, blobs and lines, and the mean slope on level 1.
"""

import cv2
import numpy as np

from spirula.aliases import Array
from spirula.dense.channels import Channels, Planes, halve, values_at
from spirula.kernels.neighbourhoods import SHAPE_FEATURES, ring_shapes

LEVELS = 6
MULTIPLE = 2 ** (LEVELS - 1)  # A tile's sides must be multiples of this.
HALO = 160  # pixels: no feature reads farther

_STRIP = 32  # rows of level 0 whose features are computed at a time
_FIRST_SUMMARY = 2  # the first level that has summaries
_SLOPE = 4  # the index of the steepest slope among the `ring_shapes`
# The finer level's shapes that are summarised. Each is multiplied by its sign, and only its positive part counts.
_POOLED = [1, _SLOPE, 6, 7, 7]
_POOLED_SIGNS = np.array([-1, 1, 1, 1, -1], np.float32).reshape(-1, 1, 1)
_SUMMARIES = 2 + len(_POOLED) + 1  # for each detailed plane


def level_sizes(channels: Channels) -> list[int]:
    """Return the number of features on each level. The values come first, and all the others are square roots."""
    per_plane = [SHAPE_FEATURES + _summary_count(level) for level in range(LEVELS)]
    return [channels.value_count + channels.detailed_count * size for size in per_plane]


def is_value(channels: Channels) -> Array:
    """Return a mask, over the features of all the levels, of those that are plain values."""
    return np.concatenate([np.arange(size) < channels.value_count for size in level_sizes(channels)])


class Level:
    """Computes the values and shapes of any part of one level. Those of level 0 are too large to hold all at once."""

    def __init__(self, planes: Planes) -> None:
        self._values = planes.values
        self._padded = [cv2.copyMakeBorder(plane, 1, 1, 1, 1, cv2.BORDER_REFLECT_101) for plane in planes.detailed]

    def features(self, rows: slice, columns: slice, spare: int = 0) -> Array:
        """Return the planes of the values and the shapes, followed by `spare` uninitialised planes."""
        values = self._values[:, rows, columns]
        features = np.empty((len(values) + SHAPE_FEATURES * len(self._padded) + spare, *values.shape[1:]), np.float32)
        features[: len(values)] = values
        for number, padded in enumerate(self._padded):
            first = len(values) + number * SHAPE_FEATURES
            ring_shapes(padded, rows.start + 1, columns.start + 1, features[first : first + SHAPE_FEATURES])
        return features


def features_at(planes: Planes, rows: Array, columns: Array) -> Array:
    """Return a row with the features of every level, for each of some pixels."""
    finest = Level(planes)
    across = slice(columns.min(), columns.max() + 1)
    first = np.empty((len(rows), len(planes.values) + SHAPE_FEATURES * len(planes.detailed)), np.float32)
    for top in np.unique(rows // _STRIP) * _STRIP:
        own = np.flatnonzero((rows >= top) & (rows < top + _STRIP))
        strip = finest.features(slice(top, top + _STRIP), across)
        first[own] = strip[:, rows[own] - top, columns[own] - across.start].T
    levels = enumerate(coarser_levels(planes), 1)
    return np.hstack([first, *(values_at(features, 2**level, rows, columns) for level, features in levels)])


def coarser_levels(planes: Planes, levels: int = LEVELS) -> list[Array]:
    """Return the planes of features for each level from 1 to ``levels - 1``."""
    found: list[Array] = []
    count = len(planes.detailed)
    whole = slice(0, None)
    square = np.ones((4, 4), np.uint8)
    shapes = slice(len(planes.values), len(planes.values) + SHAPE_FEATURES * count)
    for level in range(1, levels):
        planes = planes.halved()
        features = Level(planes).features(whole, whole, spare=count * _summary_count(level))
        if level < _FIRST_SUMMARY:
            highest = lowest = planes.detailed
            roughness = features[shapes][_SLOPE::SHAPE_FEATURES]
        else:
            highest = np.stack([cv2.dilate(plane, square, anchor=(1, 1))[::2, ::2] for plane in highest])
            lowest = np.stack([cv2.erode(plane, square, anchor=(1, 1))[::2, ::2] for plane in lowest])
            finer = found[-1][shapes].reshape(count, SHAPE_FEATURES, *found[-1].shape[1:])
            strengths = np.concatenate(np.maximum(finer[:, _POOLED] * _POOLED_SIGNS, 0))
            roughness = halve(roughness)
            ranges = np.sqrt(np.abs(np.concatenate([highest - planes.detailed, planes.detailed - lowest])))
            features[shapes.stop :] = np.concatenate([ranges, halve(strengths), roughness])
        found.append(features)
    return found


def _summary_count(level: int) -> int:
    return _SUMMARIES if level >= _FIRST_SUMMARY else 0
