"""Look up the index's images by position, path or id. An id is that of the vector, so identical files share it."""

import os
from pathlib import Path

import numpy as np

from spirula.search import roots
from spirula.search.snapshot import Snapshot


def page(snapshot: Snapshot, offset: int, limit: int) -> list[Path]:
    """Return up to `limit` paths from position `offset` on. A limit of −1 means all."""
    rows = snapshot.store.rows("SELECT folder, path FROM images ORDER BY folder, path LIMIT ? OFFSET ?", limit, offset)
    return [Path(snapshot.folders[folder], roots.decode(path)) for folder, path in rows]


def id_of(snapshot: Snapshot, path: Path) -> int | None:
    for folder, root in snapshot.folders.items():
        if path.is_relative_to(root):
            below = roots.encode(os.fspath(path.relative_to(root)))
            if found := snapshot.store.value("SELECT vector FROM images WHERE folder = ? AND path = ?", folder, below):
                return int(found)
    return None


def path_of(snapshot: Snapshot, number: int) -> Path | None:
    return next((Path(path) for path in snapshot.paths(np.array([number]))[0] if os.path.exists(path)), None)
