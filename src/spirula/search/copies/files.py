"""The indexed files as they are on disk now. People delete by the list of duplicates, so it must not be out of date."""

import logging
import os
import stat
from typing import NamedTuple

from spirula.images.folders import identity
from spirula.search import roots
from spirula.search.stamps import digest_of, stamp_of
from spirula.search.store import OLD_STAMP, Store

log = logging.getLogger(__name__)


class File(NamedTuple):
    path: str
    bytes: int
    modified: float


def present_files(store: Store) -> dict[int, list[File]]:
    """Map each vector's id to the files that still hold the bytes from which it was computed."""
    with store.transaction():
        whole_path = roots.path_maker(store, roots.locate(store))
        rows = store.rows("SELECT vector, folder, path, stamp FROM images")
    found: dict[int, list[File]] = {}
    stale = []
    for number, folder, name, stamp in rows:
        path = whole_path(folder, name)
        try:
            status = os.lstat(path)
        except OSError:
            stale.append(path)
            continue
        # A symbolic link is useless as the copy to keep, and deleting it would free no space.
        if stat.S_ISLNK(status.st_mode):
            continue
        is_unchanged = stamp_of(status) == stamp.removesuffix(OLD_STAMP)
        if is_unchanged or digest_of(path) == store.value("SELECT digest FROM vectors WHERE id = ?", number):
            found.setdefault(number, []).append(File(path, status.st_size, status.st_mtime))
        else:
            stale.append(path)
    roots.require_present(store, stale)
    if stale:
        log.warning(
            "%d file(s) have changed or gone since the last `spirula index`, and are left out; the first is %s",
            *(len(stale), stale[0]),
        )
    return found


def without_links(files: list[File]) -> list[File]:
    """Keep one name of each file, and prefer its real path.

    A hard link, or a path through a linked folder, shows one file twice. Deleting "the other copy" could then lose the
    file.
    """
    if len(files) < 2:
        return files
    targets_first = sorted(files, key=lambda file: (file.path != os.path.realpath(file.path), file.path))
    return list({identity(file.path): file for file in reversed(targets_first)}.values())
