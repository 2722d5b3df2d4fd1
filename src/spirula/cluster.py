"""Run work on a Dask cluster. The workers read the files themselves, so they must see them under the same paths."""

import operator
import pickle
import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from functools import partial
from typing import Any

from spirula.errors import OptionError, SpirulaError, missing_extra
from spirula.memory import keep_freed_blocks_in_worker

_TASKS_PER_THREAD = 4  # submitted at once: enough to hide the round trip, and few enough to bound the memory
_TIMEOUT = 15  # seconds to wait for the scheduler and for its first worker


def on_cluster[Item, Result](
    client: Any, work: Callable[[Any, Item], Result], shared: object, split: Callable[[int], Iterable[Item]]
) -> Iterator[Result]:
    """Yield ``work(shared, item)`` for each item, in order, computed by the cluster's workers.

    `client` is a Dask client or the address of a scheduler. `split` is called with the cluster's number of threads and
    returns the items. `shared` is sent only once.
    """
    try:
        import cloudpickle
        import distributed
    except ImportError:
        raise missing_extra("a cluster", "dask") from None
    pending: deque[Any] = deque()
    with ExitStack() as stack:
        client = stack.enter_context(_connect(client)) if isinstance(client, str) else client
        threads = _count_threads(client)
        # The scheduler is given only bytes and functions of the standard library, so it does not need Spirula. What is
        # shared is a task, and not scattered data, so that it can be made again if its worker dies.
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")  # a model is large, and is sent only once
            call = client.submit(pickle.loads, cloudpickle.dumps(partial(_call, work, shared)), pure=False)
        try:
            for item in split(threads):
                pending.append(client.submit(operator.call, call, cloudpickle.dumps(item), pure=False))
                if len(pending) > _TASKS_PER_THREAD * threads:
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()
        except ImportError as problem:
            raise SpirulaError(
                f"a worker lacks a module ({problem}): install this release of Spirula on each"
            ) from None
        except distributed.KilledWorker:
            raise SpirulaError("workers keep dying on the same images: give each worker more memory") from None


def _connect(address: str) -> Any:
    from distributed import Client

    try:
        return Client(address, timeout=_TIMEOUT, set_as_default=False)
    except ValueError:
        raise OptionError(f"{address} is no scheduler's address: write it as tcp://HOST:PORT") from None
    except OSError:
        raise SpirulaError(f"no Dask scheduler answers at {address}: start one with `dask scheduler`") from None


def _count_threads(client: Any) -> int:
    if not hasattr(client, "wait_for_workers"):
        raise OptionError(f"client must be a Dask client or its scheduler's address, not {client!r}")
    try:
        client.wait_for_workers(1, _TIMEOUT)
    except TimeoutError:
        raise SpirulaError("the cluster has no workers: start some with `dask worker ADDRESS`") from None
    return max(int(sum(client.nthreads().values())), 1)


def _call[Result](work: Callable[[Any, Any], Result], shared: object, item: bytes) -> Result:
    keep_freed_blocks_in_worker()
    return work(shared, pickle.loads(item))
