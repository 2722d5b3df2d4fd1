"""Keep track of the folders of an index, even when they or the index move.

Each folder is recorded twice: relative to the index's file, and as an absolute path. So the index still finds its
folders if it moves together with them, or without them.
"""

import os
import shlex
import unicodedata
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from spirula.aliases import FilePath
from spirula.errors import SpirulaError
from spirula.images.folders import has_images, identity, is_skipped
from spirula.search.store import Store

_SAMPLED_FILES = 16  # this many recorded files are looked for, to tell whether a folder is the recorded one


class Scope(NamedTuple):
    """A recorded folder, or a part of one."""

    folder: int  # the id of the recorded folder
    root: str  # its present path
    prefix: bytes = b""  # the sub-folder with which the stored paths start, ending in "/"; empty for the whole folder

    @property
    def condition(self) -> tuple[str, tuple[object, ...]]:
        """The SQL condition that selects these rows of `images`, and its parameters."""
        if not self.prefix:
            return "folder = ?", (self.folder,)
        end = self.prefix[:-1] + b"0"  # "0" is the byte after "/", so this range holds every path with the prefix
        return "folder = ? AND path >= ? AND path < ?", (self.folder, self.prefix, end)


def encode(path: str) -> bytes:
    """Return a path as it is stored: in bytes, with forward slashes on every system."""
    return os.fsencode(path.replace(os.sep, "/"))


def decode(path: bytes) -> str:
    return os.fsdecode(path).replace("/", os.sep)


def locate(store: Store) -> dict[int, str]:
    """Map the id of each recorded folder to its present path."""
    folder_paths = {}
    for folder, relative, absolute in store.rows("SELECT id, relative, absolute FROM folders ORDER BY id"):
        alongside = os.path.normpath(os.path.join(store.home, decode(relative)))
        original = decode(absolute)
        folder_paths[folder] = alongside
        if alongside != original:
            # The index has moved. If it was copied with its folder, it serves that copy, even after a few files have
            # changed. The original is used only if the copy lacks at least half the files and the original matches
            # better.
            quality = _match_quality(store, folder, alongside)
            if quality[0] <= 0.5 and quality < _match_quality(store, folder, original):
                folder_paths[folder] = original
    return folder_paths


def path_maker(store: Store, folder_paths: dict[int, str]) -> Callable[[int, bytes], str]:
    """Return a function from a stored folder id and path to the whole path. `folder_paths` come from `locate`."""
    tops = {folder: os.path.join(root, "") for folder, root in folder_paths.items()}

    def whole_path(folder: int, path: bytes) -> str:
        if folder not in tops or not isinstance(path, bytes):
            raise store.damaged("a path has changed")
        return tops[folder] + decode(path)

    return whole_path


def resolve(store: Store, folder: FilePath) -> str:
    """Return the canonical path of a folder, which may have several through links or on a disk that ignores case."""
    path = Path(os.path.realpath(folder))
    if not path.is_dir():
        return os.fspath(path)
    spelt = Path(path.anchor)
    for name in path.parts[1:]:
        spelt /= _listed_name(spelt, name)
    # A recorded folder that has become a link has moved, and is found under its new name.
    present = [root for root in locate(store).values() if os.path.isdir(root) and os.path.realpath(root) == root]
    recorded = {identity(root): root for root in reversed(present)}
    for outer in reversed([spelt, *spelt.parents]):
        if (root := recorded.get(identity(outer))) is not None:
            return os.fspath(root / spelt.relative_to(outer))
    return os.fspath(spelt)


def resolve_link(store: Store, folder: FilePath) -> str:
    """Like `resolve`, but keep a link that lies in a recorded folder, since its entries are stored under its name."""
    parent, name = os.path.split(os.path.abspath(folder))
    link = os.path.join(resolve(store, parent), name)
    if os.path.islink(link) and (scope := find(store, link)) is not None:
        condition, parameters = scope.condition
        if store.value(f"SELECT 1 FROM images WHERE {condition} LIMIT 1", *parameters):
            return link
    return resolve(store, folder)


def find(store: Store, path: str) -> Scope | None:
    """Return the scope of `path` in the recorded folder that is or contains it, or None if there is none."""
    for folder, root in locate(store).items():
        if (prefix := _prefix(root, path)) is not None:
            return Scope(folder, root, prefix)
    return None


def inside(store: Store, path: str) -> list[Scope]:
    """Return the recorded folders that lie below `path`. Each one's `prefix` is its location relative to `path`."""
    return [Scope(folder, root, prefix) for folder, root in locate(store).items() if (prefix := _prefix(path, root))]


