"""The properties of the symmetric co-occurrence matrix of every window in a tile, without making those matrices.

Most properties are means over a window's pairs, and come from box filters. ASM, energy and entropy need the matrix's
counts, which are updated as the window slides. All the sums are of whole numbers, so they are exact, and no result
depends on where its tile starts.
"""

from functools import cached_property, lru_cache

import cv2
import numpy as np

from spirula.aliases import Array
from spirula.descriptors.cooccurrence import correlation_of
from spirula.kernels.cooccurrence import slide_counts

MISSING = -1  # the level of a pixel that has no data, or lies outside the image

_UNIT = 2.0**32  # Fractions are multiplied by this and rounded, so that they too are summed as whole numbers.


class Windows:
    """The properties of every window of `side` pixels that fits in `tile`, for the pairs at one offset.

    Each property is an array with a value for each window, and can be looked up by its name in `graycoprops`.
    """

    def __init__(self, tile: Array, levels: int, side: int, offset: tuple[int, int]) -> None:
        down, across = offset if offset[0] >= 0 else (-offset[0], -offset[1])
        left, right = max(-across, 0), max(across, 0)
        first = tile[: len(tile) - down, left : tile.shape[1] - right]
        second = tile[down:, right : tile.shape[1] - left]
        lower = np.minimum(first, second)
        self._is_pair = lower != MISSING
        # The two levels of each pair, or 0 where there is no pair.
        self._lower = lower * self._is_pair
        self._higher = np.maximum(first, second) * self._is_pair
        self._levels = levels
        self._shape = (side - down, side - abs(across))  # of the pairs in one window
        self.pairs = self._sum(self._is_pair)  # the number in each window
        self._divisor = np.maximum(self.pairs, 1)

    def __getitem__(self, name: str) -> Array:
        return np.asarray(getattr(self, name.lower()))

    @property
    def contrast(self) -> Array:
        return self._squared_differences / self._divisor

    @property
    def dissimilarity(self) -> Array:
        return self._sum(self._differences) / self._divisor

    @property
    def homogeneity(self) -> Array:
        weights = np.rint(_UNIT / (1 + np.arange(self._levels) ** 2))
        return self._sum(weights.take(self._differences) * self._is_pair) / (_UNIT * self._divisor)

    @cached_property
    def asm(self) -> Array:
        return np.asarray(self._count_sums[0] / (2 * self._divisor) ** 2)

    @property
    def energy(self) -> Array:
        return np.sqrt(self.asm)

    @property
    def correlation(self) -> Array:
        # In a symmetric matrix, the contrast is twice the variance less twice the covariance.
        return correlation_of(self.variance - self.contrast / 2, self.variance, self.variance)

    @property
    def mean(self) -> Array:
        return np.asarray(self._level_sums / (2 * self._divisor))

    @cached_property
    def variance(self) -> Array:
        squares = self._sum(self._lower**2 + self._higher**2)
        count = 2 * self._divisor
        return np.asarray((count * squares - self._level_sums**2) / count**2)

    @property
    def std(self) -> Array:
        return np.sqrt(self.variance)

    @property
    def entropy(self) -> Array:
        count = 2 * self._divisor
        return np.asarray((_log_term(count) - self._count_sums[1]) / (_UNIT * count))

    @cached_property
    def _differences(self) -> Array:
        return np.asarray(self._higher - self._lower)

    @cached_property
    def _squared_differences(self) -> Array:
        return self._sum(self._differences**2)

    @cached_property
    def _level_sums(self) -> Array:
        return self._sum(self._lower + self._higher)

    def _sum(self, values: Array) -> Array:
        """Sum a value of each pair over every window."""
        height, width = self._shape
        sums = cv2.boxFilter(values.astype(np.float64, copy=False), -1, (width, height), anchor=(0, 0), normalize=False)
        return sums[: len(sums) - height + 1, : sums.shape[1] - width + 1]

    @cached_property
    def _count_sums(self) -> Array:
        """Two planes: the sum of the squared counts of each window's matrix, and the sum of their `_log_term`."""
        levels = self._levels
        most = self._shape[0] * self._shape[1]  # pairs in a window
        # The matrix's cells are numbered by the difference of their levels and then by the lower one, so the diagonal
        # comes first. One more cell, the last, takes the positions that hold no pair.
        cells = np.where(self._is_pair, self._differences * levels + self._lower, levels**2).astype(np.uint32)
        # Each count starts at the first row of its own section of the table of increments.
        counts = np.zeros(levels**2 + 1, np.uint32)
        counts[:levels] = most
        counts[-1] = 2 * most
        sums = np.empty((2, *self.pairs.shape), np.int64)
        slide_counts(cells, *self._shape, _increments(most), counts, sums)
        return sums


def _log_term(counts: Array) -> Array:
    """Return n·log(n) for each count n, multiplied by `_UNIT`."""
    return np.asarray(np.rint(counts * np.log(np.maximum(counts, 1)) * _UNIT), np.int64)


@lru_cache(maxsize=16)
def _increments(most: int) -> Array:
    """Return how much one more pair adds to both of the `_count_sums`, for each count that its cell may have.

    The table has three sections of `most` rows. The first is for a cell off the diagonal, whose mirror image grows too.
    The second is for a cell on the diagonal, which grows by two. The third is zero, for positions without a pair.
    """
    counts = np.arange(2 * most + 1)
    terms = np.stack([counts**2, _log_term(counts)], axis=1)
    return np.vstack(
        [2 * np.diff(terms[: most + 1], axis=0), np.diff(terms[::2], axis=0), np.zeros((most, 2), np.int64)]
    )
