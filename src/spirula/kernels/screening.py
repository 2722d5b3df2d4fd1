"""Rule most rows out of an L2 search by inner products of 16-bit integers, which take half the time of floats.

Each vector is centred, scaled to a length of `_LENGTH` and rounded. That bounds the error of every product, so a row
that might be among the nearest always passes. Those that pass are measured directly, and the result is exact.
"""

import math

import numpy as np

from spirula.aliases import Array
from spirula.kernels.compiler import helper, kernel, summing_kernel
from spirula.kernels.ranking import offer
from spirula.kernels.simd import LANES, load, multiply_pairs, store

TILE_ROWS = 6  # The sums of this many rows fill the registers of AVX2.

_LENGTH = 32_000  # so every value fits in 16 bits, and every inner product in 32
_PIECE = 4096  # values to a sum, so that float32 stays accurate


def relative_error(length: int, in_floats: bool) -> float:
    """Bound the error of a squared distance computed from products, relative to the sum of the two squared norms."""
    rounding = math.sqrt(length) / 2 / _LENGTH
    sums = 4 * (min(length, _PIECE) + 8) + 2 * length * in_floats
    return 2.02 * rounding + rounding**2 + sums * 2.0**-24


@summing_kernel
def round_rows(rows: Array, centre: Array, error: float, out: Array, out_steps: Array, out_norms: Array) -> bool:
    """Quantise each row minus `centre` to 16-bit integers, and write the size of its step and its squared norm.

    The norm is reduced by its share of the `error`, so that distances estimated from it are lower bounds.

    Returns False if a row is too large for its type, or not finite.
    """
    limits = np.finfo(rows.dtype)
    for i in range(len(rows)):
        row, whole = rows[i], out[i]
        norm = _squared_distance(row, centre)
        if not norm < limits.max / 8:
            return False
        padded = norm + limits.tiny * 2.0**40  # squares below this may have underflowed
        out_steps[i], out_norms[i] = math.sqrt(padded) / _LENGTH, norm - error * padded
        scale = rows.dtype.type(1 / out_steps[i])
        for k in range(len(row)):
            whole[k] = np.int32(np.rint((row[k] - centre[k]) * scale))
    return True


@kernel
def multiply_rows(rows: Array, panels: Array, out: Array) -> None:
    """Write the inner products (rows, queries) of 16-bit values, which both inputs hold in pairs as int32.

    `rows` come in whole tiles. A panel holds a vector's worth of queries, with the shape (pairs, queries).
    """
    pairs, queries, zero = rows.shape[1], out.shape[1], load(panels, 0) * 0
    for panel in range(len(panels)):
        for first in range(0, len(rows), TILE_ROWS):
            tile = rows[first:]
            a = b = c = d = e = f = zero
            for k in range(pairs):
                query_pairs = load(panels, (panel * pairs + k) * LANES)
                a, b = a + multiply_pairs(query_pairs, tile[0, k]), b + multiply_pairs(query_pairs, tile[1, k])
                c, d = c + multiply_pairs(query_pairs, tile[2, k]), d + multiply_pairs(query_pairs, tile[3, k])
                e, f = e + multiply_pairs(query_pairs, tile[4, k]), f + multiply_pairs(query_pairs, tile[5, k])
            for row, sums in enumerate((a, b, c, d, e, f)):
                store(out, (first + row) * queries + panel * LANES, sums)


@summing_kernel
def keep_screened(
    queries: Array,
    query_steps: Array,
    query_norms: Array,
    block: Array,
    steps: Array,
    norms: Array,
    products: Array,
    seen: int,
    out_distances: Array,
    out_rows: Array,
) -> None:
    """`keep_nearest` under L2, for the rows of `block` that their `products` cannot rule out."""
    k, count = out_distances.shape[1], len(queries)
    limits, passes = np.empty(count), np.zeros(-(-count // 8) * 8, np.uint8)
    words = passes.view(np.uint64)
    for query in range(count):
        limits[query] = np.inf if seen < k else out_distances[query, 0] ** 2 - query_norms[query]
    for row in range(len(block)):
        inner, norm, factor = products[row], norms[row], 2 * steps[row]
        for query in range(count):
            passes[query] = norm - factor * query_steps[query] * inner[query] <= limits[query]
        for word in range(len(words)):
            if words[word]:  # few rows pass, so eight queries are skipped at once
                for query in range(8 * word, 8 * word + 8):
                    if passes[query]:
                        distance = math.sqrt(_squared_distance(queries[query], block[row]))
                        offer(out_distances[query], out_rows[query], distance, seen + row)
                        if seen + row + 1 >= k:
                            limits[query] = out_distances[query, 0] ** 2 - query_norms[query]


@helper
def _squared_distance(a: Array, b: Array) -> float:
    total = 0.0
    for first in range(0, len(a), _PIECE):
        left, right, piece = a[first : first + _PIECE], b[first:], a.dtype.type(0)
        for k in range(len(left)):
            piece += (left[k] - right[k]) * (left[k] - right[k])
        total += piece
    return total
