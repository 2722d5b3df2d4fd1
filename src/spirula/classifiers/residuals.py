"""LRC's residuals: leaving a group out in closed form, and pooling an image's views."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from spirula.aliases import Array
from spirula.classifiers.base import logarithm
from spirula.classifiers.examples import members_of

_SHARPNESS = 2.0
_RESOLUTION = 1e-7  # of a squared norm: a float32 basis cannot tell smaller residuals apart


def pooling_constants() -> Array:
    """A model stores these, so that it keeps its answers when the values above are changed."""
    return np.array([_SHARPNESS, _RESOLUTION])


def pool_views(
    residuals: Array, norms: Array, counts: Array, constants: Array | None = None, bonus: Array | float = 0
) -> Array:
    """From squared residuals (views, classes) to a soft minimum of each image's log residuals, less `bonus`."""
    sharpness, resolution = pooling_constants() if constants is None else constants
    logs = logarithm(residuals, resolution * norms[:, np.newaxis]) / 2 - bonus
    pooled = np.logaddexp.reduceat(-sharpness * logs, counts.cumsum() - counts) - np.log(counts)[:, np.newaxis]
    return np.asarray(pooled / -sharpness)


def held_out_residuals(
    gram: Array, products: Array, norms: Array, ridge: float, groups: Array, query_groups: Array
) -> Array:
    """Each query's squared residual from one class, without the class's rows of the query's group.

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
    """The places of each group on both sides, stacked by size so that small groups are solved together."""
    asked = np.flatnonzero(np.isin(query_groups, groups))
    queries = {
        query_groups[asked[places[0]]]: asked[places] for places in members_of(query_groups[asked]) if len(places)
    }
    by_size = defaultdict(list)
    for rows in members_of(groups):
        if (found := queries.get(groups[rows[0]])) is not None:
            by_size[len(rows), len(found)].append((rows, found))
    for pairs in by_size.values():
        yield np.array([rows for rows, _ in pairs]), np.array([found for _, found in pairs])
