"""The moments of `texture` on the GPU. Each thread calls the CPU's functions on its own sample.

Measures have the shape (images, rows, samples), so that neighbouring threads write neighbouring values.
"""

import numpy as np
from numba import cuda

from spirula.aliases import Array
from spirula.descriptors.cells import Samples
from spirula.descriptors.texture_moments import Sums
from spirula.gpu.arrays import DeviceArray
from spirula.gpu.filters import BLURS
from spirula.gpu.stream import Stream
from spirula.gpu.texture_kernels import AVERAGED, LEVEL, local_means, ring_differences
from spirula.gpu.thread_blocks import THREADS
from spirula.gpu.translation import as_row, cuda_kernel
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
_TILE = (ROWS, _RUN + 1)  # The spare column avoids bank conflicts in shared memory.


def joined(strips: list[Samples], first_rows: Array) -> Samples:
    """Merge the samples of strips that start at `first_rows` into one set, sorted by cell."""
    cells = np.concatenate([np.repeat(np.arange(len(each.edges) - 1), np.diff(each.edges)) for each in strips])
    rows = np.concatenate([each.rows + first for each, first in zip(strips, first_rows, strict=True)])
    columns = np.concatenate([each.columns for each in strips])
    order = np.argsort(cells, kind="stable")
    return Samples(rows[order], columns[order], np.sum([each.edges for each in strips], axis=0))


def put_samples(stream: Stream, samples: Samples) -> Samples | None:
    """Copy the samples' coordinates to the GPU, or return None if there are no samples."""
    if not len(samples.rows):
        return None
    rows, columns = (stream.put(each.astype(np.uint32)) for each in samples[:2])
    return Samples(rows, columns, stream.put(samples.edges))


def pool(stream: Stream, sums: Sums, measures: DeviceArray, edges: DeviceArray, level: int, out: DeviceArray) -> None:
    """Do for each image what `Sums.add` does on the CPU. `out` has the shape (cells, images, levels, sums)."""
    pairs, kinds = stream.cached(_tables, sums)
    blocks = len(measures), len(edges) - 1
    threads = 2 * THREADS  # enough for each pair of measures to have a thread of its own
    stream.launch(_pool, blocks, threads, measures, pairs, kinds, sums.base, edges, level, out)


def _tables(stream: Stream, sums: Sums) -> tuple[DeviceArray, DeviceArray]:
    return stream.put(sums.pairs), stream.put(sums.kinds)


@cuda_kernel
def measure_rings(
    blurred: DeviceArray,
    pitch: int,
    starts: DeviceArray,
    row_sums: DeviceArray,
    windows: DeviceArray,
    rows: DeviceArray,
    columns: DeviceArray,
    out: DeviceArray,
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


@cuda_kernel
def measure_colors(
    stack: DeviceArray, rows: DeviceArray, columns: DeviceArray, levels: DeviceArray, dark: float, out: DeviceArray
) -> None:
    for item in range(cuda.grid(1), len(out) * len(rows), cuda.gridsize(1)):
        n, at = divmod(item, len(rows))
        color_measures(stack[n], as_row(rows[at]), as_row(columns[at]), dark * levels[n], out[n, :, at : at + 1])


@cuda_kernel
def _pool(
    measures: DeviceArray,
    pairs: DeviceArray,
    kinds: DeviceArray,
    base: int,
    edges: DeviceArray,
    level: int,
    out: DeviceArray,
) -> None:
    """Sum one cell of one image in each block. A single thread makes each sum, so it is rounded alike in every run."""
    n, cell, thread, threads = cuda.blockIdx.x, cuda.blockIdx.y, cuda.threadIdx.x, cuda.blockDim.x
    tile, sums = cuda.shared.array(_TILE, np.float32), out[cell : cell + 1, n, level]
    bins = (sums.shape[1] - len(pairs)) // len(kinds)
    for first in range(edges[cell], edges[cell + 1], _RUN):
        count = min(_RUN, edges[cell + 1] - first)
        for index in range(thread, measures.shape[1] * _RUN, threads):
            row, sample = np.uint32(index // _RUN), np.uint32(index % _RUN)
            if sample < count:
                tile[row, sample] = measures[n, row, np.uintp(first + sample)]
        cuda.syncthreads()
        for pair in range(thread, len(pairs), threads):
            one, other, total = np.uint32(pairs[pair, 0]), np.uint32(pairs[pair, 1]), np.float32(0)
            for at in range(count):
                total += tile[one, at] * tile[other, at]
            sums[0, pair] += total
        for at in range(threads - 1 - thread, count, threads):  # The last threads count, since they have no pairs.
            for histogram in range(len(kinds)):
                kind = joint_kind(tile, kinds[histogram], base, at)
                cuda.atomic.add(sums[0], len(pairs) + histogram * bins + kind, 1)
        cuda.syncthreads()
