"""Turn shapes into runs of pixels, whose memory grows only with a shape's height, and which any box can be cut from.

A run is three numbers: its row, its first column, and the column after its last. Points are (x, y), with (0, 0) at the
outer corner of the first pixel. `size` is the image's height and width, and whatever lies outside it is dropped.
"""

from collections.abc import Sequence

import numpy as np

from spirula.aliases import Array, Box

STROKE_WIDTH = 3  # pixels: narrow enough to stay within a thin structure
_MOST_STEPS = 1 << 20  # along one segment, whose far end may lie anywhere


def polygon_runs(rings: Sequence[Array], size: tuple[int, int]) -> Array:
    """Return the runs of the pixels whose centres lie inside an odd number of the rings, which leaves out the holes.

    >>> polygon_runs([np.array([[1, 0], [4, 0], [4, 2], [1, 2]])], (9, 9)).tolist()
    [[0, 1, 4], [1, 1, 4]]
    """
    starts, ends = np.concatenate(rings), np.concatenate([np.roll(ring, -1, axis=0) for ring in rings])
    # Every edge is followed downwards, so that two polygons that share it round its crossings in the same way.
    rising = (starts[:, 1] > ends[:, 1])[:, np.newaxis]
    upper, lower = np.where(rising, ends, starts), np.where(rising, starts, ends)
    first, after = (np.ceil(end[:, 1] - 0.5).clip(0, size[0]).astype(int) for end in (upper, lower))
    edges, steps = nested_indices(after - first)
    rows, origins, spans = first[edges] + steps, upper[edges], (lower - upper)[edges]
    crossings = origins[:, 0] + (rows + 0.5 - origins[:, 1]) * spans[:, 0] / spans[:, 1]
    columns = np.floor(crossings + 0.5).clip(0, size[1]).astype(int)
    order = np.lexsort((columns, rows))
    return _within(rows[order][::2], columns[order][::2], columns[order][1::2], size)


def stroke_runs(points: Array, size: tuple[int, int]) -> Array:
    """Return the runs of the pixels under a square pen that is drawn through the points. One point leaves a dot."""
    moves = np.diff(points, axis=0, append=points[-1:])
    counts = np.ceil(np.abs(moves).max(axis=1)).clip(1, _MOST_STEPS).astype(int)
    segments, steps = nested_indices(counts)
    path = np.floor(points[segments] + moves[segments] * (steps / counts[segments])[:, np.newaxis])
    columns, rows = path.clip(-STROKE_WIDTH, max(size) + STROKE_WIDTH).astype(int).T - STROKE_WIDTH // 2
    rows, columns = (rows[:, np.newaxis] + np.arange(STROKE_WIDTH)).ravel(), columns.repeat(STROKE_WIDTH)
    return np.unique(_within(rows, columns, columns + STROKE_WIDTH, size), axis=0)


def bitmap_runs(mask: Array, left: int, top: int, size: tuple[int, int]) -> Array:
    """Return the runs of the true pixels of a mask whose corner lies at (left, top)."""
    rows, columns = np.nonzero(np.diff(mask, axis=1, prepend=False, append=False))
    return _within(rows[::2] + top, columns[::2] + left, columns[1::2] + left, size)


def covered(runs: Array, box: Box) -> Array:
    """Return the mask of the pixels of a box that the runs cover. The runs must be sorted by row."""
    left, top, right, bottom = box
    first, after = np.searchsorted(runs[:, 0], [top, bottom])
    rows, starts, ends = runs[first:after].T
    changes = np.zeros((bottom - top, right - left + 1), np.int8)
    np.add.at(changes, (rows - top, starts.clip(left, right) - left), np.int8(1))
    np.add.at(changes, (rows - top, ends.clip(left, right) - left), np.int8(-1))
    return np.asarray(changes[:, :-1].cumsum(axis=1, dtype=np.int8) > 0)


def touched_squares(runs: Array, side: int) -> Array:
    """Return the row and column, in a grid of `side` pixels, of each square that the runs touch, in reading order."""
    rows, firsts, lasts = np.unique((runs - [0, 0, 1]) // side, axis=0).T
    owners, steps = nested_indices(lasts - firsts + 1)
    return np.unique(np.column_stack([rows[owners], firsts[owners] + steps]), axis=0)


def nested_indices(counts: Array) -> tuple[Array, Array]:
    """Return the values of i and j in ``for i, count in enumerate(counts): for j in range(count)``, as two arrays.

    >>> [each.tolist() for each in nested_indices(np.array([2, 0, 3]))]
    [[0, 0, 2, 2, 2], [0, 1, 0, 1, 2]]
    """
    outer = np.arange(len(counts)).repeat(counts)
    return outer, np.arange(len(outer)) - (counts.cumsum() - counts)[outer]


def _within(rows: Array, starts: Array, ends: Array, size: tuple[int, int]) -> Array:
    """Return the runs as one array, cropped to the image and without the empty ones."""
    starts, ends = starts.clip(0, size[1]), ends.clip(0, size[1])
    kept = (rows >= 0) & (rows < size[0]) & (starts < ends)
    return np.column_stack([rows, starts, ends])[kept].astype(np.int32)
