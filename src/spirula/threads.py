"""Run work on threads. The kernels and the decoders release the GIL."""

import os
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence, Sized
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from functools import cache
from numbers import Integral
from typing import Any

from spirula.errors import OptionError

_LARGE_PIXELS = 1 << 21
_allowed: ContextVar[int | None] = ContextVar("allowed", default=None)


def thread_count(jobs: int | None) -> int:
    """`jobs`, or for None or −1 the number of processors that this process may use."""
    if jobs is None or jobs == -1:
        return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    if not isinstance(jobs, Integral) or jobs < 1:
        raise OptionError(f"jobs must be at least 1, or left out to use every processor, not {jobs!r}")
    return int(jobs)


@contextmanager
def allowing(threads: int) -> Iterator[None]:
    """Limit the threads that one large image may use."""
    before = _allowed.set(threads)
    try:
        yield
    finally:
        _allowed.reset(before)


class _LibraryLimit:
    """OpenCV and BLAS have threads of their own, and one setting each for the whole process.

    Calls may overlap, so the first one limits them and the last one puts the host's settings back.
    """

    def __init__(self) -> None:
        self._lock, self._calls, self._undo = threading.Lock(), 0, ExitStack()

    @contextmanager
    def __call__(self, jobs: int | None) -> Iterator[None]:
        if jobs is None or thread_count(jobs) >= thread_count(None):
            yield
            return
        with self._lock:
            if not self._calls:
                self._limit(int(jobs))
            self._calls += 1
        try:
            yield
        finally:
            with self._lock:
                self._calls -= 1
                if not self._calls:
                    self._undo.close()

    def _limit(self, threads: int) -> None:
        self._undo.enter_context(_blas("scipy.linalg" in sys.modules).limit(limits=threads))
        if (opencv := sys.modules.get("cv2")) is not None:  # a descriptor that needs it has imported it
            self._undo.callback(opencv.setNumThreads, before := opencv.getNumThreads())
            opencv.setNumThreads(min(threads, before))


limiting_libraries = _LibraryLimit()


@cache
def _blas(with_scipy: bool) -> Any:
    """Finding the libraries takes a millisecond, so it is done once, and again when SciPy has brought its own."""
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


def in_shares[Item, Result](
    work: Callable[[Sequence[Item]], Result], strips: Sequence[Item], pixels: int
) -> Iterator[Result]:
    """`work` on all the strips of an image or, if it is large, on a share of them for each thread."""
    threads = min(thread_count(_allowed.get()), len(strips)) if pixels >= _LARGE_PIXELS else 1
    return in_order(work, [strips[first::threads] for first in range(threads)], threads)


def in_order[Item, Result](work: Callable[[Item], Result], items: Iterable[Item], threads: int) -> Iterator[Result]:
    """`map` on threads, with only a few results ahead of the consumer."""
    if threads == 1 or (isinstance(items, Sized) and len(items) < 2):
        yield from map(work, items)
        return
    pool = ThreadPoolExecutor(threads, initializer=_allowed.set, initargs=(1,))
    pending: deque[Future[Result]] = deque()
    try:
        for item in items:
            pending.append(pool.submit(work, item))
            if len(pending) > 2 * threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
