"""Exact distances and nearest neighbours between the rows of two matrices.

- ``l1``: Σ |a − b|
- ``l2``: √Σ (a − b)²
- ``canberra``: Σ |a − b| / (|a| + |b|), with 0/0 = 0
- ``chi2``: Σ (a − b)² / (a + b), with 0/0 = 0, for values that are not negative

A metric may also be a function of two vectors.
"""

import itertools
import math
from collections.abc import Iterable, Iterator
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from spirula.aliases import Array, Metric
from spirula.errors import OptionError, SpirulaError, unknown_choice
from spirula.gpu import check_device
from spirula.kernels.distances import METRICS, distance_block
from spirula.kernels.ranking import keep_nearest, sort_nearest
from spirula.kernels.simd import LANES
from spirula.screening import IN_INTEGERS, keep_screened
from spirula.threads import in_order, limiting_libraries, thread_count

_BLOCK_VALUES = 1 << 16  # of the database at a time: a block stays in the cache while the queries pass over it
_BLOCK_ROWS = (16, 2048)
_UNCACHED_ROWS = 1 << 15
_QUERY_BATCH = 256
_LARGE_QUERY_BATCH = 1024
_SCREENED_QUERIES, _SCREENED_ROWS_A_HIT = 10, 30
_SHARED_WORK = 1 << 26  # queries × values; less is done before a thread has started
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
    queries: ArrayLike,
    database: ArrayLike,
    k: int = 20,
    metric: Metric = "l2",
    jobs: int | None = None,
    device: str = "cpu",
) -> tuple[Array, Array]:
    """The distances and row numbers of each query's `k` nearest rows of `database`, nearest first.

    Both have the shape (queries, k), or fewer columns if the database has fewer rows. Equal distances are ordered
    by row. The search is exact, and its memory does not grow with the database.

    >>> distances, rows = nearest([[0.0, 0.0]], [[3.0, 4.0], [1.0, 0.0], [9.0, 9.0]], k=2)
    >>> distances.tolist(), rows.tolist()
    ([[1.0, 5.0]], [[1, 0]])
    """
    metric, threads, on_card = check_metric(metric), thread_count(jobs), check_device(device) == "cuda"
    if on_card:
        from spirula.gpu import distances as card

        asked, stored = _check_shapes(*card.matrices(queries, database))
    else:
        asked, stored = _matrices(queries, database)
    k = min(check_count(k), len(stored))
    _check_values(asked, metric, "queries")
    # Threads share out the queries or, if those are few, a large database, so that each reads only its part.
    is_large = len(asked) * math.prod(stored.shape) >= _SHARED_WORK and len(stored) > threads * _SCREENED_ROWS_A_HIT * k
    parts = threads if is_large and len(asked) <= _LARGE_QUERY_BATCH and not on_card else 1
    edges = np.arange(parts + 1) * len(stored) // parts
    screened = metric == "l2" and len(asked) >= _SCREENED_QUERIES and len(stored) > _SCREENED_ROWS_A_HIT * k
    step = _LARGE_QUERY_BATCH if on_card or screened else _QUERY_BATCH
    if parts == 1 and not on_card:
        step = min(step, LANES * max(-(-len(asked) // (LANES * threads)), 1))
    distances, rows = np.empty((parts, len(asked), k)), np.empty((parts, len(asked), k), np.int64)

    def search(task: tuple[int, int]) -> None:
        first, part = task
        batch, heaps = asked[first : first + step], [each[part, first : first + step] for each in (distances, rows)]
        some, real = stored[edges[part] : edges[part + 1]] if parts > 1 else stored, _working_type(batch, stored)
        if on_card:
            _keep_all(card.distances_by_block(batch, some, metric, real, _check_values), *heaps)
        elif not (screened and keep_screened(batch, some, real, *heaps)):
            _keep_all(_distances_by_block(batch, some, metric), *heaps)
        sort_nearest(k, *heaps)

    tasks = list(itertools.product(range(0, len(asked), step), range(parts)))
    with limiting_libraries(1 if screened and not IN_INTEGERS else None):  # or BLAS would compete with our threads
        list(in_order(search, tasks, 1 if on_card else threads))
    if parts == 1:
        return distances[0], rows[0]
    found, numbers = np.concatenate(distances, axis=1), np.concatenate(rows + edges[:-1, None, None], axis=1)
    order = found.argsort(axis=1, kind="stable")[:, :k]
    return np.take_along_axis(found, order, 1), np.take_along_axis(numbers, order, 1)


def pairwise(queries: ArrayLike, database: ArrayLike, metric: Metric) -> Array:
    """Every distance, with shape (queries, database rows)."""
    asked, stored = _matrices(queries, database)
    _check_values(asked, metric := check_metric(metric), "queries")
    return np.hstack(list(_distances_by_block(asked, stored, metric)))


def _keep_all(blocks: Iterable[Array], distances: Array, rows: Array) -> None:
    seen = 0
    for found in blocks:
        keep_nearest(found, seen, distances, rows)
        seen += found.shape[1]


def _working_type(queries: Array, database: Array) -> Any:
    single = np.can_cast(queries.dtype, np.float32) and np.can_cast(database.dtype, np.float32)
    peak = max(-float(queries.min(initial=0)), float(queries.max(initial=0)))
    return np.float32 if single and _SAFE_FLOAT32[0] < peak < _SAFE_FLOAT32[1] else np.float64


def _distances_by_block(queries: Array, database: Array, metric: Metric) -> Iterator[Array]:
    step, usual = int(np.clip(_BLOCK_VALUES // database.shape[1], *_BLOCK_ROWS)), _working_type(queries, database)
    if len(queries) in (1, 4) and database.dtype == usual and database.flags.c_contiguous and metric != "chi2":
        step = _UNCACHED_ROWS  # each row is read once, and none is copied
    converted = cache(lambda real: np.ascontiguousarray(queries, real))

    def measure(block: Array, real: Any) -> Array:
        if callable(metric):
            return np.array([[metric(query, row) for row in block] for query in queries], np.float64, ndmin=2)
        return distance_block(converted(real), np.ascontiguousarray(block, real), metric)

    for block in (database[first : first + step] for first in range(0, len(database), step)):
        found = measure(block, usual)
        # NaN and infinity show in the distances, which saves most searches a second pass over the database.
        suspect = not np.isfinite(found).all()
        if suspect or (metric == "chi2" and block.min() < 0):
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
    return _check_shapes(np.atleast_2d(queries), np.asarray(database))


def _check_shapes(asked: Array, stored: Array) -> tuple[Array, Array]:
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
