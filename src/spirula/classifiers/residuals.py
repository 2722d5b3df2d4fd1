"""LRC's residuals: leave-one-group-out in closed form, and pooling over an image's views."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from spirula.aliases import Array
from spirula.classifiers.base import logarithm
from spirula.classifiers.examples import members_of

_SHARPNESS = 2.0  # of the soft minimum; the higher it is, the more an image's best view counts
_RESOLUTION = 1e-7  # the least residual, as a share of the squared norm: a float32 basis cannot resolve less


def pooling_constants() -> Array:
    """Return the constants of `pool_views`. A model stores them, so that it keeps its answers if they are changed."""
    return np.array([_SHARPNESS, _RESOLUTION])


def pool_views(
    residuals: Array, norms: Array, counts: Array, constants: Array | None = None, bonus: Array | float = 0
) -> Array:
    """Return each image's log distance from each class, as a soft minimum over the image's views.

    `residuals` are squared, and have the shape (views, classes). `norms` are the views' squared norms, and `counts` is
    the number of views of each image. `bonus` is subtracted from the log residuals before they are pooled.
    """
    sharpness, resolution = pooling_constants() if constants is None else constants
    logs = logarithm(residuals, resolution * norms[:, np.newaxis]) / 2 - bonus
    pooled = np.logaddexp.reduceat(-sharpness * logs, counts.cumsum() - counts) - np.log(counts)[:, np.newaxis]
    return np.asarray(pooled / -sharpness)


def held_out_residuals(
    gram: Array, products: Array, norms: Array, ridge: float, groups: Array, query_groups: Array
) -> Array:
    """Return each query's squared residual from one class, as if the class lacked its rows of the query's group.

    `gram` holds the inner products of the class's rows, and `products` those of the queries with them. With
    A = (gram + λI)⁻¹, forcing the coefficients β_S of a group S to 0 raises the residual by β_Sᵀ (A_SS)⁻¹ β_S.
    """
    inverse = np.linalg.inv(gram + max(ridge, 1e-11 * np.trace(gram), 1e-30) * np.eye(len(gram)))
    coefficients = products @ inverse
    residuals = norms - np.vecdot(coefficients, products)
    if (groups == groups[0]).all():
        return np.where(query_groups == groups[0], np.inf, residuals)
    for rows, queries in shared_groups(groups, query_groups):
        dropped = coefficients[queries[:, np.newaxis, :], rows[:, :, np.newaxis]]
        block = inverse[rows[:, :, np.newaxis], rows[:, np.newaxis, :]]
        residuals[queries] += (dropped * np.linalg.solve(block, dropped)).sum(axis=1)
    return np.asarray(residuals)


def shared_groups(groups: Array, query_groups: Array) -> Iterator[tuple[Array, Array]]:
    """Yield the indices of the rows and of the queries of the groups that have both.

    Each array has a row for each group. Groups of the same size come together, so that one call can solve them all.
    """
    asked = np.flatnonzero(np.isin(query_groups, groups))
    queries = {
        query_groups[asked[indices[0]]]: asked[indices] for indices in members_of(query_groups[asked]) if len(indices)
    }
    by_size = defaultdict(list)
    for rows in members_of(groups):
        if (found := queries.get(groups[rows[0]])) is not None:
            by_size[len(rows), len(found)].append((rows, found))
    for pairs in by_size.values():
        yield np.array([rows for rows, _ in pairs]), np.array([found for _, found in pairs])
