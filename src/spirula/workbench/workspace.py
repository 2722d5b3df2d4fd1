"""The one folder in which the workbench writes, and its link to the folder of images."""

import hashlib
import json
import os
import shutil
import threading
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from spirula import defaults
from spirula.aliases import FilePath
from spirula.atomic import replacing
from spirula.errors import SpirulaError, StoreError
from spirula.images.folders import require_images
from spirula.images.names import numbered
from spirula.search.stamps import digest_of

_SETTINGS, _SEEN = "workspace.json", "seen-images.json"
_TEMPORARY = ".spirula-*.tmp"
_SAMPLED_FILES = 16
_CHOOSE_ANOTHER = "choose another folder with --workspace"


def default_location(images: FilePath) -> Path:
    """NAME-spirula in the current folder. If that lies among the images, it is beside their folder instead.

    If there is none yet, a workspace there that holds the work on these images under a former name is taken up.
    """
    images, here = Path(images).resolve(), Path.cwd().resolve()
    usual = (images.parent if here.is_relative_to(images) else here) / f"{images.name}-spirula"
    for other in [] if usual.exists() else sorted(usual.parent.glob("*-spirula")):
        with suppress(StoreError, OSError):
            if settings := _read_settings(other):
                former = other / settings["images"]
                is_vacated = not former.exists() or former.samefile(images)
                if is_vacated and _has_same_images(_read_seen(other), images):
                    return other
    return usual


class Workspace:
    """Creates or opens the folder `location` for work on `images`, and locks it against a second server."""

    def __init__(self, location: FilePath, images: FilePath) -> None:
        require_images(images)
        self.path, self.images = Path(location).resolve(), Path(images).resolve()
        self.index_file = self.path / defaults.INDEX_FILE
        self.labels_file, self.labels_model = self.path / "labels.csv", self.path / "labels.model"
        self.strokes_folder, self.strokes_model = self.path / "strokes", self.path / "strokes.model"
        self.good_file, self.good_model = self.path / "good.csv", self.path / "good.model"
        self._settings_lock = threading.Lock()
        self._settings = _read_settings(self.path)
        # Where the images were last time. The tables' paths lead there until they have been rewritten.
        self.former_images = Path(os.path.normpath(self.path / self._settings.get("images", self.images)))
        self._check_is_ours()
        self._lock = self._take_lock()
        # A server that was killed in the middle of a write leaves a temporary file.
        for leftover in [*self.path.glob(_TEMPORARY), *self.strokes_folder.rglob(_TEMPORARY)]:
            leftover.unlink()
        if not self._settings:
            self.record_images()

    def close(self) -> None:
        self._lock.release()

    def setting(self, name: str, default: float) -> float:
        return float(self._settings.get(name, default))

    def store(self, **settings: object) -> None:
        with self._settings_lock:
            with replacing(self.path / _SETTINGS) as file:
                file.write(json.dumps(self._settings | settings, indent=2).encode())
            self._settings |= settings

    def record_images(self) -> None:
        self.store(images=self.relative(self.images))

    def seen_images(self) -> dict[Path, str]:
        """The digest of each image at the time when labels and strokes were last matched with the images."""
        return {self.images / name: digest for name, digest in _read_seen(self.path).items()}

    def record_seen_images(self, digests: Mapping[Path, str]) -> None:
        names = {path.relative_to(self.images).as_posix(): digest for path, digest in digests.items()}
        with replacing(self.path / _SEEN) as file:
            file.write(json.dumps(names, indent=0).encode())

    def record_training(self, model: Path, inputs: object) -> None:
        """Note what the model in this file has learnt from, in any form whose `repr` is the same at every start."""
        self.store(**{model.name: _digest(inputs)})

    def has_learnt(self, model: Path, inputs: object) -> bool:
        """Whether the saved model is up to date. It is not if the server was killed before training ended."""
        return bool(self._settings.get(model.name, _digest([])) == _digest(inputs))

    def relative(self, path: Path) -> str:
        """The way from this folder to `path`, so that the two can move together."""
        return (path.relative_to(self.path, walk_up=True) if path.anchor == self.path.anchor else path).as_posix()

    def back_up(self, path: Path) -> None:
        """Copy a file that was edited elsewhere, before it is rewritten without what the workbench does not keep."""
        (folder := self.path / "backups").mkdir(exist_ok=True)
        name = next(name for name in numbered(path.stem, path.suffix) if not (folder / name).exists())
        shutil.copyfile(path, folder / name)

    def _check_is_ours(self) -> None:
        if not self._settings:
            outputs = self.path / _SEEN, self.index_file, self.labels_model, self.strokes_model, self.good_model
            if taken := [path.name for path in outputs if path.exists()]:
                raise SpirulaError(f"{self.path} already holds {taken[0]}, which would be replaced; {_CHOOSE_ANOTHER}")
        elif self.former_images != self.images and not _has_same_images(_read_seen(self.path), self.images):
            raise SpirulaError(f"{self.path} holds work on other images, {self.former_images}; {_CHOOSE_ANOTHER}")

    def _take_lock(self) -> FileLock:
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            lock = FileLock(self.path / ".spirula-lock", thread_local=False)
            lock.acquire(timeout=0)
        except Timeout:
            raise SpirulaError(f"another server is using {self.path}; open its page, or stop it first") from None
        except OSError as problem:
            raise SpirulaError(f"cannot save work in {self.path} ({problem.strerror}); {_CHOOSE_ANOTHER}") from None
        return lock


def stamp_of(path: Path) -> tuple[int, int, int] | None:
    """A value that changes whenever the file is written or replaced. It is None if there is no such file."""
    try:
        status = path.stat()
    except FileNotFoundError:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns


def _digest(inputs: object) -> str:
    return hashlib.sha256(ascii(inputs).encode()).hexdigest()[:32]


def _read_object(path: Path, *required: str) -> dict[str, Any]:
    """A JSON file of the workspace, or nothing if there is none yet."""
    try:
        found = dict(json.loads(path.read_bytes()))
        return found | {name: os.fspath(found[name]) for name in required}
    except FileNotFoundError, NotADirectoryError:
        return {}
    except KeyError, TypeError, ValueError:
        raise StoreError(f"{path} is damaged, or another program's; restore it, or {_CHOOSE_ANOTHER}") from None


def _read_settings(workspace: Path) -> dict[str, Any]:
    return _read_object(workspace / _SETTINGS, "images")


def _read_seen(workspace: Path) -> dict[str, str]:
    return _read_object(workspace / _SEEN)


def _has_same_images(seen: dict[str, str], folder: Path) -> bool:
    """Whether most of a sample of the images that were seen are in `folder`, under the same names."""
    sample = list(seen)[:: len(seen) // _SAMPLED_FILES + 1]
    digests = {name: digest_of(os.fspath(folder / name)) for name in sample}
    matches = [name for name, found in digests.items() if isinstance(found, bytes) and found.hex() == seen[name]]
    return 2 * len(matches) > len(sample)
