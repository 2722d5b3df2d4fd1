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

# With this few levels, successive pairs often fall in the same entry, and each increment must wait for the last. The
# kernel then counts into four copies of the matrix in turn, which still fit in the processor's cache.
_FEW_LEVELS = 64
_FLAT = 1e-30  # a variance below this is only rounding error


def offset_at(distance: float, angle: float) -> tuple[int, int]:
    """Return the (row, column) offset from a pixel to its partner. Halves round away from 0, as in scikit-image.

    >>> offset_at(2, ANGLES[3])
    (1, -1)
    """
    down, across = distance * math.sin(angle), distance * math.cos(angle)
    return int(down + math.copysign(0.5, down)), int(across + math.copysign(0.5, across))


def check_property(name: object) -> str:
    """Return the name of a property as scikit-image spells it, whatever its case, or raise `OptionError`."""
    for known in PROPERTIES:
        if known.lower() == str(name).lower():
            return known
    raise unknown_choice("property", name, PROPERTIES)


def count_matrices(
    image: Array, mask: Array | None, offsets: Sequence[Sequence[int]], levels: int, symmetric: bool, normed: bool
) -> Array:
    """Count a co-occurrence matrix for each offset, and return them with the shape (levels, levels, offsets).

    The matrices hold uint32 counts or, if `normed`, probabilities. The image has two or three axes, and integers from 0
    to `levels` − 1. A pair counts only if `mask` covers both of its pixels.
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
    """Return the correlation coefficient. It is 1 where either variance is 0, as in scikit-image and mahotas."""
    varies = ~((variance < _FLAT) | (other_variance < _FLAT))
    return np.divide(covariance, np.sqrt(variance * other_variance), out=np.ones_like(covariance), where=varies)


class Matrices:
    """Computes the properties of a C-ordered stack of co-occurrence matrices, of shape (levels, levels, matrices).

    The matrices may hold counts or probabilities. Each property is an array with one value for each matrix. `firsts`,
    `seconds`, `sums` and `differences` are distributions, with a row for each value and a column for each matrix. Most
    properties are computed from those, which is much quicker than going through every matrix again.
    """

    def __init__(self, stack: Array) -> None:
        self.stack = stack
        self.levels = np.arange(len(stack), dtype=np.float64)
        self._rows = stack.reshape(len(stack), -1)

    def __getitem__(self, name: str) -> Array:
        """Return the property that has this name in `PROPERTIES`."""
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
        squares = np.zeros(self._rows.shape[1])
        kernels.add_squares(self._rows, squares)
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
        """The entropy in nats, as scikit-image gives it."""
        table = _entropy_terms() if self.stack.dtype.kind == "u" else np.empty(0)
        terms = np.zeros(self._rows.shape[1])
        kernels.add_entropy_terms(self._rows, table, terms)
        return np.asarray(np.log(self._totals) - self._by_matrix(terms).sum(axis=0) / self._totals).clip(0)

    @cached_property
    def firsts(self) -> Array:
        """The distribution of a pair's first level."""
        return _probabilities(np.ones(len(self.stack)) @ self.stack)

    @cached_property
    def seconds(self) -> Array:
        """The distribution of a pair's second level."""
        return _probabilities(self._columns)

    @cached_property
    def sums(self) -> Array:
        """The distribution of the sum of a pair's levels."""
        return _probabilities(self._add_rows(starts=np.arange(len(self.stack))))

    @cached_property
    def differences(self) -> Array:
        """The distribution of the absolute difference between a pair's levels."""
        middle = len(self.stack) - 1
        signed = self._add_rows(starts=np.arange(middle, -1, -1))
        signed[middle + 1 :] += signed[:middle][::-1]
        return _probabilities(signed[middle:])

    @cached_property
    def _columns(self) -> Array:
        return self._add_rows()

    @cached_property
    def _totals(self) -> Array:
        return _totals(self._columns)

    def _add_rows(self, weights: Array | None = None, starts: Array | None = None) -> Array:
        """Sum the rows of each matrix. Row i is first multiplied by `weights[i]` and shifted right by `starts[i]`."""
        levels, _, count = self.stack.shape
        sums = np.zeros((levels if starts is None else 2 * levels - 1) * count)
        offsets = np.zeros(levels, np.int64) if starts is None else starts * count
        kernels.add_rows(self._rows, np.ones(levels) if weights is None else weights, offsets, sums)
        return self._by_matrix(sums)

    def _by_matrix(self, values: Array) -> Array:
        return values.reshape(-1, self.stack.shape[2])


def variance_of(distributions: Array) -> Array:
    """Return the variance of each column, which holds the probabilities of the values 0, 1, 2…"""
    values = np.arange(len(distributions), dtype=np.float64)
    return np.asarray(((values[:, np.newaxis] - values @ distributions) ** 2 * distributions).sum(axis=0))


def _totals(counts: Array) -> Array:
    """Sum each column. An empty one gives 1, so that dividing by the total leaves zeros and not NaN."""
    totals = np.ones(len(counts)) @ counts
    return np.where(totals == 0, 1, totals)


def _probabilities(counts: Array) -> Array:
    return counts / _totals(counts)


@cache
def _entropy_terms() -> Array:
    """Return a table of n·log(n) for small counts, which saves a logarithm for each entry of a matrix."""
    counts = np.arange(4096)
    return counts * np.log(np.maximum(counts, 1))
