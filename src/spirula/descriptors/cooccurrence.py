"""Grey-level co-occurrence matrices (GLCM), and the properties that scikit-image takes of them.

Haralick, Shanmugam and Dinstein, IEEE Transactions on Systems, Man, and Cybernetics 3(6), 1973.
"""

import math
from collections.abc import Sequence
from functools import cache, cached_property

import numpy as np

from spirula.aliases import Array
from spirula.errors import unknown_choice
from spirula.kernels import cooccurrence as kernels
from spirula.memory import keep_freed_blocks, require_bytes

ANGLES = (0.0, math.pi / 4, math.pi / 2, 3 * math.pi / 4)
PROPERTIES = (
    *("contrast", "dissimilarity", "homogeneity", "ASM", "energy", "correlation"),
    *("mean", "variance", "std", "entropy"),
)

_FEW_LEVELS = 64  # with so few, neighbours often share a cell, and several tallies fit in the cache
_FLAT = 1e-30  # a variance below this is rounding


def offset_at(distance: float, angle: float) -> tuple[int, int]:
    """The rows down and the columns across to a pixel's partner. Halves round away from 0, as in scikit-image.

    >>> offset_at(2, ANGLES[3])
    (1, -1)
    """
    down, across = distance * math.sin(angle), distance * math.cos(angle)
    return int(down + math.copysign(0.5, down)), int(across + math.copysign(0.5, across))


def check_property(name: object) -> str:
    """The property as scikit-image spells it."""
    for known in PROPERTIES:
        if known.lower() == str(name).lower():
            return known
    raise unknown_choice("property", name, PROPERTIES)


def count_matrices(
    image: Array, mask: Array | None, offsets: Sequence[Sequence[int]], levels: int, symmetric: bool, normed: bool
) -> Array:
    """A matrix for each offset, with the shape (levels, levels, offsets): uint32 counts or, if `normed`, shares.

    The image has two or three axes, and integers from 0 to `levels` − 1. A pair counts if `mask` covers both pixels.
    """
    keep_freed_blocks()
    purpose, remedy = f"the matrices of {levels:,} levels", "reduce the image to fewer levels, such as 256"
    require_bytes(12 * levels**2 * len(offsets), purpose, remedy)
    volume = np.ascontiguousarray(image, np.min_scalar_type(levels - 1)).reshape(-1, *image.shape[-2:])
    covered = None if mask is None else np.ascontiguousarray(mask).reshape(volume.shape)
    tallies = np.zeros((len(offsets), 4 if levels <= _FEW_LEVELS else 1, levels, levels), np.uint32)
    for offset, matrix in zip(offsets, tallies, strict=True):
        if all(abs(step) < side for step, side in zip(offset, image.shape, strict=True)):
            kernels.count_pairs(volume, covered, np.array([0, *offset][-3:], np.int64), symmetric, matrix)
    counts = tallies.sum(axis=1, dtype=np.uint32) if levels <= _FEW_LEVELS else tallies[:, 0]
    divisors = np.ones(len(offsets))
    if normed:
        divisors = np.maximum(counts.sum(axis=(1, 2), dtype=np.uint32) * (2.0 if symmetric else 1.0), 1)
    stack = np.zeros((levels, levels, len(offsets)), np.float64 if normed else np.uint32)
    kernels.stack_matrices(counts, symmetric, divisors, stack)
    return stack


def correlation_of(covariance: Array, variance: Array, other_variance: Array) -> Array:
    """It is 1 where either level never varies, as in scikit-image and mahotas."""
    varies = ~((variance < _FLAT) | (other_variance < _FLAT))
    return np.divide(covariance, np.sqrt(variance * other_variance), out=np.ones_like(covariance), where=varies)


