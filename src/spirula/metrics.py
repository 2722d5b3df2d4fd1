"""Exact distances and nearest neighbours between the rows of two matrices.

- ``l1``: Σ |a − b|
- ``l2``: √Σ (a − b)²
- ``canberra``: Σ |a − b| / (|a| + |b|), with 0/0 = 0
- ``chi2``: Σ (a − b)² / (a + b), with 0/0 = 0, for values that are not negative

A metric may also be a function of two vectors.
"""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from spirula.aliases import Array, Metric
from spirula.errors import OptionError, SpirulaError, unknown_choice
from spirula.kernels.distances import METRICS, distance_block
from spirula.kernels.ranking import keep_nearest, sort_nearest
from spirula.threads import in_order, thread_count

_BLOCK_VALUES = 1 << 16  # of the database at a time: a block stays in the cache while the queries pass over it
_BLOCK_ROWS = (16, 2048)
_QUERY_BATCH = 256
_SAFE_FLOAT32 = (1e-12, 1e15)  # beyond these, squares underflow or overflow


def check_metric(metric: Metric) -> Metric:
    if callable(metric):
        return metric
    if str(metric).lower() not in METRICS:
        raise unknown_choice("metric", metric, METRICS)
    return metric.lower()


def metric_name(metric: Metric) -> str:
    return metric if isinstance(metric, str) else getattr(metric, "__name__", type(metric).__name__)


def check_count(count: int, name: str = "k") -> int:
    if not isinstance(count, int | np.integer) or count < 1:
        raise OptionError(f"{name} must be a whole number of at least 1, not {count!r}")
    return int(count)


def nearest(
    queries: ArrayLike, database: ArrayLike, k: int = 20, metric: Metric = "l2", jobs: int | None = None
) -> tuple[Array, Array]:
    """The distances and row numbers of each query's `k` nearest rows of `database`, nearest first.

    Both have the shape (queries, k), or fewer columns if the database has fewer rows. Equal distances are ordered
    by row. The search is exact, and its memory does not grow with the database.

    >>> distances, rows = nearest([[0.0, 0.0]], [[3.0, 4.0], [1.0, 0.0], [9.0, 9.0]], k=2)
    >>> distances.tolist(), rows.tolist()
    ([[1.0, 5.0]], [[1, 0]])
    """
    asked, stored = _matrices(queries, database)
    k, metric, threads = min(check_count(k), len(stored)), check_metric(metric), thread_count(jobs)
    step = min(_QUERY_BATCH, 4 * max(4, -(-len(asked) // (4 * threads))))
    distances, rows = np.empty((len(asked), k)), np.empty((len(asked), k), np.int64)

    def search(first: int) -> None:
        batch = slice(first, first + step)
        distances[batch], rows[batch] = nearest_in_blocks(asked[batch], _blocks(stored), k, metric)

    for _ in in_order(search, range(0, len(asked), step), threads):
        pass
    return distances, rows


def nearest_in_blocks(queries: Array, blocks: Iterable[Array], k: int, metric: Metric) -> tuple[Array, Array]:
    """`nearest` over a database that arrives in consecutive blocks of rows."""
    distances, rows = np.empty((len(queries), k)), np.empty((len(queries), k), np.int64)
    seen = 0
    for found in _distances_by_block(queries, blocks, metric):
        keep_nearest(found, seen, distances, rows)
        seen += found.shape[1]
    sort_nearest(min(k, seen), distances, rows)
    return distances[:, :seen], rows[:, :seen]


def pairwise(queries: ArrayLike, database: ArrayLike, metric: Metric) -> Array:
    """Every distance, with shape (queries, database rows)."""
    asked, stored = _matrices(queries, database)
    return np.hstack(list(_distances_by_block(asked, _blocks(stored), check_metric(metric))))


def _blocks(database: Array) -> Iterator[Array]:
    step = int(np.clip(_BLOCK_VALUES // database.shape[1], *_BLOCK_ROWS))
    return (database[first : first + step] for first in range(0, len(database), step))


def _distances_by_block(queries: Array, blocks: Iterable[Array], metric: Metric) -> Iterator[Array]:
    _check_values(queries, metric, "queries")
    peak = np.abs(queries).max(initial=0)
    single = np.can_cast(queries.dtype, np.float32) and _SAFE_FLOAT32[0] < peak < _SAFE_FLOAT32[1]
    converted: dict[Any, Array] = {}

    def measure(block: Array, real: Any) -> Array:
        if real not in converted:
            converted[real] = np.ascontiguousarray(queries, real)
        if callable(metric):
            return np.array([[metric(query, row) for row in block] for query in queries], np.float64, ndmin=2)
        return distance_block(converted[real], np.ascontiguousarray(block, real), metric)

    for block in blocks:
        found = measure(block, np.float32 if single and np.can_cast(block.dtype, np.float32) else np.float64)
        # NaN and infinity show in the distances, which saves most searches a second pass over the database.
        suspect = not np.isfinite(found).all()
        if suspect or metric == "chi2":
            _check_values(block, metric, "database")
        if suspect and not np.isfinite(found := measure(block, np.float64)).all():
            raise SpirulaError("some distances are not finite: scale the vectors down, or check the metric")
        yield found


def _check_values(matrix: Array, metric: Metric, role: str) -> None:
    lowest, highest = matrix.min(initial=0), matrix.max(initial=0)
    if not (np.isfinite(lowest) and np.isfinite(highest)):
        raise SpirulaError(f"NaN or infinity in the {role}: remove or replace those values")
    if metric == "chi2" and lowest < 0:
        raise SpirulaError(f"chi2 is undefined for the negative values in the {role}: use l1, l2 or canberra")


def _matrices(queries: ArrayLike, database: ArrayLike) -> tuple[Array, Array]:
    asked, stored = np.atleast_2d(queries), np.asarray(database)
    if asked.dtype.kind not in "buif" or stored.dtype.kind not in "buif":
        raise SpirulaError(f"vectors must hold real numbers, not {asked.dtype} and {stored.dtype}")
    if asked.ndim != 2 or stored.ndim != 2 or asked.shape[1] != stored.shape[1]:
        raise SpirulaError(
            f"queries of shape {asked.shape} do not fit a database of shape {stored.shape}: "
            "give two matrices with the same number of columns"
        )
    if stored.size == 0:
        raise SpirulaError("the database is empty: give it at least one row and one column")
    return asked, stored
