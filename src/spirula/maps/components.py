"""Find the connected regions of a map, one tile at a time.

Pixels of one class are connected if they share a side. A *window* is a tile together with the row above it and the
column to its left, so neighbouring windows overlap by one line of pixels. The connected *parts* of each window are
found first. Parts of different windows that share a pixel are then joined into one region.
"""

from typing import NamedTuple

import numpy as np

from spirula.aliases import Array, Box
from spirula.dense.boxes import TILE, shape_of, squares
from spirula.maps.graphs import connect
from spirula.maps.runs import Runs, find_runs
from spirula.maps.scale import Scale
from spirula.maps.store import PieceStore

NO_REGION = -1

_MEASURES = np.dtype(
    [("label", np.int16), ("box", np.int32, 4), ("pixels", np.int64), ("area", float), ("confidence_sum", float)]
)


class _Parts(NamedTuple):
    """The connected parts of one window."""

    runs: Runs
    of_run: Array  # the number of each run's part, or NO_REGION if the run has no class
    total: int  # the number of parts

    def at(self, positions: Array) -> Array:
        """Return the part that holds each of some positions in the flattened window."""
        return np.asarray(self.of_run[_run_at(self.runs, positions)])


class Components:
    """The connected regions of a map. They are numbered from the largest down, and `measures` has a record for each."""

    def __init__(self, store: PieceStore, scale: Scale, side: int = TILE) -> None:
        self._store = store
        self.windows = _windows(store, side)
        self._first_part: dict[Box, int] = {}
        measures, links = self._measure_parts(scale)
        count, groups = connect(len(measures), *links)
        merged = _merge(measures, groups, count)
        order = np.lexsort((merged["box"][:, 0], merged["box"][:, 1], -merged["area"]))
        self.measures = merged[order]
        self._region_of_part = np.argsort(order).astype(np.int32)[groups]

    def numbers(self, window: Box) -> Array:
        """Return the number of the region that holds each pixel of one of the `windows`, or NO_REGION."""
        parts = _find_parts(self._store.read(window))
        first = self._first_part[window]
        regions = np.append(self._region_of_part[first : first + parts.total], np.int32(NO_REGION))
        return np.repeat(regions[parts.of_run], parts.runs.lengths).reshape(shape_of(window))

    def _measure_parts(self, scale: Scale) -> tuple[Array, Array]:
        """Return the measures of all the parts, and an array of shape (2, pairs) of the parts that share a pixel."""
        measures = [np.empty(0, _MEASURES)]
        links = [np.empty((2, 0), int)]
        first = 0  # the number of the present window's first part
        waiting: dict[Box, Array] = {}  # for each edge that a later window may share, the parts along it
        for window in self.windows:
            parts = _find_parts(self._store.read(window))
            self._first_part[window] = first
            measures.append(_measure(parts, window, self._store.read(window, "confidence"), scale))
            for line, positions in _edges(window):
                own = parts.at(positions)
                own = own[own != NO_REGION] + first
                if line in waiting:
                    pairs = np.stack([waiting.pop(line), own])
                    links.append(pairs[:, np.diff(pairs, prepend=NO_REGION).any(axis=0)])
                elif own.size:
                    waiting[line] = own
            first += parts.total
        return np.concatenate(measures), np.hstack(links)


def _windows(store: PieceStore, side: int) -> list[Box]:
    """Return the windows in reading order. They reach one pixel past the mapped area, to hold its outline's corners."""
    height, width = store.shape
    reached = (
        tile for left, top, right, bottom in store.boxes for tile in squares((left, top, right + 1, bottom + 1), side)
    )
    corners = sorted({(top - top % side, left - left % side) for left, top, _, _ in reached})
    return [(x - 1, y - 1, min(x + side, width + 1), min(y + side, height + 1)) for y, x in corners]


def _run_at(runs: Runs, positions: Array) -> Array:
    return np.searchsorted(runs.starts, positions, "right") - 1


def _find_parts(codes: Array) -> _Parts:
    """Find the connected parts of one window, by linking the runs of a class that touch."""
    runs, width = find_runs(codes), codes.shape[1]
    labelled = np.flatnonzero(runs.values >= 0)
    links = []
    # Where two runs touch, one of them starts right above or below the other.
    for step in (-width, width):
        positions = runs.starts[labelled] + step
        agrees = (
            (positions >= 0) & (positions < codes.size) & (codes.take(positions, mode="clip") == runs.values[labelled])
        )
        links.append([labelled[agrees], _run_at(runs, positions[agrees])])
    count, groups = connect(len(labelled), *np.searchsorted(labelled, np.hstack(links)))
    of_run = np.full(len(runs.starts), NO_REGION)
    of_run[labelled] = groups
    return _Parts(runs, of_run, count)


def _edges(window: Box) -> list[tuple[Box, Array]]:
    """Return the window's outermost rows and columns, each as a box and as positions in the flattened window."""
    left, top, right, bottom = window
    height, width = shape_of(window)
    row, column = np.arange(width), np.arange(height) * width
    return [
        ((left, top, right, top + 1), row),
        ((left, top, left + 1, bottom), column),
        ((left, bottom - 1, right, bottom), row + (height - 1) * width),
        ((right - 1, top, right, bottom), column + width - 1),
    ]


def _measure(parts: _Parts, window: Box, confidence: Array, scale: Scale) -> Array:
    """Return a record of `_MEASURES` for each part of a window. `confidence` is overwritten."""
    runs = parts.runs
    rows, columns = np.divmod(runs.starts, confidence.shape[1])
    x, y = columns + window[0], rows + window[1]
    measures = np.empty(len(rows), _MEASURES)
    measures["label"] = runs.values
    measures["box"] = np.column_stack([x, y, x + runs.lengths, y + 1])
    # The first row and column belong to the neighbouring windows, and are counted there.
    confidence[0] = confidence[:, 0] = 0
    measures["pixels"] = (runs.lengths - (columns == 0)) * (rows > 0)
    measures["area"] = measures["pixels"] * scale.pixel_areas(runs, window)
    measures["confidence_sum"] = np.add.reduceat(confidence.ravel(), runs.starts, dtype=np.uint32)
    is_labelled = parts.of_run != NO_REGION
    return _merge(measures[is_labelled], parts.of_run[is_labelled], parts.total)


def _merge(measures: Array, groups: Array, count: int) -> Array:
    """Combine the records of `measures` into one for each of `count` groups."""
    merged = np.empty(count, _MEASURES)
    merged[groups] = measures
    for name in ("pixels", "area", "confidence_sum"):
        merged[name] = np.bincount(groups, measures[name], count)
    for side, outermost in enumerate([np.minimum, np.minimum, np.maximum, np.maximum]):
        edges = merged["box"][:, side].copy()  # `at` is ten times as slow on the fields of records.
        outermost.at(edges, groups, measures["box"][:, side].copy())
        merged["box"][:, side] = edges
    return merged
