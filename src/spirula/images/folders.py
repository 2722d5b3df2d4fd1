"""Find the image files in a folder."""

import logging
import os
import re
import stat
from collections import Counter, deque
from collections.abc import Callable, Iterator

from spirula.aliases import FilePath
from spirula.errors import ImageError, MissingFileError, SpirulaError

log = logging.getLogger(__name__)

SUFFIXES = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".tif", ".tiff", ".bmp", ".webp", ".gif"),
    *(".pbm", ".pgm", ".ppm", ".pnm", ".pfm", ".avif", ".heic", ".heif", ".hif", ".ras"),
    *(".svs", ".btf", ".tf2", ".tf8", ".gtif", ".gtiff", ".geotiff", ".apng", ".mpo"),
)
RAW_SUFFIXES = (
    *(".dng", ".cr2", ".cr3", ".crw", ".nef", ".nrw", ".arw", ".sr2", ".srf", ".raf", ".orf", ".rw2", ".rwl"),
    *(".pef", ".srw", ".x3f", ".3fr", ".fff", ".iiq", ".erf", ".mef", ".mos", ".mrw", ".kdc", ".dcr", ".gpr"),
)
# Image formats that Spirula cannot read. Such files are counted in a warning, so that nobody assumes they were used.
_UNREADABLE_SUFFIXES = (
    *RAW_SUFFIXES,
    *(".raw", ".psd", ".psb", ".xcf", ".kra", ".jp2", ".j2k", ".jpf", ".jpx", ".jxl", ".jxr", ".exr", ".hdr", ".tga"),
    *(".dds", ".pcx", ".qoi", ".svg", ".eps", ".pdf", ".ecw", ".sid", ".nitf", ".ntf", ".img", ".hdf", ".fits", ".fit"),
    *(".czi", ".nd2", ".lif", ".lsm", ".oib", ".oir", ".vsi", ".ims", ".stk", ".dm3", ".dm4", ".mrc", ".dcm", ".nii"),
    *(".nii.gz", ".ndpi", ".mrxs", ".scn", ".bif", ".vms", ".qptiff", ".isyntax", ".mp4", ".mov", ".avi", ".mkv"),
)
# Hidden folders, and those that Windows, macOS, Linux, network drives and photo libraries create for their own use.
_SYSTEM_FOLDERS = re.compile(
    r"\..*|__macosx|__pycache__|\$recycle\.bin|recycler|recycled|system volume information|found\.\d{3}|lost\+found"
    r"|network trash folder|temporary items|thevolumesettingsfolder|backups\.backupdb|[#~@]snapshots?|#recycle|@recycle"
    r"|@eadir|@tmp|@sharebin|@synoresource|@synologydrive.*|@recently-snapshot|@transcode|@__thumb"
    r"|.*\.lrdata|captureone|_vti_\w+",
    re.IGNORECASE | re.DOTALL,
)
_SYSTEM_FILES = ("~$", "AlbumArt_{", "AlbumArtSmall.", "SYNOPHOTO_THUMB", "SYNOFILE_THUMB")


def is_skipped(name: str) -> bool:
    """Whether `walk` leaves out a folder of this name."""
    return _SYSTEM_FOLDERS.fullmatch(name) is not None


def check_folder(folder: FilePath) -> str:
    if not os.path.exists(folder):
        raise MissingFileError(f"{folder}: no such folder; check the path")
    if not os.path.isdir(folder):
        raise SpirulaError(f"{folder}: it is not a folder; give the folder that holds the images")
    return os.fspath(folder)


def unreadable(path: str, problem: OSError) -> ImageError:
    return ImageError(f"{path}: cannot be read ({problem.strerror}); check its permissions and links")


def no_images(folder: FilePath) -> SpirulaError:
    left_out = LeftOut()
    list(walk(os.fspath(folder), left_out=left_out))
    others = f" that Spirula can read (only {left_out.kinds})" if left_out.suffixes else ""
    return SpirulaError(f"{folder}: no images in this folder{others}; add JPEG, PNG, TIFF or similar files")


