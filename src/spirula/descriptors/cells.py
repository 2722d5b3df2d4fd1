"""A grid of cells over an image, and evenly spread samples of its rows or pixels.

The samples are deterministic, so an image always gives the same vector.
"""

from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from spirula.aliases import Array
from spirula.images.arrays import GOLDEN_FRACTION

_CACHED_NUMBERS = 10_000  # longer results of `spread` would take too much memory to cache


class Samples(NamedTuple):
    """The coordinates of sampled pixels, sorted by the cell in which they lie."""

    rows: Array
    columns: Array
    edges: Array  # the samples of cell i are those from edges[i] up to edges[i + 1]


@dataclass(frozen=True, eq=False)
class Cells:
    """A grid over an image of any size. `rows` and `columns` are its lines, as fractions of the height and width."""

    rows: Array
    columns: Array

    def edges(self, shape: tuple[int, ...], rows: Array, left: int, width: int) -> tuple[Array, Array]:
        """Return the grid's lines as indices into the part of an image that is coded.

        `shape` is the whole image's. The coded part has the sorted image `rows`, and `width` columns from `left` on.
        """
        across = np.rint(self.columns * shape[1]).astype(np.int64) - left
        return np.searchsorted(rows, self.rows * shape[0] - 0.5), np.minimum(np.maximum(across, 0), width)

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.rows) - 1, len(self.columns) - 1

    def zeros(self, planes: int) -> Array:
        """Return an empty histogram of 256 bins for each cell of each of `planes` maps of codes."""
        return np.zeros((planes, *self.shape, 256), np.uint32)


WHOLE = Cells(np.array([0.0, 1.0]), np.array([0.0, 1.0]))
QUARTERS = Cells(np.array([0.0, 0.5, 1.0]), np.array([0.0, 0.5, 1.0]))


def in_cells(counts: Array, cells: Cells) -> Array:
    """Give counts the shape of `cells`. Counts for the whole image go into the first cell, which keeps their total."""
    if counts.shape[:2] == cells.shape:
        return counts
    padded = np.zeros((*cells.shape, *counts.shape[2:]), counts.dtype)
    padded[:1, :1] = counts
    return padded


def scatter(down: Array, across: Array, spacing: float, covered: Array | None) -> Samples:
    """Sample about one pixel in every `spacing`, and drop those that `covered` leaves out.

    `down` and `across` are the edges of the cells, in rows and in columns. Only pixels within them are sampled.
    """
    height, width = int(down[-1] - down[0]), int(across[-1] - across[0])
    rows, columns = np.divmod(spread(0, height * width, max(spacing, 1)), max(width, 1))
    rows, columns = rows + down[0], columns + across[0]
    if covered is not None:
        kept = covered[rows, columns]
        rows, columns = rows[kept], columns[kept]
    count = (len(down) - 1) * (len(across) - 1)
    if count == 1:
        return Samples(rows, columns, np.array([0, len(rows)]))
    row_cells, column_cells = (np.repeat(np.arange(len(each)), np.diff(each, prepend=0)) - 1 for each in (down, across))
    cells = row_cells[rows] * (len(across) - 1) + column_cells[columns]
    order = np.argsort(cells.astype(np.min_scalar_type(count)), kind="stable")
    return Samples(rows[order], columns[order], np.r_[0, np.bincount(cells, minlength=count).cumsum()])


def spread(first: int, last: int, spacing: float) -> Array:
    """Divide the range from `first` to `last` into intervals of about `spacing`, and pick one integer from each.

    The offset within an interval varies by the golden ratio. A fixed step could fall in with the period of a woven
    texture, and then sample only one phase of it.
    """
    count = min(max(round((last - first) / spacing), 1), last - first)
    if count == last - first:
        return np.arange(first, last)
    return _jittered(first, last, count) if count > _CACHED_NUMBERS else _cached_jittered(first, last, count)


def _jittered(first: int, last: int, count: int) -> Array:
    edges = np.arange(count + 1) * (last - first) // count
    offsets = np.arange(count) * GOLDEN_FRACTION % 1 * (edges[1:] - edges[:-1])
    return first + edges[:-1] + offsets.astype(np.int64)


_cached_jittered = lru_cache(64)(_jittered)
