"""Look up the index's images by position, path or id. An id is that of the vector, so identical files share it."""

import os
from collections import Counter
from pathlib import Path

import numpy as np

from spirula.aliases import FilePath
from spirula.search import roots
from spirula.search.snapshot import Snapshot


def page(snapshot: Snapshot, offset: int, limit: int, folder: FilePath | None) -> list[tuple[Path, int]]:
    """Return the path and id of up to `limit` images from `offset` on. A limit of -1 stands for all."""
    condition, parameters = _within(snapshot, folder)
    query = f"SELECT folder, path, vector FROM images WHERE {condition} ORDER BY folder, path LIMIT ? OFFSET ?"
    rows = snapshot.store.rows(query, *parameters, limit, offset)
    return [(Path(snapshot.folders[root], roots.decode(path)), number) for root, path, number in rows]


def digests(snapshot: Snapshot) -> dict[Path, str]:
    query = "SELECT folder, path, digest FROM images JOIN vectors ON vectors.id = vector ORDER BY folder, path"
    rows = snapshot.store.rows(query)
    return {Path(snapshot.folders[root], roots.decode(path)): digest.hex() for root, path, digest in rows}


def count(snapshot: Snapshot, folder: FilePath | None) -> int:
    condition, parameters = _within(snapshot, folder)
    return int(snapshot.store.value(f"SELECT count(*) FROM images WHERE {condition}", *parameters))


def folder_counts(snapshot: Snapshot) -> dict[Path, int]:
    """Return the number of images below each indexed folder, and below each of its sub-folders."""
    with snapshot.store.transaction() as database:
        rows = database.execute("SELECT folder, path FROM images")
        direct = Counter((root, path.rpartition(b"/")[0]) for root, path in rows)
    counts: Counter[Path] = Counter()
    for (root, name), images in direct.items():
        below = Path(roots.decode(name))
        for folder in (below, *below.parents):
            counts[snapshot.folders[root] / folder] += images
    return dict(sorted(counts.items()))


def _within(snapshot: Snapshot, folder: FilePath | None) -> tuple[str, list[object]]:
    """Return the SQL condition, and its parameters, for the images below `folder`."""
    if folder is None:
        return "1", []
    conditions = [scope.condition for scope in roots.scopes_of(snapshot.store, folder)]
    return " OR ".join(f"({sql})" for sql, _ in conditions), [value for _, values in conditions for value in values]


def id_of(snapshot: Snapshot, path: Path) -> int | None:
    for folder, root in snapshot.folders.items():
        if path.is_relative_to(root):
            below = roots.encode(os.fspath(path.relative_to(root)))
            if found := snapshot.store.value("SELECT vector FROM images WHERE folder = ? AND path = ?", folder, below):
                return int(found)
    return None


def path_of(snapshot: Snapshot, number: int) -> Path | None:
    return next((Path(path) for path in snapshot.paths(np.array([number]))[0] if os.path.exists(path)), None)
