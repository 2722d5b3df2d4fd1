"""Results that take a pass over the whole index. Each kind is computed by one request at a time."""

import threading
from collections.abc import Callable
from pathlib import Path

from spirula.search.copies.groups import Copy
from spirula.search.grouping import Groups
from spirula.web.collection import Collection


class _Last[Result]:
    """Keeps one result for as long as it is asked for with the same key."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._kept: tuple[object, Result] | None = None

    def get(self, key: object, compute: Callable[[], Result]) -> Result:
        with self._lock:
            if self._kept is None or self._kept[0] != key:
                self._kept = key, compute()
            return self._kept[1]


class Surveys:
    def __init__(self) -> None:
        self.progress: tuple[str, int, int] | None = None  # of the search for copies
        self._folders: _Last[dict[Path, int]] = _Last()
        self._groups: _Last[Groups] = _Last()
        self._comparing = threading.Lock()

    def folders(self, collection: Collection) -> dict[Path, int]:
        return self._folders.get(collection.edition, collection.index.folder_counts)

    def groups(self, collection: Collection, count: int | None) -> Groups:
        return self._groups.get((collection.edition, count), lambda: collection.index.groups(count))

    def copies(self, collection: Collection) -> list[list[Copy]]:
        """These are not kept here: the index keeps its comparisons, and checks that the files are unchanged."""
        with self._comparing:
            try:
                return collection.index.copies(progress=self._report)
            finally:
                self.progress = None

    def _report(self, activity: str, done: int, total: int) -> None:
        self.progress = activity, int(done), int(total)
