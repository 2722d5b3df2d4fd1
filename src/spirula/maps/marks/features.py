"""Choose some of a tile's marked pixels, and compute their features for both kinds of labeller."""

import math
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
from spirula.maps.marks.samples import FARTHEST, Samples, TrainingSamples
from spirula.maps.structure import pyramid
from spirula.maps.texture.cells import NODE, cell_features, nodes_of
from spirula.maps.texture.labeller import FIRST_BLUR

STEPS = 1, 2, 4  # the factors by which an image may be shrunk before its textures are measured
STROKE_CELL = 8  # pixels a side. Marks in neighbouring squares of this size count as one stroke.

_PIXELS_A_NODE = 6  # Only one in this many samples gets texture features, which neighbouring pixels share.
_FULL = 0.8  # A tile counts as fully labelled if more than this share of its pixels is marked.


class TileMarks(NamedTuple):
    box: Box
    haloed: Box  # the box with its halo, whose pixels are read
    labels: Array  # the class index of each pixel of `box`, or −1 if it is unmarked


class TileSamples(NamedTuple):
    """The samples of a tile. Their `strokes` and `halves` are filled in later, when the whole page is known."""

    training: TrainingSamples
    coordinates: Array  # the row and column in the page of each of `training.pixels`
    stroke_cells: Array  # the row, column and class of each square of `STROKE_CELL` pixels that holds a mark
    remarked_keys: Array  # the keys of earlier samples whose pixels are marked again


@dataclass(frozen=True)
class TileSampler:
    """Samples the tiles of one page. It is a class so that it can be sent to a cluster."""

    channels: Channels
    value_range: ValueRange
    page: int  # the page's fingerprint
    round: int  # as in `Samples.rounds`
    quota: int  # the most pixels to take of each class
    known_keys: Array  # those of the samples that the model already has from this page

    def __call__(self, pixels: Pixels, marks: TileMarks) -> TileSamples | None:
        """Return the samples of one tile, or None if none of its marked pixels has data."""
        core = slices(marks.box, marks.haloed)
        left, top = marks.box[:2]
        labels = marks.labels if pixels.valid is None else np.where(pixels.valid[core], marks.labels, np.int16(-1))
        found = np.flatnonzero(labels >= 0)
        if not len(found):
            return None
        rows, columns = np.divmod(found, labels.shape[1])
        classes = labels.ravel()[found]
        keys = _pixel_keys(self.page, rows + top, columns + left)
        areas = np.bincount(classes)
        # The keys are hashes, so the lowest are a random sample that is the same every time.
        chosen = [
            _with_lowest_keys(keys, np.flatnonzero(classes == each), self.quota) for each in np.flatnonzero(areas)
        ]
        is_node = np.concatenate([np.arange(len(each)) % _PIXELS_A_NODE == 0 for each in chosen])
        taken = np.concatenate(chosen)
        rows, columns, classes = rows[taken], columns[taken], classes[taken]

        planes = self.channels.planes(pixels, self.value_range, pyramid.MULTIPLE)
        plane_rows, plane_columns = rows + core[0].start, columns + core[1].start
        pixels_with_data = labels.size if pixels.valid is None else pixels.valid[core].sum()
        count = len(taken)
        samples = Samples(
            features=pyramid.features_at(planes, plane_rows, plane_columns),
            labels=classes,
            keys=keys[taken],
            weights=_weights(areas, classes),
            pages=np.full(count, self.page, np.uint64),
            rounds=np.full(count, self.round, np.int32),
            strokes=np.zeros(count, np.uint64),
            halves=np.zeros(count, bool),
            depths=_depths(labels)[rows, columns],
            is_full=np.full(count, len(found) > _FULL * pixels_with_data),
        )
        nodes = samples.take(is_node)._replace(
            features=_node_features(planes, plane_rows[is_node], plane_columns[is_node]),
            weights=_weights(areas, classes[is_node]),
        )
        stroke_cells = _stroke_cells(labels, np.flatnonzero(areas)) + np.array([top, left, 0])
        remarked_keys = self.known_keys[np.isin(self.known_keys, keys)] if len(self.known_keys) else self.known_keys
        return TileSamples(
            TrainingSamples(samples, nodes), np.c_[rows + top, columns + left], stroke_cells, remarked_keys
        )


