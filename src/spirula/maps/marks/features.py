"""Choose some marked pixels of a tile, and take their features for both kinds of labeller."""

from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from spirula.aliases import Array, Box
from spirula.dense.boxes import slices
from spirula.dense.channels import Channels, Planes, blur, values_at
from spirula.images.conversion import Pixels
from spirula.images.ranges import ValueRange
from spirula.kernels.neighbourhoods import CELL
from spirula.maps.marks.samples import FARTHEST, Marked, Samples
from spirula.maps.structure import pyramid
from spirula.maps.texture.cells import NODE, cell_features, nodes_of
from spirula.maps.texture.labeller import FIRST_BLUR

STEPS = 1, 2, 4  # by which an image may be shrunk for its textures
SPOT = 8  # pixels a side of the squares by which marks are found to be connected

_PIXELS_A_NODE = 6  # of the samples: neighbouring pixels share their nodes
_FULL = 0.8


class TileMarks(NamedTuple):
    box: Box
    haloed: Box
    labels: Array


class TileSamples(NamedTuple):
    """The strokes and halves of the samples are left for the whole page to settle."""

    marked: Marked
    places: Array  # the row and column in the page of each of `marked.pixels`
    spots: Array  # the row, column and class of each square that holds a mark
    covered: Array  # the known keys that are marked again


@dataclass(frozen=True)
class TileSampler:
    channels: Channels
    value_range: ValueRange
    page: int  # its fingerprint
    round: int
    quota: int  # of pixels for each class
    known_keys: Array

    def __call__(self, pixels: Pixels, marks: TileMarks) -> TileSamples | None:
        core, (left, top) = slices(marks.box, marks.haloed), marks.box[:2]
        labels = marks.labels if pixels.valid is None else np.where(pixels.valid[core], marks.labels, np.int16(-1))
        found = np.flatnonzero(labels >= 0)
        if not len(found):
            return None
        rows, columns = np.divmod(found, labels.shape[1])
        classes, keys = labels.ravel()[found], _hashed(self.page, rows + top, columns + left)
        areas = np.bincount(classes)
        chosen = [_lowest(keys, np.flatnonzero(classes == each), self.quota) for each in np.flatnonzero(areas)]
        is_node = np.concatenate([np.arange(len(each)) % _PIXELS_A_NODE == 0 for each in chosen])
        taken = np.concatenate(chosen)
        rows, columns, classes, count = rows[taken], columns[taken], classes[taken], len(taken)
        planes, at = (
            self.channels.planes(pixels, self.value_range, pyramid.MULTIPLE),
            (rows + core[0].start, columns + core[1].start),
        )
        samples = Samples(
            pyramid.features_at(planes, *at),
            classes,
            keys[taken],
            _weights(areas, classes),
            np.full(count, self.page, np.uint64),
            np.full(count, self.round, np.int32),
            np.zeros(count, np.uint64),
            np.zeros(count, bool),
            _depths(labels)[rows, columns],
            np.full(count, len(found) > _FULL * (labels.size if pixels.valid is None else pixels.valid[core].sum())),
        )
        nodes = samples.take(is_node)._replace(
            features=_node_features(planes, at[0][is_node], at[1][is_node]), weights=_weights(areas, classes[is_node])
        )
        spots = _spots(labels, np.flatnonzero(areas)) + np.array([top, left, 0])
        covered = self.known_keys[np.isin(self.known_keys, keys)] if len(self.known_keys) else self.known_keys
        return TileSamples(Marked(samples, nodes), np.c_[rows + top, columns + left], spots, covered)


def node_columns(features: Array, step: int, pooled: bool) -> Array:
    """The part of the nodes' features that belongs to one step."""
    return np.split(features, 2 * len(STEPS), axis=1)[2 * STEPS.index(step) + pooled]


def _node_features(planes: Planes, rows: Array, columns: Array) -> Array:
    found = []
    for step in STEPS:
        nodes = nodes_of(cell_features(planes, step))
        found += [values_at(each, NODE * CELL * step, rows, columns) for each in (nodes, blur(nodes, FIRST_BLUR))]
    return np.hstack(found)


def _hashed(page: int, rows: Array, columns: Array) -> Array:
    """A well mixed number for each place. Each step can be undone, so no two places of a page share one."""
    keys = (rows.astype(np.uint64) << 32 | columns.astype(np.uint64)) ^ np.uint64(page)
    for _ in range(2):
        keys *= np.uint64(0x9E3779B97F4A7C15)
        keys ^= keys >> 29
    return np.asarray(keys)


def _lowest(keys: Array, among: Array, count: int) -> Array:
    """The places of the lowest keys, in their order."""
    if len(among) > count:
        among = among[np.argpartition(keys[among], count)[:count]]
    return among[np.argsort(keys[among])]


def _weights(areas: Array, classes: Array) -> Array:
    return np.asarray(areas[classes] / np.bincount(classes)[classes], np.float32)


def _depths(labels: Array) -> Array:
    square, unsigned = np.ones((3, 3), np.uint8), labels.view(np.uint16)
    # Unmarked pixels are the lowest as signed numbers and the highest as unsigned ones, so neither filter sees them.
    is_inside = cv2.dilate(labels, square) <= cv2.erode(unsigned, square)
    if is_inside.all():
        return np.broadcast_to(np.float32(FARTHEST), labels.shape)
    return np.minimum(cv2.distanceTransform(is_inside.view(np.uint8), cv2.DIST_L2, 3) + 1, FARTHEST)


def _spots(labels: Array, classes: Array) -> Array:
    square, found = np.ones((SPOT, SPOT), np.uint8), []
    for number in classes.tolist():
        rows, columns = np.nonzero(cv2.dilate((labels == number).view(np.uint8), square, anchor=(0, 0))[::SPOT, ::SPOT])
        found.append(np.c_[rows * SPOT, columns * SPOT, np.full(len(rows), number)])
    return np.concatenate(found)
