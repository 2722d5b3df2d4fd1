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

_LARGE_PIXELS = 1 << 21  # an image of this size is worth splitting over threads
_allowed: ContextVar[int | None] = ContextVar("allowed", default=None)


def thread_count(jobs: int | None) -> int:
    """Return the number of threads to use: `jobs`, or for None or −1 the processors that this process may use."""
    if jobs is None or jobs == -1:
        return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    if not isinstance(jobs, Integral) or jobs < 1:
        raise OptionError(f"jobs must be at least 1, or left out to use every processor, not {jobs!r}")
    return int(jobs)


@contextmanager
def allowing(threads: int) -> Iterator[None]:
    """Within this block, let `in_shares` split one large image over at most so many threads."""
    before = _allowed.set(threads)
    try:
        yield
    finally:
        _allowed.reset(before)


class _LibraryLimit:
    """A context manager that limits the threads of OpenCV and BLAS to `jobs`.

    Each library has one setting for the whole process, and calls from several threads may overlap. So the first call to
    enter sets the limit, and the last to leave restores what the host program had set.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._calls = 0
        self._undo = ExitStack()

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
            before = opencv.getNumThreads()
            self._undo.callback(opencv.setNumThreads, before)
            opencv.setNumThreads(min(threads, before))


limiting_libraries = _LibraryLimit()


@cache
def _blas(with_scipy: bool) -> Any:
    """Return a controller of the BLAS libraries that are loaded.

    Finding them takes a millisecond, so the result is cached. `with_scipy` is only a key of that cache: SciPy loads a
    BLAS of its own, which needs a new search.
    """
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


def in_shares[Item, Result](
    work: Callable[[Sequence[Item]], Result], strips: Sequence[Item], pixels: int
) -> Iterator[Result]:
    """Call `work` on lists of an image's strips, and yield the results.

    An image of few `pixels` gives one list of all its strips, and a large one gives a list for each thread.
    """
    threads = min(thread_count(_allowed.get()), len(strips)) if pixels >= _LARGE_PIXELS else 1
    return in_order(work, [strips[first::threads] for first in range(threads)], threads)


def in_order[Item, Result](work: Callable[[Item], Result], items: Iterable[Item], threads: int) -> Iterator[Result]:
    """Like `map`, on threads. The results come in order, and only a few are computed ahead of the consumer."""
    if threads == 1 or (isinstance(items, Sized) and len(items) < 2):
        yield from map(work, items)
        return
    # The pool's threads use the processors already, so none of them may split an image further.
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
