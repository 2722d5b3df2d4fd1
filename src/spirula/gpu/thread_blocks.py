"""The size of a launch, and device functions that share out work and counts among a kernel's threads."""

import numpy as np
from numba import config, cuda

from spirula.gpu.arrays import DeviceArray

# The threads in a block, and the most blocks in a launch. Numba's simulator starts a Python thread for each thread of
# a block, so it gets few.
THREADS, BLOCKS = (2, 2) if config.ENABLE_CUDASIM else (256, 8192)
WARP = min(THREADS, 32)


def _int32_range(first: int, end: int, step: int) -> range:
    """Return a range in 32 bits. A thread's loop may be short, and setting it up in 64 bits costs more than a pass."""
    return range(np.int32(first), np.int32(end), np.int32(step))


def thread_columns(first: int, end: int) -> range:
    """Return the columns from `first` to `end` that belong to this thread of a `Stream.launch_2d`."""
    return _int32_range(first + cuda.grid(2)[0], end, cuda.gridsize(2)[0])


def thread_rows(first: int, end: int) -> range:
    return _int32_range(first + cuda.grid(2)[1], end, cuda.gridsize(2)[1])


def _thread_bins(tally: DeviceArray) -> range:
    return _int32_range(cuda.threadIdx.y * WARP + cuda.threadIdx.x, len(tally), THREADS)


def clear_tally(tally: DeviceArray) -> None:
    """Zero the counts that a block keeps in its shared memory."""
    for index in _thread_bins(tally):
        tally[index] = 0
    cuda.syncthreads()


def add_tally(tally: DeviceArray, out: DeviceArray) -> None:
    """Add a block's counts to `out`, which all the blocks share."""
    cuda.syncthreads()
    for index in _thread_bins(tally):
        if tally[index]:
            cuda.atomic.add(out, index, tally[index])
    cuda.syncthreads()  # No thread may clear the tally before all have read it.
