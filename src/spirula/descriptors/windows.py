"""Overlapping windows over an image, each a block of the cells of one grid."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from spirula.aliases import Array


@dataclass(frozen=True)
class Windows:
    rows: Array  # the cells' edges, in pixels
    columns: Array
    span: tuple[int, int]  # a window's cells, down and across

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.rows) - self.span[0], len(self.columns) - self.span[1]

    @property
    def shorter_side(self) -> int:
        return min(self._sides)

    @property
    def area(self) -> int:
        return self._sides[0] * self._sides[1]

    @property
    def _sides(self) -> tuple[int, int]:
        return int(self.rows[self.span[0]] - self.rows[0]), int(self.columns[self.span[1]] - self.columns[0])

    def boxes(self) -> Iterator[tuple[slice, slice]]:
        for i, j in np.ndindex(self.shape):
            yield slice(*self.rows[[i, i + self.span[0]]]), slice(*self.columns[[j, j + self.span[1]]])

    def pool(self, cells: Array) -> Array:
        """Each window's sum, from an array whose first two axes are the cells."""
        rows, columns = self.shape
        strips = sum((cells[i : i + rows] for i in range(1, self.span[0])), cells[:rows])
        return sum((strips[:, j : j + columns] for j in range(1, self.span[1])), strips[:, :columns])

    def shares(self, mask: Array) -> Array:
        """The share of each window that a mask covers."""
        inside = mask[self.rows[0] : self.rows[-1], self.columns[0] : self.columns[-1]]
        strips = np.add.reduceat(inside, self.rows[:-1] - self.rows[0], axis=0, dtype=np.int64)
        cells = np.add.reduceat(strips, self.columns[:-1] - self.columns[0], axis=1)
        return np.asarray(self.pool(cells) / self.pool(np.outer(np.diff(self.rows), np.diff(self.columns))))
