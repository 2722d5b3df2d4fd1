"""Open an image file as a list of pages, recognising its format by its content and not by its name.

Each module in this package handles one family of formats.
"""

import io
import os
import stat
import time
from collections.abc import Sequence
from functools import lru_cache

from PIL import Image

from spirula.aliases import FilePath
from spirula.errors import ImageError, MissingFileError, SpirulaError
from spirula.images.folders import RAW_SUFFIXES
from spirula.images.formats import jpeg, pillow, png
from spirula.images.formats.page import Origin, Page, camera_raw, file_stamp

_TIFF_SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_ONE_PAGE = (".jpg", ".jpeg", ".jpe", ".jfif", ".bmp", ".pbm", ".pgm", ".ppm", ".pnm")


def open_pages(source: FilePath | bytes) -> Sequence[Page]:
    """The pages of a file, or of a file's bytes. No pixel is decoded."""
    if isinstance(source, bytes):
        return _from_bytes(source)
    status = os.stat(source)
    if not stat.S_ISREG(status.st_mode):
        raise ImageError("it is not a file; give the path of one image")
    if os.fspath(source).lower().endswith(RAW_SUFFIXES):
        raise camera_raw()
    with open(source, "rb", buffering=0) as file:
        start = file.read(8)
        if start.startswith(jpeg.SIGNATURE) or (start.startswith(png.SIGNATURE) and not png.is_animated(file)):
            file.seek(0)
            return _from_bytes(file.read())
    origin = Origin(os.path.abspath(source), file_stamp(status))
    pages = _from_origin(origin) if _is_just_written(status) else _cached_pages(origin, status.st_ctime_ns)
    if start.startswith(_TIFF_SIGNATURES) and len(pages) == 1:
        from spirula.images.formats.tiff import with_sidecars

        return [with_sidecars(pages[0], os.path.abspath(source))]
    return pages


def count_pages(path: FilePath) -> int:
    """Return the number of pages in a file, opening it only if its format can have several.

    This is called for every file in a folder. A file that cannot be read counts as 1, and fails later when it is read.
    """
    name = os.fspath(path).lower()
    if name.endswith(_ONE_PAGE) or not os.path.isfile(path):
        return 1
    try:
        if name.endswith(".png"):
            with open(path, "rb") as file:
                if file.read(8) == png.SIGNATURE and not png.is_animated(file):
                    return 1
        return len(open_pages(path))
    except Exception:
        return 1


class FileErrors:
    """A context manager that turns whatever a decoder raises into a one-line `SpirulaError` that names the file."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, problem: BaseException | None, trace: object) -> None:
        if not isinstance(problem, Exception) or isinstance(problem, MemoryError):
            return
        name = self._name
        if isinstance(problem, SpirulaError):
            cause = str(problem).removeprefix(f"{name}: ")
            raise type(problem)(f"{name}: {cause}") from None
        if isinstance(problem, FileNotFoundError | NotADirectoryError):
            raise MissingFileError(f"{name}: no such file; check the path") from None
        if isinstance(problem, PermissionError):
            raise ImageError(f"{name}: permission denied; make the file readable") from None
        if isinstance(problem, Image.DecompressionBombError | Image.DecompressionBombWarning):
            raise ImageError(f"{name}: it is past Pillow's limit for such a file; save it as a tiled TIFF") from None
        # Decoders raise errors of every kind on a damaged file.
        cause = " ".join(str(problem).split()) or type(problem).__name__
        raise ImageError(f"{name}: the file is damaged or cut short ({cause}); replace or remove it") from problem


@lru_cache(maxsize=4)
def _cached_pages(origin: Origin, changed: int) -> Sequence[Page]:
    """Cache a file's pages, since those of a stack are opened one by one and its directory is slow to read.

    `changed` is the file's ctime, and is only part of the cache key. It reveals an edit that restored the mtime.
    """
    return _from_origin(origin)


def _is_just_written(status: os.stat_result) -> bool:
    """Whether the file is so new that another write might not change its timestamps, so that it must not be cached.

    Some file systems round those to two seconds.
    """
    tick = 0.05 if status.st_mtime_ns % 10**9 else 2
    return abs(time.time() - max(status.st_mtime, status.st_ctime)) < tick


def _from_bytes(data: bytes) -> Sequence[Page]:
    if data.startswith(jpeg.SIGNATURE):
        return [jpeg.open_jpeg(data)]
    if data.startswith(png.SIGNATURE) and not png.is_animated(io.BytesIO(data)):
        return [png.open_png(data)]
    return _from_origin(Origin(data))


def _from_origin(origin: Origin) -> Sequence[Page]:
    with origin.open() as file:
        start = file.read(32)
    if not start:
        raise ImageError("the file is empty; replace or remove it")
    if start.startswith(_TIFF_SIGNATURES):
        from spirula.images.formats.tiff import open_tiff  # most collections need not wait for tifffile

        return open_tiff(origin)
    return pillow.open_frames(origin, start)
