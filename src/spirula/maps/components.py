"""Find the connected regions of a map, one tile at a time.

Pixels of one class are connected if they share a side. A tile is read with the row above it and the column to its left,
so neighbouring windows overlap by a line of pixels. The *parts* that are connected within a window are found first, and
those that share a pixel with a part of another window are then joined.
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
    runs: Runs
    of_run: Array  # the number of each run's part, or NO_REGION if the run has no class
    total: int

    def at(self, places: Array) -> Array:
        """The parts of some pixels of the flattened window."""
        return np.asarray(self.of_run[_run_at(self.runs, places)])


class Components:
    """The regions are numbered from the largest to the smallest, and `measures` has a record for each."""

    def __init__(self, store: PieceStore, scale: Scale, side: int = TILE) -> None:
        self._store = store
        self.windows = _windows(store, side)
        self._first_part: dict[Box, int] = {}
        measures, links = self._survey(scale)
        count, groups = connect(len(measures), *links)
        merged = _merge(measures, groups, count)
        order = np.lexsort((merged["box"][:, 0], merged["box"][:, 1], -merged["area"]))
        self.measures = merged[order]
        self._region_of_part = np.argsort(order).astype(np.int32)[groups]

    def numbers(self, window: Box) -> Array:
        """The region of each pixel of one of the `windows`, or NO_REGION."""
        parts, first = _find_parts(self._store.read(window)), self._first_part[window]
        regions = np.append(self._region_of_part[first : first + parts.total], np.int32(NO_REGION))
        return np.repeat(regions[parts.of_run], parts.runs.lengths).reshape(shape_of(window))

    def _survey(self, scale: Scale) -> tuple[Array, Array]:
        """The measures of all the parts, and two rows with the pairs of them that share a pixel."""
        measures, links, first = [np.empty(0, _MEASURES)], [np.empty((2, 0), int)], 0
        waiting: dict[Box, Array] = {}  # the parts along each line that a later window shares
        for window in self.windows:
            parts, self._first_part[window] = _find_parts(self._store.read(window)), first
            measures.append(_measure(parts, window, self._store.read(window, "confidence"), scale))
            for line, places in _edges(window):
                own = parts.at(places)
                own = own[own != NO_REGION] + first
                if line in waiting:
                    pairs = np.stack([waiting.pop(line), own])
                    links.append(pairs[:, np.diff(pairs, prepend=NO_REGION).any(axis=0)])
                elif own.size:
                    waiting[line] = own
            first += parts.total
        return np.concatenate(measures), np.hstack(links)


def _windows(store: PieceStore, side: int) -> list[Box]:
    """In reading order. They reach a pixel past the pieces, so that each corner of a pixel lies inside one of them."""
    height, width = store.shape
    reached = (
        tile for left, top, right, bottom in store.boxes for tile in squares((left, top, right + 1, bottom + 1), side)
    )
    corners = sorted({(top - top % side, left - left % side) for left, top, _, _ in reached})
    return [(x - 1, y - 1, min(x + side, width + 1), min(y + side, height + 1)) for y, x in corners]


def _run_at(runs: Runs, places: Array) -> Array:
    return np.searchsorted(runs.starts, places, "right") - 1


def _find_parts(codes: Array) -> _Parts:
    runs, width = find_runs(codes), codes.shape[1]
    labelled, links = np.flatnonzero(runs.values >= 0), []
    # Where two runs touch, one of them starts right above or below the other.
    for step in (-width, width):
        places = runs.starts[labelled] + step
        agrees = (places >= 0) & (places < codes.size) & (codes.take(places, mode="clip") == runs.values[labelled])
        links.append([labelled[agrees], _run_at(runs, places[agrees])])
    count, groups = connect(len(labelled), *np.searchsorted(labelled, np.hstack(links)))
    of_run = np.full(len(runs.starts), NO_REGION)
    of_run[labelled] = groups
    return _Parts(runs, of_run, count)


def _edges(window: Box) -> list[tuple[Box, Array]]:
    """The window's outermost rows and columns: the box of each, and its places in the flattened window."""
    (left, top, right, bottom), (height, width) = window, shape_of(window)
    row, column = np.arange(width), np.arange(height) * width
    return [
        ((left, top, right, top + 1), row),
        ((left, top, left + 1, bottom), column),
        ((left, bottom - 1, right, bottom), row + (height - 1) * width),
        ((right - 1, top, right, bottom), column + width - 1),
    ]


def _measure(parts: _Parts, window: Box, confidence: Array, scale: Scale) -> Array:
    runs = parts.runs
    rows, columns = np.divmod(runs.starts, confidence.shape[1])
    x, y = columns + window[0], rows + window[1]
    measures = np.empty(len(rows), _MEASURES)
    measures["label"] = runs.values
    measures["box"] = np.column_stack([x, y, x + runs.lengths, y + 1])
    # The first row and column count in other windows.
    confidence[0] = confidence[:, 0] = 0
    measures["pixels"] = (runs.lengths - (columns == 0)) * (rows > 0)
    measures["area"] = measures["pixels"] * scale.pixel_areas(runs, window)
    measures["confidence_sum"] = np.add.reduceat(confidence.ravel(), runs.starts, dtype=np.uint32)
    is_labelled = parts.of_run != NO_REGION
    return _merge(measures[is_labelled], parts.of_run[is_labelled], parts.total)


def _merge(measures: Array, groups: Array, count: int) -> Array:
    """The measures of each of `count` groups, from those of its members."""
    merged = np.empty(count, _MEASURES)
    merged[groups] = measures
    for name in ("pixels", "area", "confidence_sum"):
        merged[name] = np.bincount(groups, measures[name], count)
    for side, outermost in enumerate([np.minimum, np.minimum, np.maximum, np.maximum]):
        edges = merged["box"][:, side].copy()  # `at` is ten times as slow on the fields of records.
        outermost.at(edges, groups, measures["box"][:, side].copy())
        merged["box"][:, side] = edges
    return merged
