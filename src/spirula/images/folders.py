"""Find the image files in a folder."""

import os
from collections import deque
from collections.abc import Callable, Iterator

from spirula.aliases import FilePath
from spirula.errors import ImageError, MissingFileError, SpirulaError

SUFFIXES = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".tif", ".tiff", ".bmp", ".webp", ".gif"),
    *(".pbm", ".pgm", ".ppm", ".pnm", ".pfm", ".avif", ".heic", ".heif", ".hif", ".ras"),
    *(".svs", ".btf", ".tf2", ".tf8", ".gtif", ".gtiff", ".geotiff", ".apng", ".mpo"),
)
RAW_SUFFIXES = (
    *(".dng", ".cr2", ".cr3", ".crw", ".nef", ".nrw", ".arw", ".sr2", ".srf", ".raf", ".orf", ".rw2", ".rwl"),
    *(".pef", ".srw", ".x3f", ".3fr", ".fff", ".iiq", ".erf", ".mef", ".mos", ".mrw", ".kdc", ".dcr", ".gpr"),
)
_SYSTEM_FOLDERS = {"__MACOSX", "@eaDir", "#recycle", "$RECYCLE.BIN", "System Volume Information", "lost+found"}


def is_skipped(name: str) -> bool:
    """Whether a walk leaves out a folder of this name."""
    return name.startswith(".") or name in _SYSTEM_FOLDERS


def check_folder(folder: FilePath) -> str:
    if not os.path.exists(folder):
        raise MissingFileError(f"{folder}: no such folder; check the path")
    if not os.path.isdir(folder):
        raise SpirulaError(f"{folder}: it is not a folder; give the folder that holds the images")
    return os.fspath(folder)


def unreadable(path: str, problem: OSError) -> ImageError:
    return ImageError(f"{path}: cannot be read ({problem.strerror}); check its permissions and links")


def no_images(folder: FilePath) -> SpirulaError:
    return SpirulaError(f"{folder}: no images in this folder; add JPEG, PNG, TIFF or similar files")


def walk(folder: str, on_error: Callable[[str, OSError], None]) -> Iterator[os.DirEntry[str]]:
    """Every image file below `folder`, leaving out hidden and system entries.

    Links are followed, but a folder is visited once, under its real name if it has one here.
    """
    pending = deque([folder])
    visited: set[tuple[int, int]] = set()
    while pending:
        current = pending.pop()
        try:
            status = os.stat(current)
            if (status.st_dev, status.st_ino) in visited:
                continue
            visited.add((status.st_dev, status.st_ino))
            with os.scandir(current) as listing:
                entries = [entry for entry in listing if entry.name[0] != "."]
        except OSError as problem:
            on_error(current, problem)
            continue
        folders = []
        for entry in entries:
            if os.path.isdir(entry) if entry.is_symlink() else entry.is_dir():
                folders.append(entry)
            elif entry.name.lower().endswith(SUFFIXES):
                yield entry
        for entry in sorted(folders, key=lambda entry: entry.name):
            if is_skipped(entry.name):
                continue
            if not entry.is_symlink():
                pending.append(entry.path)
            elif not _leads_upwards(entry.path, folder):
                pending.appendleft(entry.path)


def _leads_upwards(link: str, folder: str) -> bool:
    """Whether a link loops back to a folder that holds `folder`, and so to all of its neighbours."""
    return os.path.join(os.path.realpath(folder), "").startswith(os.path.join(os.path.realpath(link), ""))


def require_images(folder: FilePath) -> None:
    if not any(walk(check_folder(folder), lambda path, problem: None)):
        raise no_images(folder)


def find_images(folder: FilePath) -> list[str]:
    """The sorted paths of the images below `folder`, of which there must be some."""

    def stop(path: str, problem: OSError) -> None:
        raise unreadable(path, problem)

    paths = sorted(entry.path for entry in walk(check_folder(folder), stop))
    if not paths:
        raise no_images(folder)
    return paths
