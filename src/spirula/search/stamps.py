"""Tell whether a file has changed: quickly by its stamp, which is its size and times, or surely by its digest."""

import hashlib
import os

from spirula.errors import ImageError, SpirulaError
from spirula.images.folders import unreadable


def stamp_of(status: os.stat_result) -> str:
    # The change time catches an edit by a tool that restores the modification time.
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"


def digest_of(path: str) -> bytes | SpirulaError:
    """Return the first 16 bytes of the file's SHA-256, or the error that prevents reading it."""
    if not os.path.isfile(path):  # opening a pipe would wait for ever
        return ImageError(f"{path}: it has vanished, or is not a plain file; update again or remove it")
    try:
        with open(path, "rb", buffering=0) as file:
            digest = hashlib.sha256()
            while chunk := file.read(1 << 18):
                digest.update(chunk)
            return digest.digest()[:16]
    except OSError as problem:
        return unreadable(path, problem)
