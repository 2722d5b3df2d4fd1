"""Find the vectors that an update must compute again: damaged ones, and those of files that now decode differently."""

import logging

from spirula import receipts
from spirula.errors import SpirulaError
from spirula.images.profiles import profile_transform
from spirula.images.raster import open_image
from spirula.search import roots, vectors
from spirula.search.details import storage
from spirula.search.store import Store

log = logging.getLogger(__name__)

_QUICK_BYTES = 1 << 25  # a smaller index is checked at every update


def drop_damaged(store: Store) -> list[str]:
    """Drop the entries whose vectors or points fail their checksums, and return the folders that hold their files.

    Checking a large index takes longer than all the rest of an update. So the check is skipped if nothing has touched
    the file since the last update, and no search has met damage.
    """
    if store.path.stat().st_size > _QUICK_BYTES and receipts.find(store.path) == _state(store):
        return []
    damaged = set(vectors.damaged_ids(store))
    if store.has_details:
        damaged.update(storage.damaged_ids(store))
    if not damaged:
        return []
    with store.transaction(write=True):
        folder_paths = roots.locate(store)
        folders = set()
        for number in damaged:
            folders |= {folder for (folder,) in store.rows("SELECT folder FROM images WHERE vector = ?", number)}
            store.rows("DELETE FROM images WHERE vector = ?", number)
            store.rows("DELETE FROM vectors WHERE id = ?", number)
    log.warning("%s: %d damaged vector(s) were dropped, to be made again from their files", store.path, len(damaged))
    return [folder_paths[folder] for folder in folders]


def note_as_intact(store: Store) -> None:
    """Record the state of a large index's file, so that the next update can skip the check for damage."""
    if store.path.stat().st_size > _QUICK_BYTES:
        receipts.keep(store.path, _state(store))


def is_read_as_in_format_1(path: str) -> bool:
    """Whether a file is a plain 8-bit picture, whose vector in an index of format 1 is still right."""
    try:
        raster = open_image(path)
    except SpirulaError:
        return False
    page = raster.stored
    channels = 3 if page.model == "palette" else page.samples
    has_profile = page.profile and profile_transform(page.profile, channels, "uint8")
    has_alpha = page.alpha is not None or (page.palette is not None and page.palette.shape[1] == 4)
    return raster.pages == 1 and page.dtype == "uint8" and not (page.by_region or has_alpha or has_profile)


def _state(store: Store) -> str:
    # The file is not opened here: closing it would release the locks that SQLite holds on it.
    status = store.path.stat()
    return f"index {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"