def scopes_of(store: Store, folder: FilePath) -> list[Scope]:
    """Return the scopes of everything that the index holds below a folder, which need not exist."""
    path = resolve_link(store, folder)
    found = find(store, path)
    scopes = [found] if found else [each._replace(prefix=b"") for each in inside(store, path)]
    if not scopes:
        raise SpirulaError(f"{folder}: it is not in {store.path}; `spirula info` lists the folders that are")
    return scopes


def require_present(store: Store, missing: Iterable[str]) -> None:
    """Raise an error if any `missing` file is on an unplugged drive, since a result without it could mislead."""
    tops = list(locate(store).values())
    seen = set()
    for path in missing:
        for folder in map(os.fspath, Path(path).parents):
            if folder in seen:
                break
            seen.add(folder)
            if (folder in tops or os.path.islink(folder)) and not has_images(folder):
                raise unplugged(store, folder, "its images cannot be compared")


def unplugged(store: Store, folder: str, outcome: str) -> SpirulaError:
    """Return the error for a folder that is missing or empty. `outcome` says what follows from that."""
    command = shlex.join(["spirula", "forget", os.path.abspath(folder), "--index", str(store.path)])
    return SpirulaError(
        f"{folder}: the folder {'shows no images' if os.path.isdir(folder) else 'is missing'}, so {outcome}; "
        f"plug its drive in, or drop them with: {command}"
    )


def register(store: Store, path: str) -> Scope:
    """Record the folder at `path`, and merge into it any recorded folders below it. Call it in a write transaction."""
    scope = find(store, path) or Scope(_renamed(store, path) or _new_folder(store), path)
    location = (encode(_relative(scope.root, store.home)), encode(scope.root), str(os.stat(scope.root).st_ino))
    store.rows(
        "UPDATE folders SET (relative, absolute, inode) = (?1, ?2, ?3) "
        "WHERE id = ?4 AND (relative, absolute, inode) != (?1, ?2, ?3)",
        *(*location, scope.folder),
    )
    # An earlier release may have recorded this folder twice, under two spellings.
    aliases = [
        Scope(*each) for each in locate(store).items() if each[0] != scope.folder and _is_same(each[1], scope.root)
    ]
    for child in inside(store, scope.root) + aliases:
        store.rows(
            "UPDATE OR REPLACE images SET folder = ?, path = CAST(? || path AS BLOB) WHERE folder = ?",
            *(scope.folder, child.prefix, child.folder),
        )
        store.rows("DELETE FROM folders WHERE id = ?", child.folder)
    return scope


def _listed_name(folder: Path, name: str) -> str:
    """Return `name` as the disk spells it, which may differ in case or in Unicode normalisation."""

    def folded(text: str) -> str:
        return unicodedata.normalize("NFC", text).casefold()

    with suppress(OSError):
        if name not in (names := os.listdir(folder)):
            return next((each for each in names if folded(each) == folded(name)), name)
    return name


def _is_same(one: str, other: str) -> bool:
    return os.path.isdir(one) and identity(one) == identity(other)


def _new_folder(store: Store) -> int:
    store.rows("INSERT INTO folders (relative, absolute, inode) VALUES (x'', x'', '')")
    return int(store.value("SELECT last_insert_rowid()"))


def _renamed(store: Store, path: str) -> int | None:
    """Return the id of the recorded folder that was renamed to `path`. A copy has another inode, and does not count."""
    folder_paths = locate(store)
    for (folder,) in store.rows("SELECT id FROM folders WHERE inode = ?", str(os.stat(path).st_ino)):
        if _match_quality(store, folder, path)[0] > 0.5 > _match_quality(store, folder, folder_paths[folder])[0]:
            return int(folder)
    return None


def _match_quality(store: Store, folder: int, location: str) -> tuple[float, bool]:
    """Return the share of a sample of recorded files that `location` has at the same size, and if it exists."""
    sampled = store.rows("SELECT path, stamp FROM images WHERE folder = ? LIMIT ?", folder, _SAMPLED_FILES)
    found = 0
    for path, stamp in sampled:
        with suppress(OSError):
            size = os.stat(os.path.join(location, decode(path))).st_size
            if stamp.startswith(f"{size} "):
                found += 1
    return found / max(len(sampled), 1), os.path.isdir(location)


def _prefix(outer: str, inner: str) -> bytes | None:
    """Return the stored form of `inner` relative to `outer`, or None if a walk of `outer` would not reach it."""
    top, below = os.path.join(outer, ""), os.path.join(inner, "")
    rest = below.removeprefix(top)
    return encode(rest) if below.startswith(top) and not any(map(is_skipped, rest.split(os.sep)[:-1])) else None


def _relative(path: str, start: str) -> str:
    try:
        return os.path.relpath(path, start)
    except ValueError:  # another drive, on Windows
        return path
