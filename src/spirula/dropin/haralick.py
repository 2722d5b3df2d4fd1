"""mahotas's `haralick`, on the compiled kernels."""

import math
from numbers import Integral

import numpy as np
from numpy.typing import ArrayLike

from spirula.aliases import Array
from spirula.descriptors.cooccurrence import Matrices, count_matrices, variance_of
from spirula.dropin.glcm import grey_levels
from spirula.errors import ImageError, OptionError

# The directions for two axes and for three, in the order of mahotas's rows.
_DIRECTIONS = {
    2: [(0, 1), (1, 1), (1, 0), (1, -1)],
    3: [
        *((1, 0, 0), (1, 1, 0), (0, 1, 0), (1, -1, 0), (0, 0, 1), (1, 0, 1), (0, 1, 1)),
        *((1, 1, 1), (1, -1, 1), (1, 0, -1), (0, 1, -1), (1, 1, -1), (1, -1, -1)),
    ],
}


def haralick(
    f: ArrayLike,
    ignore_zeros: bool = False,
    preserve_haralick_bug: bool = False,
    compute_14th_feature: bool = False,
    return_mean: bool = False,
    return_mean_ptp: bool = False,
    use_x_minus_y_variance: bool = False,
    distance: int = 1,
) -> Array:
    """Haralick's texture features in each direction, as ``mahotas.features.haralick`` gives them.

    Parameters
    ----------
    f : array of two or three axes
        Integers from 0 up. Three axes are a volume, and not colour. The hidden pixels of a masked array are left out.
    ignore_zeros : bool
        Whether pixels of level 0 are background.
    preserve_haralick_bug : bool
        Whether the sum variance is taken about the sum entropy, as the paper misprints it.
    compute_14th_feature : bool
        Whether to add the maximal correlation coefficient, which is slow.
    return_mean, return_mean_ptp : bool
        Whether to give the mean over the directions; or that mean, followed by the range.
    use_x_minus_y_variance : bool
        Whether the difference variance is that of the differences, and not that of their frequencies.
    distance : int
        The steps between a pair's pixels.

    Returns
    -------
    Array with a row for each of 4 directions, or of 13 in a volume. Its columns are the angular second moment,
    contrast, correlation, variance, inverse difference moment, sum average, sum variance, sum entropy, entropy,
    difference variance, difference entropy, and the two information measures of correlation. Entropies are in bits.

    Examples
    --------
    >>> haralick([[0, 1, 0], [0, 1, 0]])[:, 1].tolist()
    [1.0, 1.0, 0.0, 1.0]
    """
    if np.ndim(f) not in _DIRECTIONS:
        raise ImageError(f"haralick takes a grey image or a volume, not the shape {np.shape(f)}")
    if return_mean and return_mean_ptp:
        raise OptionError("return_mean_ptp gives the mean too: leave return_mean out")
    if not isinstance(distance, Integral) or distance < 1:
        raise OptionError(f"distance must be a whole number of at least 1, not {distance!r}")
    pixels, covered, highest = grey_levels(f)
    offsets = [[int(distance) * step for step in direction] for direction in _DIRECTIONS[pixels.ndim]]
    stack = count_matrices(pixels, covered, offsets, highest + 1, symmetric=True, normed=False)
    if ignore_zeros:
        stack[0] = stack[:, 0] = 0
    matrices = Matrices(stack)
    if not matrices.seconds.any(axis=0).all():
        raise ImageError("in some direction the input is empty, with no pair of pixels: use a larger region")
    columns = _features(matrices, preserve_haralick_bug, use_x_minus_y_variance)
    if compute_14th_feature:
        columns.append(np.array([_maximal_correlation(matrix) for matrix in np.moveaxis(stack, 2, 0)]))
    features = np.column_stack(columns)
    if return_mean_ptp:
        return np.concatenate([features.mean(axis=0), np.ptp(features, axis=0)])
    return np.asarray(features.mean(axis=0)) if return_mean else features


def _features(matrices: Matrices, as_misprinted: bool, of_differences: bool) -> list[Array]:
    """Return the 13 features. The matrices are symmetric, so both levels of a pair have the same distribution."""
    levels, sums, differences = matrices.seconds, matrices.sums, matrices.differences
    variance = variance_of(levels)
    sum_entropy = _entropy_in_bits(sums)
    values = np.arange(len(sums))
    sum_variance = variance_of(sums)
    if as_misprinted:
        sum_variance += (values @ sums - sum_entropy) ** 2
    # The contrast is the variance of the difference, which is 2 × (variance − covariance).
    correlation = 1 - matrices.contrast / np.where(variance > 0, 2 * variance, np.inf)
    entropy = matrices.entropy / math.log(2)
    level_entropy = _entropy_in_bits(levels)
    information = np.maximum(2 * level_entropy - entropy, 0)
    return [
        *(matrices.asm, matrices.contrast, correlation, variance, matrices.homogeneity),
        *(values @ sums, sum_variance, sum_entropy, entropy),
        variance_of(differences) if of_differences else differences.var(axis=0),
        _entropy_in_bits(differences),
        -information / np.where(level_entropy > 0, level_entropy, 1),
        np.sqrt(1 - np.exp(-2 * information)),
    ]


def _entropy_in_bits(distributions: Array) -> Array:
    return np.asarray(-(distributions * np.log2(np.where(distributions == 0, 1, distributions))).sum(axis=0))


def _maximal_correlation(matrix: Array) -> float:
    """Return the 14th feature as mahotas defines it, from the correlations between the rows that are not empty."""
    occurs = matrix.any(axis=0)
    if np.count_nonzero(occurs) < 3:
        return 0.0
    with np.errstate(invalid="ignore"):
        correlations = np.corrcoef(matrix[np.ix_(occurs, occurs)])
    return float(np.sqrt(np.linalg.eigvalsh(correlations)[-2])) if np.isfinite(correlations).all() else math.nan