def with_quota(tile: TileSamples, quota: int) -> TileSamples:
    """Return what a `TileSampler` with a lower quota would have given. That is the start of each class's samples."""

    def first_of_each_class(samples: Samples, count: int) -> Array:
        return np.asarray(np.arange(len(samples.labels)) - np.searchsorted(samples.labels, samples.labels) < count)

    def reweighted(samples: Samples) -> Samples:
        return samples._replace(weights=_weights(areas, samples.labels))

    pixels, nodes = tile.training
    areas = np.rint(np.bincount(pixels.labels, pixels.weights))
    is_kept = first_of_each_class(pixels, quota)
    kept_nodes = nodes.take(first_of_each_class(nodes, math.ceil(quota / _PIXELS_A_NODE)))
    training = TrainingSamples(reweighted(pixels.take(is_kept)), reweighted(kept_nodes))
    return tile._replace(training=training, coordinates=tile.coordinates[is_kept])


def node_columns(features: Array, step: int, pooled: bool) -> Array:
    """Return the columns of the nodes' features for one step: the nodes' own, or those `pooled` over a wider area."""
    own, wider = np.split(np.split(features, len(STEPS), axis=1)[STEPS.index(step)], 2, axis=1)
    return wider if pooled else own


def _node_features(planes: Planes, rows: Array, columns: Array) -> Array:
    found = []
    for step in STEPS:
        nodes = nodes_of(cell_features(planes, step))
        found += [values_at(each, NODE * CELL * step, rows, columns) for each in (nodes, blur(nodes, FIRST_BLUR))]
    return np.hstack(found)


def _pixel_keys(page: int, rows: Array, columns: Array) -> Array:
    """Return a 64-bit hash for each pixel. Every step is invertible, so no two pixels of a page share one."""
    keys = (rows.astype(np.uint64) << 32 | columns.astype(np.uint64)) ^ np.uint64(page)
    for _ in range(2):
        keys *= np.uint64(0x9E3779B97F4A7C15)
        keys ^= keys >> 29
    return np.asarray(keys)


def _with_lowest_keys(keys: Array, among: Array, count: int) -> Array:
    """Return the `count` indices of `among` that have the lowest keys, in the order of those keys."""
    if len(among) > count:
        among = among[np.argpartition(keys[among], count)[:count]]
    return among[np.argsort(keys[among])]


def _weights(areas: Array, classes: Array) -> Array:
    """Return the number of marked pixels that each sample stands for."""
    return np.asarray(areas[classes] / np.bincount(classes)[classes], np.float32)


def _depths(labels: Array) -> Array:
    """Return each pixel's distance to the nearest border between two marked classes, up to `FARTHEST`."""
    square = np.ones((3, 3), np.uint8)
    unsigned = labels.view(np.uint16)
    # Unmarked pixels are the lowest as signed numbers and the highest as unsigned ones, so neither filter sees them.
    is_inside = cv2.dilate(labels, square) <= cv2.erode(unsigned, square)
    if is_inside.all():
        return np.broadcast_to(np.float32(FARTHEST), labels.shape)
    return np.minimum(cv2.distanceTransform(is_inside.view(np.uint8), cv2.DIST_L2, 3) + 1, FARTHEST)


def _stroke_cells(labels: Array, classes: Array) -> Array:
    """Return the row, column and class of each square of `STROKE_CELL` pixels that holds a mark."""
    square = np.ones((STROKE_CELL, STROKE_CELL), np.uint8)
    found = []
    for number in classes.tolist():
        rows, columns = np.nonzero(
            cv2.dilate((labels == number).view(np.uint8), square, anchor=(0, 0))[::STROKE_CELL, ::STROKE_CELL]
        )
        found.append(np.c_[rows * STROKE_CELL, columns * STROKE_CELL, np.full(len(rows), number)])
    return np.concatenate(found)