class LeftOut:
    """Collects what `walk` skipped although it may hold images, so that the user can be warned."""

    def __init__(self) -> None:
        self.suffixes: Counter[str] = Counter()  # the number of unreadable files of each kind
        self.links: list[str] = []  # links that are broken or lead to no images, as when a drive is unplugged

    @property
    def kinds(self) -> str:
        return ", ".join(f"{count:,} {suffix}" for suffix, count in self.suffixes.most_common())

    def mention_files(self, folder: FilePath) -> None:
        if self.suffixes:
            log.warning("%s: left out files that Spirula cannot read (%s); export them as TIFF", folder, self.kinds)

    def mention(self, folder: FilePath) -> None:
        self.mention_files(folder)
        for link in self.links:
            log.warning("%s: this link leads to no images; if its drive is unplugged, plug it in", link)


def walk(
    folder: str, on_error: Callable[[str, OSError], None] = lambda path, problem: None, left_out: LeftOut | None = None
) -> Iterator[os.DirEntry[str]]:
    """Yield every image file below `folder`, leaving out hidden and system entries.

    Links are followed, but each folder is visited only once. Linked folders come last, so a folder that also lies below
    `folder` is listed under its real name. `on_error` is called for each folder that cannot be read.
    """
    pending = deque([folder])
    visited: set[object] = set()
    while pending:
        current = pending.pop()
        try:
            if (key := identity(current)) in visited:
                continue
            visited.add(key)
            with os.scandir(current) as listing:
                entries = [entry for entry in listing if entry.name[0] != "." and not _is_hidden_by_windows(entry)]
        except OSError as problem:
            on_error(current, problem)
            continue
        folders = []
        for entry in entries:
            is_folder = os.path.isdir(entry) if entry.is_symlink() else entry.is_dir()
            name = entry.name.lower()
            if is_folder:
                folders.append(entry)
            elif name.endswith(SUFFIXES):
                if not entry.name.startswith(_SYSTEM_FILES):
                    yield entry
            elif left_out is not None and name.endswith(_UNREADABLE_SUFFIXES):
                left_out.suffixes[next(filter(name.endswith, _UNREADABLE_SUFFIXES))] += 1
            elif left_out is not None and entry.is_symlink() and not os.path.exists(entry):
                left_out.links.append(entry.path)
        for entry in sorted(folders, key=lambda entry: entry.name):
            if is_skipped(entry.name):
                continue
            if not entry.is_symlink():
                pending.append(entry.path)
            elif not _leads_upwards(entry.path, folder):
                pending.appendleft(entry.path)
                if left_out is not None and not has_images(entry.path):
                    left_out.links.append(entry.path)


def files_below(folder: FilePath) -> Iterator[str]:
    """Files of any kind, in sorted order, leaving out hidden and system entries."""
    for current, folders, names in os.walk(folder):
        folders[:] = sorted(name for name in folders if not is_skipped(name))
        yield from (os.path.join(current, name) for name in sorted(names) if name[0] != ".")


def identity(path: FilePath) -> object:
    """Return a key that is equal for two paths of the same file or folder.

    It is the inode or, on network drives that give every file the inode 0, the real path.
    """
    status = os.stat(path)
    return (status.st_dev, status.st_ino) if status.st_ino else os.path.normcase(os.path.realpath(path))


def has_images(folder: str) -> bool:
    return any(walk(folder))


def _is_hidden_by_windows(entry: os.DirEntry[str]) -> bool:
    if os.name != "nt":
        return False
    attributes = getattr(entry.stat(follow_symlinks=False), "st_file_attributes", 0)
    return bool(attributes & stat.FILE_ATTRIBUTE_HIDDEN)


def _leads_upwards(link: str, folder: str) -> bool:
    """Whether a link points to `folder` or above it. Following it would bring in all of that folder's siblings."""
    return os.path.join(os.path.realpath(folder), "").startswith(os.path.join(os.path.realpath(link), ""))


def require_images(folder: FilePath) -> None:
    if not has_images(check_folder(folder)):
        raise no_images(folder)


def list_folder(folder: FilePath, on_error: Callable[[str, OSError], None]) -> list[str]:
    """Return the sorted paths of the images below `folder`, and warn of anything skipped that may hold images."""
    left_out = LeftOut()
    paths = sorted(entry.path for entry in walk(os.fspath(folder), on_error, left_out))
    if paths:
        left_out.mention(folder)
    return paths


def find_images(folder: FilePath) -> list[str]:
    """Like `list_folder`, but raise an error if any sub-folder cannot be read, or if there are no images."""

    def stop(path: str, problem: OSError) -> None:
        raise unreadable(path, problem)

    if not (paths := list_folder(check_folder(folder), stop)):
        raise no_images(folder)
    return paths
