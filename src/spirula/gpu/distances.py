"""Distances on the card, from the processor's own terms."""

import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numba import cuda

from spirula.aliases import Array, Metric
from spirula.errors import OptionError, SpirulaError
from spirula.gpu.card import THREADS, CardArray, adopt, borrowed_card, to_host
from spirula.gpu.translation import card_kernel
from spirula.images.arrays import is_on_card
from spirula.kernels.distances import METRICS, term

_SIDE = min(THREADS, 16)  # of a block's tile
_L2 = METRICS.index("l2")
_BLOCK_VALUES = 1 << 24  # of the database, and of the distances, at a time


def matrices(queries: Any, database: Any) -> tuple[Array, Any]:
    """The queries on the host, and the database where it is."""
    asked = to_host(queries)
    return np.atleast_2d(asked), adopt(database) if is_on_card(database) else np.asarray(database)


def distances_by_block(
    queries: Array, database: Any, metric: Metric, real: Any, check: Callable[[Array, Metric, str], None]
) -> Iterator[Array]:
    """Each block of distances is overwritten by the next."""
    if callable(metric):
        raise OptionError("a metric that is a function does not run on the GPU: use the device cpu")
    step = max(_BLOCK_VALUES // max(queries.shape), _SIDE)
    with borrowed_card() as card:
        asked = card.put(queries.astype(real))
        for first in range(0, len(database), step):
            block = database[first : first + step]
            block = block if is_on_card(block) else card.put_stack([block.astype(real, copy=False)])[0]
            check(card.oddities(block), metric, "database")
            out = card.empty((len(queries), len(block)), np.float64)
            blocks = -(-len(block) // _SIDE), -(-len(queries) // _SIDE)
            card.launch(_KERNELS[real], blocks, (_SIDE, _SIDE), asked, block, METRICS.index(metric), out)
            found = card.fetch(out)
            if not np.isfinite(card.oddities(out)).all():  # it waits for the copy too
                raise SpirulaError("some distances are not finite: scale the vectors down")
            yield found
            card.clear()


def _fill(queries: CardArray, database: CardArray, metric: int, tiles: CardArray, out: CardArray) -> None:
    """A block's threads load a tile of each matrix together, and each sums its own pair. Zeros add nothing."""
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


_TILES = (2, _SIDE, _SIDE + 1)  # the spare column spreads the rows over the memory's banks


@card_kernel
def _single(queries: CardArray, database: CardArray, metric: int, out: CardArray) -> None:
    _fill(queries, database, metric, cuda.shared.array(_TILES, np.float32), out)


@card_kernel
def _double(queries: CardArray, database: CardArray, metric: int, out: CardArray) -> None:
    _fill(queries, database, metric, cuda.shared.array(_TILES, np.float64), out)


_KERNELS = {np.float32: _single, np.float64: _double}
