"""An exact L2 search for many queries, which measures only the rows that rough inner products cannot rule out."""

import platform
from typing import Any, NamedTuple

import numpy as np

from spirula.aliases import Array
from spirula.kernels import screening as kernels
from spirula.kernels.screening import TILE_ROWS
from spirula.kernels.simd import LANES

# An x86 processor multiplies and adds two 16-bit values in the time of one float. Elsewhere BLAS is quicker.
IN_INTEGERS = platform.machine().lower() in ("x86_64", "amd64")

_BLOCK_VALUES = 1 << 16  # of the database at a time, so that a block and its rounded copy stay in the cache
_BLOCK_TILES = (4, 64)


class _Rounded(NamedTuple):
    values: Array
    steps: Array
    norms: Array

    @classmethod
    def empty(cls, count: int, length: int) -> _Rounded:
        values = np.zeros((count, length + length % 2), np.int16 if IN_INTEGERS else np.float32)
        return cls(values, np.empty(count), np.empty(count))


def keep_screened(queries: Array, database: Array, real: Any, distances: Array, rows: Array) -> bool:
    """Fill the heaps `distances` and `rows`, measuring in the type `real`. False if some value is too large for it."""
    asked, length = np.ascontiguousarray(queries, real), queries.shape[1]
    # A distance does not depend on the origin, but the error of a product does.
    centre, error = asked.mean(axis=0), kernels.relative_error(length, in_floats=not IN_INTEGERS)
    step = TILE_ROWS * int(np.clip(_BLOCK_VALUES // length // TILE_ROWS, *_BLOCK_TILES))
    own, stored = _Rounded.empty(-(-len(asked) // LANES) * LANES, length), _Rounded.empty(step, length)
    if not kernels.round_rows(asked, centre, error, *own):
        return False
    panels = np.ascontiguousarray(own.values.view(np.int32).reshape(len(own.values) // LANES, LANES, -1).swapaxes(1, 2))
    products, pairs = (
        np.empty((step, len(own.values)), np.int32 if IN_INTEGERS else np.float32),
        stored.values.view("i4"),
    )
    for first in range(0, len(database), step):
        block = np.ascontiguousarray(database[first : first + step], real)
        if not kernels.round_rows(block, centre, error, *stored):
            return False
        if IN_INTEGERS:
            kernels.multiply_rows(pairs, panels, products)
        else:
            np.matmul(stored.values, own.values.T, out=products)
        kernels.keep_screened(
            asked, own.steps, own.norms, block, stored.steps, stored.norms, products, first, distances, rows
        )
    return True
