"""Distances from direct differences, which stay accurate between near-duplicates."""

from typing import Any

import numpy as np

from spirula.aliases import Array
from spirula.kernels.compiler import helper, summing_kernel

METRICS = ("l1", "l2", "canberra", "chi2")
_L1, _L2, _CANBERRA, _CHI2 = range(4)


@helper
def term(metric: int, a: Any, b: Any) -> Any:
    """Return what one pair of values adds to a distance. `metric` is an index into `METRICS`."""
    if metric == _L1:
        return abs(a - b)
    if metric == _L2:
        return (a - b) * (a - b)
    scale = abs(a) + abs(b) if metric == _CANBERRA else a + b
    scale = type(a)(1) if scale == 0 else scale
    return abs(a - b) / scale if metric == _CANBERRA else (a - b) * (a - b) / scale


@helper
def _fill(metric: int, queries: Array, database: Array, out: Array) -> None:
    # A query is compared with every row by the same instructions, so that equal rows get equal distances.
    zero = queries.dtype.type(0)
    length, last = queries.shape[1], len(database) - 1
    piece = 4096  # With this many values at a time, float32 sums stay accurate and four queries stay in the cache.
    for first in range(0, length, piece):
        count = min(piece, length - first)
        for quad in range(len(queries) // 4):
            q = 4 * quad
            a, b = queries[q, first:], queries[q + 1, first:]
            c, d = queries[q + 2, first:], queries[q + 3, first:]
            for r in range(len(database)):
                row = database[r, first:]
                sum_a = sum_b = sum_c = sum_d = zero
                for k in range(count):
                    sum_a += term(metric, a[k], row[k])
                    sum_b += term(metric, b[k], row[k])
                    sum_c += term(metric, c[k], row[k])
                    sum_d += term(metric, d[k], row[k])
                out[q, r] += sum_a
                out[q + 1, r] += sum_b
                out[q + 2, r] += sum_c
                out[q + 3, r] += sum_d
        for q in range(len(queries) & ~3, len(queries)):
            a = queries[q, first:]
            # A single query is limited by memory, which delivers four distant rows at once faster than one by one.
            quarter = -(-len(database) // 4)
            for r in range(quarter):
                s, t, u = min(r + quarter, last), min(r + 2 * quarter, last), min(r + 3 * quarter, last)
                b, c, d, e = database[r, first:], database[s, first:], database[t, first:], database[u, first:]
                sum_a = sum_b = sum_c = sum_d = zero
                for k in range(count):
                    sum_a += term(metric, a[k], b[k])
                    sum_b += term(metric, a[k], c[k])
                    sum_c += term(metric, a[k], d[k])
                    sum_d += term(metric, a[k], e[k])
                for number, total in enumerate((sum_a, sum_b, sum_c, sum_d)):
                    if r + number * quarter <= last:
                        out[q, r + number * quarter] += total


# Each metric has its own kernel, so that the choice is a constant and only the metric in use is compiled.
@summing_kernel
def _l1(queries: Array, database: Array, out: Array) -> None:
    _fill(_L1, queries, database, out)


@summing_kernel
def _l2(queries: Array, database: Array, out: Array) -> None:
    _fill(_L2, queries, database, out)


@summing_kernel
def _canberra(queries: Array, database: Array, out: Array) -> None:
    _fill(_CANBERRA, queries, database, out)


@summing_kernel
def _chi2(queries: Array, database: Array, out: Array) -> None:
    _fill(_CHI2, queries, database, out)


def distance_block(queries: Array, database: Array, metric: str) -> Array:
    """Return the float64 distances between the rows of two matrices of one float type."""
    out = np.zeros((len(queries), len(database)))
    (_l1, _l2, _canberra, _chi2)[METRICS.index(metric)](queries, database, out)
    return np.sqrt(out, out=out) if metric == "l2" else out
