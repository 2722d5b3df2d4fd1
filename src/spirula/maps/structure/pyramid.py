"""The features of single pixels, on a pyramid of the image. Each level has half the side of the one before.

Every level holds the values, and the `ring_shapes` of each detailed plane. From level 2 on, a level also holds what
blurring has hidden: how far the brightest and the darkest detail nearby lie from the value, and the mean strength of
the finer level's edges, blobs and lines.
"""

import cv2
import numpy as np

from spirula.aliases import Array
from spirula.dense.channels import Channels, Planes, halve, values_at
from spirula.kernels.neighbourhoods import SHAPE_FEATURES, ring_shapes

LEVELS = 6
MULTIPLE = 2 ** (LEVELS - 1)  # of a tile's sides
HALO = 160  # pixels: no feature reads farther

_STRIP = 32  # rows
_FIRST_SUMMARY = 2  # level
_POOLED = [1, 4, 6, 7, 7]  # of the finer level's shapes
_POOLED_SIGNS = np.array([-1, 1, 1, 1, -1], np.float32).reshape(-1, 1, 1)
_SUMMARIES = 2 + len(_POOLED) + 1


def level_sizes(channels: Channels) -> list[int]:
    """The number of features on each level. Each level starts with its values, and all its others are roots."""
    per_plane = [SHAPE_FEATURES + _SUMMARIES * (level >= _FIRST_SUMMARY) for level in range(LEVELS)]
    return [channels.value_count + channels.detailed_count * size for size in per_plane]


def is_value(channels: Channels) -> Array:
    """For each feature of all the levels."""
    return np.concatenate([np.arange(size) < channels.value_count for size in level_sizes(channels)])


class FinestLevel:
    """It is too large to hold whole, so its features are made a strip at a time."""

    def __init__(self, planes: Planes) -> None:
        self._values = planes.values
        self._padded = [cv2.copyMakeBorder(plane, 1, 1, 1, 1, cv2.BORDER_REFLECT_101) for plane in planes.detailed]

    def features(self, rows: slice, columns: slice, spare: int = 0) -> Array:
        """The values and the shapes, followed by `spare` empty planes."""
        values = self._values[:, rows, columns]
        features = np.empty((len(values) + SHAPE_FEATURES * len(self._padded) + spare, *values.shape[1:]), np.float32)
        features[: len(values)] = values
        for number, padded in enumerate(self._padded):
            first = len(values) + number * SHAPE_FEATURES
            ring_shapes(padded, rows.start + 1, columns.start + 1, features[first : first + SHAPE_FEATURES])
        return features


def features_at(planes: Planes, rows: Array, columns: Array) -> Array:
    """A row of every level's features for each of some pixels."""
    finest, across = FinestLevel(planes), slice(columns.min(), columns.max() + 1)
    first = np.empty((len(rows), len(planes.values) + SHAPE_FEATURES * len(planes.detailed)), np.float32)
    for top in np.unique(rows // _STRIP) * _STRIP:
        own = np.flatnonzero((rows >= top) & (rows < top + _STRIP))
        first[own] = finest.features(slice(top, top + _STRIP), across)[
            :, rows[own] - top, columns[own] - across.start
        ].T
    levels = enumerate(coarser_levels(planes), 1)
    return np.hstack([first, *(values_at(features, 2**level, rows, columns) for level, features in levels)])


def coarser_levels(planes: Planes, levels: int = LEVELS) -> list[Array]:
    """The features of the levels from 1 on."""
    found: list[Array] = []
    count, whole, square = len(planes.detailed), slice(0, None), np.ones((4, 4), np.uint8)
    shapes = slice(len(planes.values), len(planes.values) + SHAPE_FEATURES * count)
    for level in range(1, levels):
        planes = planes.halved()
        features = FinestLevel(planes).features(whole, whole, _SUMMARIES * count * (level >= _FIRST_SUMMARY))
        if level < _FIRST_SUMMARY:
            highest = lowest = planes.detailed
            roughness = features[shapes][_POOLED[1] :: SHAPE_FEATURES]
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
