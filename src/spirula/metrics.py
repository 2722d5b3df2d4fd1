"""Exact distances and nearest neighbours between the rows of two matrices.

- ``l1``: Σ |a − b|
- ``l2``: √Σ (a − b)²
- ``canberra``: Σ |a − b| / (|a| + |b|), with 0/0 = 0
- ``chi2``: Σ (a − b)² / (a + b), with 0/0 = 0, for values that are not negative

A metric may also be a function of two vectors.
"""

import itertools
import math
from collections.abc import Callable, Iterable, Iterator
from functools import cache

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

# The database is read in blocks, each of which stays in the processor's cache while the queries pass over it.
_BLOCK_VALUES = 1 << 16
_BLOCK_ROWS = (16, 2048)  # the least and the most
_UNCACHED_ROWS = 1 << 15  # in a block that is read only once, and so need not fit in the cache
_QUERY_BATCH = 256
_LARGE_QUERY_BATCH = 1024  # on a GPU, or with screening
# An L2 search uses `screening` from this many queries, and this many database rows for each neighbour asked for.
_SCREENED_QUERIES = 10
_SCREENED_ROWS_PER_HIT = 30
_SHARED_WORK = 1 << 26  # queries × database values; less work than this is done before a thread has started
_SAFE_FLOAT32 = (1e-12, 1e15)  # outside this range, squares underflow or overflow in float32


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
    """Find each query's nearest rows of a database, exactly.

    The memory that the search uses does not grow with the database.

    Parameters
    ----------
    queries : array of shape (queries, features) or (features,)
        The vectors to find neighbours of.
    database : array of shape (rows, features)
        The vectors to search.
    k : int
        The number of neighbours. If the database has fewer rows, all are returned.
    metric : {"l2", "l1", "canberra", "chi2"} or function
        ``l2`` is not squared, and ``chi2`` needs values that are not negative. A function takes two vectors.
    jobs : int, optional
        The number of threads. By default there is one for each processor.
    device : {"cpu", "cuda"}
        Where the distances are computed.

    Returns
    -------
    distances : float64 array of shape (queries, k)
        Nearest first. Equal distances are ordered by row.
    rows : int64 array of shape (queries, k)
        The neighbours' row numbers in `database`.

    Examples
    --------
    >>> distances, rows = nearest([[0.0, 0.0]], [[3.0, 4.0], [1.0, 0.0], [9.0, 9.0]], k=2)
    >>> distances.tolist(), rows.tolist()
    ([[1.0, 5.0]], [[1, 0]])
    """
    metric = check_metric(metric)
    threads = thread_count(jobs)
    on_gpu = check_device(device) == "cuda"
    if on_gpu:
        from spirula.gpu import distances as gpu

        asked, stored = _check_shapes(*gpu.matrices(queries, database))
    else:
        asked, stored = _matrices(queries, database)
    k = min(check_count(k), len(stored))
    _check_values(asked, metric, "queries")
    # Usually each thread takes some of the queries. With few queries and a large database, each takes a part of the
    # database instead, and the parts' results are merged at the end.
    is_large = (
        len(asked) * math.prod(stored.shape) >= _SHARED_WORK and len(stored) > threads * _SCREENED_ROWS_PER_HIT * k
    )
    parts = threads if is_large and len(asked) <= _LARGE_QUERY_BATCH and not on_gpu else 1
    edges = np.arange(parts + 1) * len(stored) // parts
    screened = metric == "l2" and len(asked) >= _SCREENED_QUERIES and len(stored) > _SCREENED_ROWS_PER_HIT * k
    step = _LARGE_QUERY_BATCH if on_gpu or screened else _QUERY_BATCH
    if parts == 1 and not on_gpu:
        # Give every thread a batch, in whole SIMD vectors of queries.
        step = min(step, LANES * max(math.ceil(len(asked) / (LANES * threads)), 1))
    distances = np.empty((parts, len(asked), k))
    rows = np.empty((parts, len(asked), k), np.int64)

    def search(task: tuple[int, int]) -> None:
        first, part = task
        batch = asked[first : first + step]
        heaps = distances[part, first : first + step], rows[part, first : first + step]
        some = stored[edges[part] : edges[part + 1]] if parts > 1 else stored
        dtype = _working_type(batch, stored)
        if on_gpu:
            _keep_all(gpu.distances_by_block(batch, some, metric, dtype, _check_values), *heaps)
        elif not (screened and keep_screened(batch, some, dtype, *heaps)):
            _keep_all(_distances_by_block(batch, some, metric), *heaps)
        sort_nearest(k, *heaps)

    tasks = list(itertools.product(range(0, len(asked), step), range(parts)))
    with limiting_libraries(1 if screened and not IN_INTEGERS else None):  # or BLAS would compete with our threads
        list(in_order(search, tasks, 1 if on_gpu else threads))
    if parts == 1:
        return distances[0], rows[0]
    found = np.concatenate(distances, axis=1)
    numbers = np.concatenate(rows + edges[:-1, None, None], axis=1)
    order = found.argsort(axis=1, kind="stable")[:, :k]
    return np.take_along_axis(found, order, 1), np.take_along_axis(numbers, order, 1)


def pairwise(queries: ArrayLike, database: ArrayLike, metric: Metric) -> Array:
    """Return the distance from every query to every row of the database, with the shape (queries, rows)."""
    asked, stored = _matrices(queries, database)
    metric = check_metric(metric)
    _check_values(asked, metric, "queries")
    return np.hstack(list(_distances_by_block(asked, stored, metric)))


def _keep_all(blocks: Iterable[Array], distances: Array, rows: Array) -> None:
    """Offer every distance in consecutive blocks of the database to the heaps `distances` and `rows`."""
    seen = 0
    for found in blocks:
        keep_nearest(found, seen, distances, rows)
        seen += found.shape[1]


def _working_type(queries: Array, database: Array) -> type[np.floating]:
    """Return float32 if both matrices fit it and the queries' squares are safe in it, and otherwise float64."""
    single = np.can_cast(queries.dtype, np.float32) and np.can_cast(database.dtype, np.float32)
    peak = max(-float(queries.min(initial=0)), float(queries.max(initial=0)))
    return np.float32 if single and _SAFE_FLOAT32[0] < peak < _SAFE_FLOAT32[1] else np.float64


def _distances_by_block(queries: Array, database: Array, metric: Metric) -> Iterator[Array]:
    """Yield the distances from all the queries to one block of the database's rows after another."""
    step = int(np.clip(_BLOCK_VALUES // database.shape[1], *_BLOCK_ROWS))
    usual = _working_type(queries, database)
    if len(queries) in (1, 4) and database.dtype == usual and database.flags.c_contiguous and metric != "chi2":
        step = _UNCACHED_ROWS  # each row is read once, and none is copied
    converted: Callable[..., Array] = cache(lambda dtype: np.ascontiguousarray(queries, dtype))

    def measure(block: Array, dtype: type[np.floating]) -> Array:
        if callable(metric):
            return np.array([[metric(query, row) for row in block] for query in queries], np.float64, ndmin=2)
        return distance_block(converted(dtype), np.ascontiguousarray(block, dtype), metric)

    for block in (database[first : first + step] for first in range(0, len(database), step)):
        found = measure(block, usual)
        # NaN and infinity show in the distances, which saves most searches a second pass over the database.
        suspect = not np.isfinite(found).all()
        if suspect or (metric == "chi2" and block.min() < 0):
            _check_values(block, metric, "database")
        if suspect:  # the values are finite, so float32 may have overflowed
            found = measure(block, np.float64)
            if not np.isfinite(found).all():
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