class Matrices:
    """The properties of a C-ordered stack of matrices, of counts or of shares. Each has a value for every matrix.

    The distributions have a row for each level, sum or difference, and a column for each matrix.
    """

    def __init__(self, stack: Array) -> None:
        self.stack = stack
        self.levels = np.arange(len(stack), dtype=np.float64)
        self._rows = stack.reshape(len(stack), -1)

    def __getitem__(self, name: str) -> Array:
        """One of `PROPERTIES`."""
        return np.asarray(getattr(self, name.lower()))

    @property
    def contrast(self) -> Array:
        return self.levels**2 @ self.differences

    @property
    def dissimilarity(self) -> Array:
        return self.levels @ self.differences

    @property
    def homogeneity(self) -> Array:
        return 1 / (1 + self.levels**2) @ self.differences

    @cached_property
    def asm(self) -> Array:
        kernels.add_squares(self._rows, squares := np.zeros(self._rows.shape[1]))
        return np.asarray(self._by_matrix(squares).sum(axis=0) / self._totals**2)

    @property
    def energy(self) -> Array:
        return np.sqrt(self.asm)

    @property
    def correlation(self) -> Array:
        deviations = self.levels[:, np.newaxis] - self.levels @ self.seconds
        by_column = self._add_rows(weights=self.levels) / self._totals - self.mean * self.seconds
        covariance = (deviations * by_column).sum(axis=0)
        return correlation_of(covariance, self.variance, variance_of(self.seconds))

    @cached_property
    def mean(self) -> Array:
        return self.levels @ self.firsts

    @cached_property
    def variance(self) -> Array:
        return variance_of(self.firsts)

    @property
    def std(self) -> Array:
        return np.sqrt(self.variance)

    @cached_property
    def entropy(self) -> Array:
        """In nats."""
        table = _entropy_terms() if self.stack.dtype.kind == "u" else np.empty(0)
        kernels.add_entropy_terms(self._rows, table, terms := np.zeros(self._rows.shape[1]))
        return np.asarray(np.log(self._totals) - self._by_matrix(terms).sum(axis=0) / self._totals).clip(0)

    @cached_property
    def firsts(self) -> Array:
        """The distribution of a pair's first level."""
        return _shares(np.ones(len(self.stack)) @ self.stack)

    @cached_property
    def seconds(self) -> Array:
        return _shares(self._columns)

    @cached_property
    def sums(self) -> Array:
        """The distribution of the sum of a pair's levels."""
        return _shares(self._add_rows(starts=np.arange(len(self.stack))))

    @cached_property
    def differences(self) -> Array:
        """The distribution of their absolute difference."""
        middle = len(self.stack) - 1
        signed = self._add_rows(starts=np.arange(middle, -1, -1))
        signed[middle + 1 :] += signed[:middle][::-1]
        return _shares(signed[middle:])

    @cached_property
    def _columns(self) -> Array:
        return self._add_rows()

    @cached_property
    def _totals(self) -> Array:
        return _totals(self._columns)

    def _add_rows(self, weights: Array | None = None, starts: Array | None = None) -> Array:
        levels, _, count = self.stack.shape
        sums = np.zeros((levels if starts is None else 2 * levels - 1) * count)
        places = np.zeros(levels, np.int64) if starts is None else starts * count
        kernels.add_rows(self._rows, np.ones(levels) if weights is None else weights, places, sums)
        return self._by_matrix(sums)

    def _by_matrix(self, values: Array) -> Array:
        return values.reshape(-1, self.stack.shape[2])


def variance_of(distributions: Array) -> Array:
    """Of the values 0, 1, 2… under each column's shares."""
    values = np.arange(len(distributions), dtype=np.float64)
    return np.asarray(((values[:, np.newaxis] - values @ distributions) ** 2 * distributions).sum(axis=0))


def _totals(counts: Array) -> Array:
    """An empty matrix counts as 1, so that its shares are 0."""
    totals = np.ones(len(counts)) @ counts
    return np.where(totals == 0, 1, totals)


def _shares(counts: Array) -> Array:
    return counts / _totals(counts)


@cache
def _entropy_terms() -> Array:
    counts = np.arange(4096)
    return counts * np.log(np.maximum(counts, 1))
