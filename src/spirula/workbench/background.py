"""Slow work that runs on a thread of its own, and runs again whenever its input has changed."""

import logging
import math
import threading
import time
from collections.abc import Callable

from spirula.errors import SpirulaError
from spirula.threads import thread_count

log = logging.getLogger(__name__)


def background_threads() -> int:
    """The number of threads for a job. One processor is left free to answer the page."""
    return max(thread_count(None) - 1, 1)


class _ClosedError(Exception):
    """Raised inside a job's work to end it, because the server is stopping."""


class Job:
    """Calls `work` in the background. Requests that arrive during a run are all served by one further run.

    A run starts `delay` seconds after the last request, so that a quick series of changes needs only one.
    """

    def __init__(self, work: Callable[[], None], delay: float = 0) -> None:
        self._work, self._delay = work, delay
        self._lock = threading.Lock()
        self._closed = threading.Event()
        self._thread: threading.Thread | None = None
        self._progress: tuple[str, int, int] = ("", 0, 0)
        self._was_requested = False
        self._start_time = 0.0
        self.is_outdated = False  # whether a request has come since the present run began
        self.error: str | None = None  # of the last run

    @property
    def is_busy(self) -> bool:
        return self._thread is not None

    def request(self) -> None:
        with self._lock:
            self._was_requested = self.is_outdated = True
            self._start_time = time.monotonic() + self._delay
            if self._thread is None and not self._closed.is_set():
                self._thread = threading.Thread(target=self._run, daemon=True)
                self._thread.start()

    def request_once(self) -> None:
        """Start the work, unless it has been requested before."""
        if not self._was_requested:
            self.request()

    def repeat(self) -> None:
        """Run the work again, but only if it has been requested before."""
        if self._was_requested:
            self.request()

    def report(self, activity: str, done: int, total: int) -> None:
        """The `progress` function for the work. It is also where a closed job stops."""
        if self._closed.is_set():
            raise _ClosedError
        self._progress = activity, int(done), int(total)  # NumPy's integers have no JSON form

    def status(self) -> dict[str, object]:
        activity, done, total = self._progress
        return {"busy": self.is_busy, "activity": activity, "done": done, "total": total, "error": self.error}

    def wait(self, until: Callable[[], bool] = lambda: False, timeout: float = math.inf) -> None:
        """Return when there is no more work, or as soon as `until` holds."""
        deadline = time.monotonic() + timeout
        while (thread := self._thread) is not None and not until() and time.monotonic() < deadline:
            thread.join(0.05)

    def close(self) -> None:
        """Stop at the work's next report of progress."""
        self._closed.set()

    def _run(self) -> None:
        while True:
            while (remaining := self._start_time - time.monotonic()) > 0 and not self._closed.wait(remaining):
                pass
            with self._lock:
                self.is_outdated = False
            if not self._closed.is_set():
                self.error = self._attempt()
            with self._lock:
                self._progress = ("", 0, 0)
                if self._closed.is_set() or not self.is_outdated:
                    self._thread = None
                    return

    def _attempt(self) -> str | None:
        """Do the work once, and return the message of its failure, if it failed."""
        try:
            self._work()
        except _ClosedError:
            pass
        except (SpirulaError, OSError) as problem:
            log.warning("%s", problem)
            return str(problem)
        except Exception as problem:
            log.exception("work in the background failed: %r", problem)
            return f"an unexpected fault occurred ({problem!r}); please report it"
        return None
