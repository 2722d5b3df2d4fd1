"""The served index, which other programs may update, delete or make anew while the page is open."""

import os
import threading
from pathlib import Path
from urllib.parse import unquote

from fastapi import HTTPException

from spirula.errors import MissingFileError
from spirula.images.folders import identity
from spirula.search.index import Index
from spirula.workbench.workspace import stamp_of


class Collection:
    def __init__(self, path: Path) -> None:
        self.path = path.absolute()
        self._lock = threading.Lock()
        self._index, self._identity = Index(path, create=False), identity(path)

    def close(self) -> None:
        self._index.close()

    @property
    def index(self) -> Index:
        """The index that has the path now. An open one sees updates by itself, but not a new file in its place."""
        with self._lock:
            if not self.path.exists():
                raise MissingFileError(
                    f"{self.path} has been deleted; index the folder again, and the page will follow"
                )
            if (present := identity(self.path)) != self._identity:
                old, self._index = self._index, Index(self.path, create=False)
                self._identity = present
                old.close()
            return self._index

    @property
    def edition(self) -> str:
        """A text that changes whenever the file does."""
        return str(stamp_of(self.path))

    def locate(self, given: str) -> Path:
        """The indexed file at this path, which may start at an indexed folder. No other file is ever opened."""
        index = self.index
        for spelling in spellings(given):
            candidates = [Path(spelling)] if os.path.isabs(spelling) else [root / spelling for root in index.folders]
            for path in candidates:
                if index.id_of(path) is not None:
                    return path
        raise HTTPException(404, f"{given} is not in the index that is open now; choose an image from the collection")

    def open_path(self, given: str) -> Path:
        """Like `locate`, for a file that is about to be read."""
        if not (path := self.locate(given)).exists():
            raise MissingFileError(f"{path} has been moved or deleted; put it back, or update the index")
        return path

    def path_of(self, number: int) -> Path:
        if (path := self.index.path_of(number)) is None:
            raise HTTPException(404, f"the index has no image {number}, or its file has gone; update the index")
        return path


def spellings(given: str) -> list[str]:
    """The path as it stands, and as a client writes it if it has bytes that are not UTF-8: with those as %XX."""
    return list(dict.fromkeys([given, unquote(given, errors="surrogateescape")]))
