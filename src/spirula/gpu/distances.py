"""Distances on the GPU. Each term comes from the same function as on the CPU."""

import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numba import cuda

from spirula.aliases import Array, Metric
from spirula.errors import OptionError, SpirulaError
from spirula.gpu.arrays import DeviceArray, as_device_array, to_host
from spirula.gpu.stream import borrowed_stream
from spirula.gpu.thread_blocks import THREADS
from spirula.gpu.translation import cuda_kernel
from spirula.images.arrays import is_on_gpu
from spirula.kernels.distances import METRICS, term

_SIDE = min(THREADS, 16)  # of a block's tile
_L2 = METRICS.index("l2")
_BLOCK_VALUES = 1 << 24  # of the database, and of the distances, at a time


def matrices(queries: Any, database: Any) -> tuple[Array, Any]:
    """Return the queries as a matrix on the host, and the database as an array on whichever side it is already."""
    return np.atleast_2d(to_host(queries)), as_device_array(database) if is_on_gpu(database) else np.asarray(database)


def distances_by_block(
    queries: Array, database: Any, metric: Metric, real: Any, check: Callable[[Array, Metric, str], None]
) -> Iterator[Array]:
    """Yield the distances from all the queries to one block of the database's rows after another.

    Each result is overwritten by the next. `real` is the float type to compute in. `check` is given examples of any
    invalid values in the database, and raises if the metric cannot take them.
    """
    if callable(metric):
        raise OptionError("a metric that is a function does not run on the GPU: use the device cpu")
    step = max(_BLOCK_VALUES // max(queries.shape), _SIDE)
    with borrowed_stream() as stream:
        device_queries = stream.put(queries.astype(real))
        for first in range(0, len(database), step):
            block = database[first : first + step]
            block = block if is_on_gpu(block) else stream.put_stack([block.astype(real, copy=False)])[0]
            check(stream.invalid_values(block), metric, "database")
            out = stream.empty((len(queries), len(block)), np.float64)
            blocks = -(-len(block) // _SIDE), -(-len(queries) // _SIDE)
            stream.launch(_KERNELS[real], blocks, (_SIDE, _SIDE), device_queries, block, METRICS.index(metric), out)
            found = stream.fetch(out)
            if not np.isfinite(stream.invalid_values(out)).all():  # This also waits for the copy.
                raise SpirulaError("some distances are not finite: scale the vectors down")
            yield found
            stream.clear()


def _fill(queries: DeviceArray, database: DeviceArray, metric: int, tiles: DeviceArray, out: DeviceArray) -> None:
    """Sum the distance of one query and one row in each thread.

    A block's threads load a tile of each matrix into shared memory together. Beyond a matrix's edge the tile holds
    zeros, which add nothing to any distance.
    """
    x, y, total = cuda.threadIdx.x, cuda.threadIdx.y, 0.0
    first_row, query = cuda.blockIdx.x * _SIDE, cuda.blockIdx.y * _SIDE + y
    for first in range(0, queries.shape[1], _SIDE):
        tiles[0, y, x] = tiles[1, y, x] = 0
        if first + x < queries.shape[1] and query < len(queries):
            tiles[0, y, x] = queries[query, first + x]
        if first + x < queries.shape[1] and first_row + y < len(database):
            tiles[1, y, x] = database[first_row + y, first + x]
        cuda.syncthreads()
        piece = term(metric, tiles[0, y, 0], tiles[1, x, 0])
        for k in range(1, _SIDE):
            piece += term(metric, tiles[0, y, k], tiles[1, x, k])
        total += np.float64(piece)
        cuda.syncthreads()
    if query < len(queries) and first_row + x < len(database):
        out[query, first_row + x] = math.sqrt(total) if metric == _L2 else total


_TILES = (2, _SIDE, _SIDE + 1)  # The spare column avoids bank conflicts in shared memory.


@cuda_kernel
def _single(queries: DeviceArray, database: DeviceArray, metric: int, out: DeviceArray) -> None:
    _fill(queries, database, metric, cuda.shared.array(_TILES, np.float32), out)


@cuda_kernel
def _double(queries: DeviceArray, database: DeviceArray, metric: int, out: DeviceArray) -> None:
    _fill(queries, database, metric, cuda.shared.array(_TILES, np.float64), out)


_KERNELS = {np.float32: _single, np.float64: _double}
