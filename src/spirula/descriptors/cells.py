"""A grid of cells over an image, and an even scattering of its rows or pixels."""

from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from spirula.aliases import Array

_CACHED_NUMBERS = 10_000


class Samples(NamedTuple):
    """Scattered pixels, in the order of their cells."""

    rows: Array
    columns: Array
    edges: Array  # of each cell's share


@dataclass(frozen=True, eq=False)
class Cells:
    """A grid over an image, as the fractions of its height and width at which cells meet."""

    rows: Array
    columns: Array

    def edges(self, shape: tuple[int, ...], rows: Array, left: int, width: int) -> tuple[Array, Array]:
        """The cells' edges among the coded `rows`, and among the `width` coded columns that start at `left`."""
        across = np.rint(self.columns * shape[1]).astype(np.int64) - left
        return np.searchsorted(rows, self.rows * shape[0] - 0.5), np.minimum(np.maximum(across, 0), width)

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.rows) - 1, len(self.columns) - 1

    def zeros(self, planes: int) -> Array:
        return np.zeros((planes, *self.shape, 256), np.uint32)


WHOLE = Cells(np.array([0.0, 1.0]), np.array([0.0, 1.0]))
QUARTERS = Cells(np.array([0.0, 0.5, 1.0]), np.array([0.0, 0.5, 1.0]))


def in_cells(counts: Array, cells: Cells) -> Array:
    """Counts that were made for the whole image go in the first of the `cells`."""
    if counts.shape[:2] == cells.shape:
        return counts
    spread = np.zeros((*cells.shape, *counts.shape[2:]), counts.dtype)
    spread[:1, :1] = counts
    return spread


def scatter(down: Array, across: Array, spacing: float, covered: Array | None) -> Samples:
    """One pixel in about `spacing`, of those that are `covered`, in the cells with the edges `down` and `across`."""
    height, width = int(down[-1] - down[0]), int(across[-1] - across[0])
    rows, columns = np.divmod(spread(0, height * width, max(spacing, 1)), max(width, 1))
    rows, columns = rows + down[0], columns + across[0]
    if covered is not None:
        kept = covered[rows, columns]
        rows, columns = rows[kept], columns[kept]
    if (count := (len(down) - 1) * (len(across) - 1)) == 1:
        return Samples(rows, columns, np.array([0, len(rows)]))
    row_cells, column_cells = (np.repeat(np.arange(len(each)), np.diff(each, prepend=0)) - 1 for each in (down, across))
    cells = row_cells[rows] * (len(across) - 1) + column_cells[columns]
    order = np.argsort(cells.astype(np.min_scalar_type(count)), kind="stable")
    return Samples(rows[order], columns[order], np.r_[0, np.bincount(cells, minlength=count).cumsum()])


def spread(first: int, last: int, spacing: float) -> Array:
    """A number from each band of `spacing`. Its place in the band varies, so that no weave keeps step with it."""
    count = min(max(round((last - first) / spacing), 1), last - first)
    if count == last - first:
        return np.arange(first, last)
    return _jittered(first, last, count) if count > _CACHED_NUMBERS else _cached_jittered(first, last, count)


def _jittered(first: int, last: int, count: int) -> Array:
    bands = np.arange(count + 1) * (last - first) // count
    return first + bands[:-1] + (np.arange(count) * 0.6180339887 % 1 * (bands[1:] - bands[:-1])).astype(np.int64)


_cached_jittered = lru_cache(64)(_jittered)
