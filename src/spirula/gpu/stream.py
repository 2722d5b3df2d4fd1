"""A CUDA stream with its memory, and the small kernels that every descriptor needs."""

import math
import threading
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import Any

import numpy as np
from numba import config, cuda

from spirula.aliases import Array
from spirula.gpu.arrays import DeviceArray, flat
from spirula.gpu.memory import Pool, download, fill_with_zeros, upload
from spirula.gpu.thread_blocks import BLOCKS, THREADS, WARP
from spirula.gpu.translation import CudaKernel, as_row, cuda_kernel
from spirula.images.arrays import LUMA_BY_TYPE
from spirula.images.ranges import sample_values
from spirula.kernels.pixels import mix_colours
from spirula.threads import in_order

_KEPT_BYTES = 1 << 27  # Between calls, a stream keeps this much device memory and as much pinned memory.
_CACHED_TABLES = 32
_COPIED_BYTES = 1 << 23  # A thread that copies less than this is not worth starting.
# Numba loads a kernel at its first launch, and corrupts memory if two threads do so at once.
_launching = threading.Lock()


class Stream:
    """A CUDA stream, with pools of device memory and of pinned host memory.

    Launches and copies are asynchronous: they are queued, and run in order. The arrays that it hands out are valid
    until `clear`, after which their memory is used again.
    """

    def __init__(self) -> None:
        self._cuda_stream = cuda.stream()
        self._memory = Pool(cuda.device_array)
        self._pinned = Pool(cuda.pinned_array)
        self._in_use: list[Any] = []  # These references keep arrays from being freed while a queued kernel needs them.
        self._cached = lru_cache(_CACHED_TABLES)(lambda build, *arguments: build(self, *arguments))

    def empty(self, shape: tuple[int, ...], dtype: Any) -> DeviceArray:
        return self._memory.take(shape, dtype)

    def zeros(self, shape: tuple[int, ...], dtype: Any) -> DeviceArray:
        array = self.empty(shape, dtype)
        fill_with_zeros(array, self._cuda_stream)
        return array

    @contextmanager
    def scratch(self) -> Iterator[None]:
        """Free the arrays that are made within this block when it ends.

        There is no need to wait for their kernels, since any work that reuses the memory is queued after them.
        """
        before = len(self._memory.lent)
        yield
        self._memory.take_back(keep=before)

    def put(self, array: Array) -> DeviceArray:
        """Copy `array` to the GPU. The copy is not in the pool, so it stays valid after `clear`."""
        on_device = cuda.device_array(array.shape, array.dtype)
        upload(np.ascontiguousarray(array), on_device, self._cuda_stream)
        self._in_use.append(on_device)
        return on_device

    def put_stack(self, images: list[Array], threads: int = 1) -> DeviceArray:
        """Copy images of one shape and dtype to the GPU, as a single array.

        They go through pinned memory, so that the copy can overlap another stream's kernels. One thread fills that
        memory far more slowly than the GPU reads it, so up to `threads` share the work on a large stack.
        """
        shape, dtype = (len(images), *images[0].shape), images[0].dtype
        on_device = self.empty(shape, dtype)
        pinned = self._pinned.take(shape, dtype)
        parts = max(min(threads, len(images), pinned.nbytes // _COPIED_BYTES), 1)
        list(in_order(lambda part: np.stack(images[part::parts], out=pinned[part::parts]), range(parts), parts))
        upload(pinned, on_device, self._cuda_stream)
        return on_device

    def cached[Tables](self, build: Callable[..., Tables], *arguments: object) -> Tables:
        """Return ``build(stream, *arguments)``, from a cache if it can. `build` must make its arrays with `put`."""
        tables: Tables = self._cached(build, *arguments)
        return tables

    def fetch(self, array: DeviceArray) -> Array:
        """Start a copy to the host. The array that is returned can be read after `wait`, and until `clear`."""
        pinned = self._pinned.take(tuple(array.shape), array.dtype)
        download(array, pinned, self._cuda_stream)
        return np.asarray(pinned)

    def get(self, array: DeviceArray) -> Array:
        """Copy `array` to the host, and wait for it."""
        result: Array = array.copy_to_host(stream=self._cuda_stream)
        self.wait()
        return result

    def wait(self) -> None:
        self._cuda_stream.synchronize()

    def clear(self, trim: bool = False) -> None:
        """Wait for all queued work, and free its arrays. With `trim`, return spare memory to the driver too."""
        self.wait()
        self._in_use.clear()
        for pool in (self._memory, self._pinned):
            pool.take_back()
            if trim:
                pool.trim(_KEPT_BYTES)

    def launch(self, kernel: CudaKernel, blocks: Any, threads: Any, *arguments: Any) -> None:
        self._in_use.append(arguments)
        variant = kernel.variant(arguments)
        with _launching, warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".*Grid size")  # Numba warns when a small image cannot fill the GPU.
            variant[blocks, threads, self._cuda_stream](*arguments)

    def launch_1d(self, kernel: CudaKernel, count: int, *arguments: Any) -> None:
        """Launch a kernel whose threads stride over `count` items."""
        self.launch(kernel, min(-(-count // THREADS), BLOCKS), THREADS, *arguments)

    def launch_2d(self, kernel: CudaKernel, shape: tuple[int, ...], *arguments: Any) -> None:
        """Launch a kernel over a stack of images of this shape. A block's z is the index of its image.

        The kernel finds its pixels with `thread_columns` and `thread_rows`.

        A block works down a narrow strip, so the rows above and below a pixel are mostly in its cache.
        """
        images, height, width = shape
        rows = THREADS // WARP
        across = min(-(-width // WARP), BLOCKS)
        down = max(min(BLOCKS // (across * images), -(-height // rows)), 1)
        self.launch(kernel, (across, down, images), (WARP, rows), *arguments)

    def grey(self, stack: DeviceArray) -> DeviceArray:
        """Convert a stack of images to grey, exactly as `to_grey` does on the CPU."""
        if stack.ndim == 3:
            return stack
        grey = self.empty(stack.shape[:3], LUMA_BY_TYPE[stack.dtype].dtype)
        self.launch_1d(_mix, grey.size, flat(stack), self.cached(_luma, stack.dtype), flat(grey))
        return grey

    def invalid_values(self, array: DeviceArray, parts: int = 1) -> Array:
        """Look for values that are not finite, and for negative ones, in each of some equal `parts` of an array.

        Returns a row for each part, which holds one example of each fault, or 0 if there is none.
        """
        examples = self.zeros((parts, 2), np.float64)
        self.launch_1d(_find_invalid_values, array.size, flat(array), examples)
        return self.get(examples)

    def sample(self, stack: DeviceArray) -> Array:
        """Return the pixels of each image that `sample_values` would pick, with the shape (images, pixels, bands)."""
        pixels = stack.reshape(len(stack), stack.shape[1] * stack.shape[2], math.prod(stack.shape[3:]))
        indices = sample_values(np.arange(pixels.shape[1]).reshape(stack.shape[1:3]))[:, 0]
        found = self.empty((len(stack), len(indices), pixels.shape[2]), stack.dtype)
        self.launch_1d(_gather, len(stack) * len(indices), pixels, self.put(indices), found)
        return self.get(found)


_idle: dict[int, list[Stream]] = defaultdict(list)  # by the GPU's id


@contextmanager
def borrowed_stream() -> Iterator[Stream]:
    """Lend a stream that no other call is using. Making a new one takes longer than describing a small image."""
    idle = _idle[0 if config.ENABLE_CUDASIM else cuda.get_current_device().id]
    try:
        stream = idle.pop()
    except IndexError:
        stream = Stream()
    try:
        yield stream
    finally:
        stream.clear(trim=True)
        idle.append(stream)


def free_bytes() -> float:
    return float(cuda.current_context().get_memory_info().free)


def _luma(stream: Stream, dtype: np.dtype[Any]) -> DeviceArray:
    return stream.put(LUMA_BY_TYPE[dtype])


@cuda_kernel
def _mix(rgb: DeviceArray, weights: DeviceArray, out: DeviceArray) -> None:
    mixed = cuda.local.array(1, out.dtype)  # Its length is a constant, so the loop in `mix_colours` compiles away.
    for x in range(cuda.grid(1), len(out), cuda.gridsize(1)):
        mix_colours(as_row(rgb[3 * x], rgb[3 * x + 1], rgb[3 * x + 2]), weights, mixed)
        out[x] = mixed[0]


@cuda_kernel
def _find_invalid_values(values: DeviceArray, out: DeviceArray) -> None:
    length = len(values) // len(out)
    for x in range(cuda.grid(1), len(values), cuda.gridsize(1)):
        value = np.float64(values[x])
        if not math.isfinite(value):
            out[x // length, 0] = value
        elif value < 0:
            out[x // length, 1] = value


@cuda_kernel
def _gather(pixels: DeviceArray, indices: DeviceArray, out: DeviceArray) -> None:
    for x in range(cuda.grid(1), len(out) * len(indices), cuda.gridsize(1)):
        image, index = x // len(indices), x % len(indices)
        for band in range(out.shape[2]):
            out[image, index, band] = pixels[image, indices[index], band]
