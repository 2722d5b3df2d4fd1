"""The moments of `texture` on the card. Each thread hands its own slice to the processor's functions.

Measures have the shape (images, rows, samples), so that neighbouring threads write neighbouring values.
"""

import numpy as np
from numba import cuda

from spirula.aliases import Array
from spirula.descriptors.cells import Samples
from spirula.descriptors.texture_moments import Sums
from spirula.gpu.card import THREADS, Card, CardArray
from spirula.gpu.filters import BLURS
from spirula.gpu.texture_kernels import AVERAGED, LEVEL, local_means, ring_differences
from spirula.gpu.translation import as_row, card_kernel
from spirula.kernels.moments import (
    ONES,
    RING_ROWS,
    ROWS,
    SURROUNDED_RING,
    WORK_ROWS,
    color_measures,
    joint_kind,
    level_measures,
    measure_ring,
)

_RUN = 128  # samples that a block holds in its shared memory
_TILE = (ROWS, _RUN + 1)  # the spare column spreads the rows over the memory's banks


def joined(strips: list[Samples], first_rows: Array) -> Samples:
    """The samples of several strips, as those of one."""
    cells = np.concatenate([np.repeat(np.arange(len(each.edges) - 1), np.diff(each.edges)) for each in strips])
    rows = np.concatenate([each.rows + first for each, first in zip(strips, first_rows, strict=True)])
    columns, order = np.concatenate([each.columns for each in strips]), np.argsort(cells, kind="stable")
    return Samples(rows[order], columns[order], np.sum([each.edges for each in strips], axis=0))


def put_samples(card: Card, samples: Samples) -> Samples | None:
    if not len(samples.rows):
        return None
    rows, columns = (card.put(each.astype(np.uint32)) for each in samples[:2])
    return Samples(rows, columns, card.put(samples.edges))


def pool(card: Card, sums: Sums, measures: CardArray, edges: CardArray, level: int, out: CardArray) -> None:
    """Add `sums.of` each image to `out` (cells, images, levels, sums)."""
    pairs, kinds = card.remember(_tables, sums)
    blocks, threads = (len(measures), len(edges) - 1), 2 * THREADS  # enough to take all the pairs in one turn
    card.launch(_pool, blocks, threads, measures, pairs, kinds, sums.base, edges, level, out)


def _tables(card: Card, sums: Sums) -> tuple[CardArray, CardArray]:
    return card.put(sums.pairs), card.put(sums.kinds)


@card_kernel
def measure_rings(
    blurred: CardArray,
    pitch: int,
    starts: CardArray,
    row_sums: CardArray,
    windows: CardArray,
    rows: CardArray,
    columns: CardArray,
    out: CardArray,
) -> None:
    work, means = cuda.local.array(WORK_ROWS, np.float32), cuda.local.array(AVERAGED, np.float32)
    for item in range(cuda.grid(1), len(out) * len(rows), cuda.gridsize(1)):
        n, sample = divmod(item, len(rows))
        i, x, measures = rows[sample], columns[sample], out[n]
        centre = starts[i] + x
        local_means(row_sums[n], windows, i, x, means)
        for ring in range(BLURS):
            found = ring_differences(blurred[n, ring], centre, pitch, ring)
            for point in range(8):
                work[RING_ROWS + point] = found[point]
            work[RING_ROWS + 8] = means[ring]
            measure_ring(work, 0, 1)
            for row in range(RING_ROWS):
                measures[ring * RING_ROWS + row, sample] = work[row]
        level = as_row(blurred[n, SURROUNDED_RING, centre])
        level_measures(level, as_row(means[LEVEL]), measures[ONES:, sample : sample + 1])


@card_kernel
def measure_colors(
    stack: CardArray, rows: CardArray, columns: CardArray, levels: CardArray, dark: float, out: CardArray
) -> None:
    for item in range(cuda.grid(1), len(out) * len(rows), cuda.gridsize(1)):
        n, at = divmod(item, len(rows))
        color_measures(stack[n], as_row(rows[at]), as_row(columns[at]), dark * levels[n], out[n, :, at : at + 1])


@card_kernel
def _pool(
    measures: CardArray, pairs: CardArray, kinds: CardArray, base: int, edges: CardArray, level: int, out: CardArray
) -> None:
    """A block takes a cell of an image. One thread makes each sum, so its rounding is the same in every run."""
    n, cell, thread, threads = cuda.blockIdx.x, cuda.blockIdx.y, cuda.threadIdx.x, cuda.blockDim.x
    tile, sums = cuda.shared.array(_TILE, np.float32), out[cell : cell + 1, n, level]
    bins = (sums.shape[1] - len(pairs)) // len(kinds)
    for first in range(edges[cell], edges[cell + 1], _RUN):
        count = min(_RUN, edges[cell + 1] - first)
        for place in range(thread, measures.shape[1] * _RUN, threads):
            row, sample = np.uint32(place // _RUN), np.uint32(place % _RUN)
            if sample < count:
                tile[row, sample] = measures[n, row, np.uintp(first + sample)]
        cuda.syncthreads()
        for pair in range(thread, len(pairs), threads):
            one, other, total = np.uint32(pairs[pair, 0]), np.uint32(pairs[pair, 1]), np.float32(0)
            for at in range(count):
                total += tile[one, at] * tile[other, at]
            sums[0, pair] += total
        for at in range(threads - 1 - thread, count, threads):  # the last threads have no pairs
            for histogram in range(len(kinds)):
                kind = joint_kind(tile, kinds[histogram], base, at)
                cuda.atomic.add(sums[0], len(pairs) + histogram * bins + kind, 1)
        cuda.syncthreads()
