"""Run work on threads. The kernels and the decoders release the GIL."""

import os
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from numbers import Integral
from typing import TypeVar

from spirula.errors import OptionError

Item = TypeVar("Item")
Result = TypeVar("Result")


def thread_count(jobs: int | None) -> int:
    """`jobs`, or for None or −1 the number of processors that this process may use."""
    if jobs is None or jobs == -1:
        return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    if not isinstance(jobs, Integral) or jobs < 1:
        raise OptionError(f"jobs must be at least 1, or left out to use every processor, not {jobs!r}")
    return int(jobs)


def in_order(work: Callable[[Item], Result], items: Sequence[Item], threads: int) -> Iterator[Result]:
    """`map` on threads, with only a few results ahead of the consumer."""
    if threads == 1 or len(items) < 2:
        yield from map(work, items)
        return
    pool = ThreadPoolExecutor(threads)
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
