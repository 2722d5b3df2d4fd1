"""A stream of work on the card, and the small kernels that every method needs."""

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
from spirula.errors import OptionError
from spirula.gpu.memory import Pool, download, fill_with_zeros, upload
from spirula.gpu.translation import CardKernel, as_row, card_kernel
from spirula.images.arrays import LUMA_BY_TYPE, is_on_card
from spirula.images.ranges import sample_values
from spirula.kernels.pixels import mix_colours
from spirula.threads import in_order

type CardArray = Any

# Numba's simulator runs every thread as one of Python's.
THREADS, BLOCKS = (2, 2) if config.ENABLE_CUDASIM else (256, 8192)
_WARP = min(THREADS, 32)
_KEPT_BYTES = 1 << 27  # of each kind of memory, by a stream between calls
_KEPT_TABLES = 32
_COPIED_BYTES = 1 << 23  # by a thread, at least, to repay its start
# Numba loads a kernel at its first launch, and corrupts memory if two threads do so at once.
_launching = threading.Lock()


class Card:
    """Its calls return at once. Its arrays last until `clear`, after which their memory serves others."""

    def __init__(self) -> None:
        self.stream = cuda.stream()
        self._memory, self._pinned = Pool(cuda.device_array), Pool(cuda.pinned_array)
        self._in_use: list[Any] = []  # so that no array is freed under a kernel
        self._remembered = lru_cache(_KEPT_TABLES)(lambda build, *arguments: build(self, *arguments))

    def empty(self, shape: tuple[int, ...], kind: Any) -> CardArray:
        return self._memory.take(shape, kind)

    def zeros(self, shape: tuple[int, ...], kind: Any) -> CardArray:
        fill_with_zeros(array := self.empty(shape, kind), self.stream)
        return array

    @contextmanager
    def scratch(self) -> Iterator[None]:
        """Arrays that are made within it give their memory to later work, which the stream runs after theirs."""
        before = len(self._memory.lent)
        yield
        self._memory.take_back(but=before)

    def put(self, array: Array) -> CardArray:
        """A copy in memory of its own, which outlasts `clear`."""
        upload(np.ascontiguousarray(array), there := cuda.device_array(array.shape, array.dtype), self.stream)
        self._in_use.append(there)
        return there

    def put_stack(self, images: list[Array], threads: int = 1) -> CardArray:
        """Through pinned memory, from which the copy overlaps other streams' kernels.

        One thread fills that memory far slower than the card reads it, so several share a large stack.
        """
        form = (len(images), *images[0].shape), images[0].dtype
        there, pinned = self.empty(*form), self._pinned.take(*form)
        parts = max(min(threads, len(images), pinned.nbytes // _COPIED_BYTES), 1)
        list(in_order(lambda part: np.stack(images[part::parts], out=pinned[part::parts]), range(parts), parts))
        upload(pinned, there, self.stream)
        return there

    def remember[Tables](self, build: Callable[..., Tables], *arguments: object) -> Tables:
        """The tables that ``build(card, *arguments)`` has `put`, which serve every stack of one shape."""
        tables: Tables = self._remembered(build, *arguments)
        return tables

    def fetch(self, array: CardArray) -> Array:
        """Start a copy to the host. It can be read after `wait`, and until `clear`."""
        pinned = self._pinned.take(tuple(array.shape), array.dtype)
        download(array, pinned, self.stream)
        return np.asarray(pinned)

    def get(self, array: CardArray) -> Array:
        result: Array = array.copy_to_host(stream=self.stream)
        self.wait()
        return result

    def wait(self) -> None:
        self.stream.synchronize()

    def clear(self, trim: bool = False) -> None:
        self.wait()
        self._in_use.clear()
        for pool in (self._memory, self._pinned):
            pool.take_back()
            if trim:
                pool.trim(_KEPT_BYTES)

    def launch(self, kernel: CardKernel, blocks: Any, threads: Any, *arguments: Any) -> None:
        self._in_use.append(arguments)
        variant = kernel.variant(arguments)
        with _launching, warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".*Grid size")  # a small image cannot fill the card
            variant[blocks, threads, self.stream](*arguments)

    def spread(self, kernel: CardKernel, count: int, *arguments: Any) -> None:
        """Launch a kernel whose threads stride over `count` items."""
        self.launch(kernel, min(-(-count // THREADS), BLOCKS), THREADS, *arguments)

    def tile(self, kernel: CardKernel, shape: tuple[int, ...], *arguments: Any) -> None:
        """Launch a kernel over a stack of this shape. A block's z is its image, and its threads stride over x and y.

        A block works down a narrow strip, so the rows above and below a pixel are mostly in its cache.
        """
        (images, height, width), rows = shape, THREADS // _WARP
        across = min(-(-width // _WARP), BLOCKS)
        down = max(min(BLOCKS // (across * images), -(-height // rows)), 1)
        self.launch(kernel, (across, down, images), (_WARP, rows), *arguments)

    def grey(self, stack: CardArray) -> CardArray:
        """`to_grey` for each image of a stack."""
        if stack.ndim == 3:
            return stack
        grey = self.empty(stack.shape[:3], LUMA_BY_TYPE[stack.dtype].dtype)
        self.spread(_mix, grey.size, flat(stack), self.remember(_luma, stack.dtype), flat(grey))
        return grey

    def oddities(self, array: CardArray, parts: int = 1) -> Array:
        """For each of so many equal parts, a value that is not finite and one that is negative, or 0 for none."""
        self.spread(_find_oddities, array.size, flat(array), found := self.zeros((parts, 2), np.float64))
        return self.get(found)

    def sample(self, stack: CardArray) -> Array:
        """An even spread of each image's pixels, with shape (images, pixels, bands)."""
        pixels = stack.reshape(len(stack), stack.shape[1] * stack.shape[2], math.prod(stack.shape[3:]))
        places = sample_values(np.arange(pixels.shape[1]).reshape(stack.shape[1:3]))[:, 0]
        found = self.empty((len(stack), len(places), pixels.shape[2]), stack.dtype)
        self.spread(_gather, len(stack) * len(places), pixels, self.put(places), found)
        return self.get(found)


_idle: dict[int, list[Card]] = defaultdict(list)  # for each GPU


@contextmanager
def borrowed_card() -> Iterator[Card]:
    """One that no other call is using. A new stream and its memory would take longer than a small image."""
    idle = _idle[0 if config.ENABLE_CUDASIM else cuda.get_current_device().id]
    try:
        card = idle.pop()
    except IndexError:
        card = Card()
    try:
        yield card
    finally:
        card.clear(trim=True)
        idle.append(card)


def free_bytes() -> float:
    return float(cuda.current_context().get_memory_info().free)


def adopt(array: Any) -> CardArray:
    """Numba's view of an array of CuPy or PyTorch. Nothing is copied."""
    view = _view(array)
    if view.dtype not in LUMA_BY_TYPE or not view.flags["C_CONTIGUOUS"]:
        raise OptionError("an array on the GPU must be contiguous, and uint8, uint16, uint32, float32 or float64")
    return view


def to_host(array: Any) -> Any:
    """A copy of an array of any type that is on the card. Anything else passes through."""
    return _view(array).copy_to_host() if is_on_card(array) else array


def _view(array: Any) -> CardArray:
    view = array if hasattr(array, "copy_to_host") else cuda.as_cuda_array(array)
    if not config.ENABLE_CUDASIM:
        _require_this_card(array)
    # Its producer may still be writing on a stream of its own, which PyTorch does not even name.
    cuda.synchronize()
    return view


def _require_this_card(array: Any) -> None:
    device, ours = getattr(array, "device", None), cuda.get_current_device().id
    theirs = getattr(device, "id", getattr(device, "index", None))  # CuPy's name, then PyTorch's
    if isinstance(theirs, int) and theirs != ours:
        raise OptionError(f"the array is on GPU {theirs}, and Spirula works on GPU {ours}: move it there")


def flat(array: CardArray) -> CardArray:
    return array.reshape(array.size)


def _turns(first: int, end: int, step: int) -> range:
    """A thread may have few turns, and in 64 bits it takes longer to count them than to take one."""
    return range(np.int32(first), np.int32(end), np.int32(step))


def own_columns(first: int, end: int) -> range:
    """Those that fall to this thread of `tile`."""
    return _turns(first + cuda.grid(2)[0], end, cuda.gridsize(2)[0])


def own_rows(first: int, end: int) -> range:
    return _turns(first + cuda.grid(2)[1], end, cuda.gridsize(2)[1])


def _own_bins(tally: CardArray) -> range:
    return _turns(cuda.threadIdx.y * _WARP + cuda.threadIdx.x, len(tally), THREADS)


def clear_tally(tally: CardArray) -> None:
    """Empty the counts that a block of `tile` keeps in its shared memory."""
    for place in _own_bins(tally):
        tally[place] = 0
    cuda.syncthreads()


def add_tally(tally: CardArray, out: CardArray) -> None:
    """Add a block's counts to those of all blocks."""
    cuda.syncthreads()
    for place in _own_bins(tally):
        if tally[place]:
            cuda.atomic.add(out, place, tally[place])
    cuda.syncthreads()  # no thread may clear the tally before all have read it


def _luma(card: Card, kind: np.dtype[Any]) -> CardArray:
    return card.put(LUMA_BY_TYPE[kind])


@card_kernel
def _mix(rgb: CardArray, weights: CardArray, out: CardArray) -> None:
    mixed = cuda.local.array(1, out.dtype)  # its length is a constant, so the processor's loop compiles away
    for x in range(cuda.grid(1), len(out), cuda.gridsize(1)):
        mix_colours(as_row(rgb[3 * x], rgb[3 * x + 1], rgb[3 * x + 2]), weights, mixed)
        out[x] = mixed[0]


@card_kernel
def _find_oddities(values: CardArray, out: CardArray) -> None:
    length = len(values) // len(out)
    for x in range(cuda.grid(1), len(values), cuda.gridsize(1)):
        value = np.float64(values[x])
        if not math.isfinite(value):
            out[x // length, 0] = value
        elif value < 0:
            out[x // length, 1] = value


@card_kernel
def _gather(pixels: CardArray, places: CardArray, out: CardArray) -> None:
    for x in range(cuda.grid(1), len(out) * len(places), cuda.gridsize(1)):
        image, place = x // len(places), x % len(places)
        for band in range(out.shape[2]):
            out[image, place, band] = pixels[image, places[place], band]
