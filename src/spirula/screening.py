"""An exact L2 search for many queries.

Quick, rounded inner products rule out most rows of the database, and only the rest are measured exactly.
"""

import math
import platform
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from spirula.aliases import Array
from spirula.kernels import screening as kernels
from spirula.kernels.screening import TILE_ROWS
from spirula.kernels.simd import LANES

# An x86 processor multiplies and adds two 16-bit values in the time of one float. Elsewhere BLAS is quicker.
IN_INTEGERS = platform.machine().lower() in ("x86_64", "amd64")

_BLOCK_VALUES = 1 << 16  # of the database at a time, so that a block and its rounded copy stay in the cache
_BLOCK_TILES = (4, 64)  # the least and the most tiles of rows in a block


class _Rounded(NamedTuple):
    """Buffers that `round_rows` fills: the rounded rows, and each one's scale and squared norm."""

    values: Array
    steps: Array
    norms: Array

    @classmethod
    def empty(cls, count: int, length: int) -> _Rounded:
        values = np.zeros((count, length + length % 2), np.int16 if IN_INTEGERS else np.float32)
        return cls(values, np.empty(count), np.empty(count))


def keep_screened(queries: Array, database: Array, dtype: DTypeLike, distances: Array, rows: Array) -> bool:
    """Fill the heaps `distances` and `rows` with each query's nearest rows, measured in `dtype`.

    Return False if some value is too large for that type. The caller must then search in another way.
    """
    asked = np.ascontiguousarray(queries, dtype)
    length = queries.shape[1]
    # Centring changes no distance, and makes the rounding error of the products smaller.
    centre = asked.mean(axis=0)
    error = kernels.relative_error(length, in_floats=not IN_INTEGERS)
    step = TILE_ROWS * int(np.clip(_BLOCK_VALUES // length // TILE_ROWS, *_BLOCK_TILES))
    padded_count = math.ceil(len(asked) / LANES) * LANES
    rounded_queries = _Rounded.empty(padded_count, length)
    rounded_block = _Rounded.empty(step, length)
    if not kernels.round_rows(asked, centre, error, *rounded_queries):
        return False
    # The integer kernel reads two 16-bit values as one of 32 bits, and `LANES` queries side by side.
    query_pairs = rounded_queries.values.view(np.int32)
    panels = np.ascontiguousarray(query_pairs.reshape(padded_count // LANES, LANES, -1).swapaxes(1, 2))
    pairs = rounded_block.values.view(np.int32)
    products = np.empty((step, padded_count), np.int32 if IN_INTEGERS else np.float32)
    for first in range(0, len(database), step):
        block = np.ascontiguousarray(database[first : first + step], dtype)
        if not kernels.round_rows(block, centre, error, *rounded_block):
            return False
        if IN_INTEGERS:
            kernels.multiply_rows(pairs, panels, products)
        else:
            np.matmul(rounded_block.values, rounded_queries.values.T, out=products)
        kernels.keep_screened(
            asked,
            rounded_queries.steps,
            rounded_queries.norms,
            block,
            rounded_block.steps,
            rounded_block.norms,
            products,
            first,
            distances,
            rows,
        )
    return True
