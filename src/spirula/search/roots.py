"""The folders of an index, and where they are now.

A folder is recorded both from the index's own place and from the top of the file system. So the index may move with
its folders, or without them.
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

_WITNESSES = 16  # files that are looked for, to tell whether a folder is the recorded one


class Scope(NamedTuple):
    """A recorded folder, or a part of one."""

    folder: int
    root: str
    prefix: bytes = b""  # of the stored paths

    @property
    def condition(self) -> tuple[str, tuple[object, ...]]:
        """The SQL and its parameters that select the images here."""
        if not self.prefix:
            return "folder = ?", (self.folder,)
        return "folder = ? AND path >= ? AND path < ?", (self.folder, self.prefix, self.prefix[:-1] + b"0")  # "/" + 1


def encode(path: str) -> bytes:
    return os.fsencode(path.replace(os.sep, "/"))


def decode(path: bytes) -> str:
    return os.fsdecode(path).replace("/", os.sep)


def locate(store: Store) -> dict[int, str]:
    """The present path of each recorded folder."""
    places = {}
    for folder, relative, absolute in store.rows("SELECT id, relative, absolute FROM folders ORDER BY id"):
        alongside, before = os.path.normpath(os.path.join(store.home, decode(relative))), decode(absolute)
        # An index that was copied with its folder serves the copy, even after a few of its files have changed.
        if alongside != before and (near := _evidence(store, folder, alongside))[0] <= 0.5:
            alongside = before if near < _evidence(store, folder, before) else alongside
        places[folder] = alongside
    return places


def path_maker(store: Store, places: dict[int, str]) -> Callable[[int, bytes], str]:
    """A function from a stored folder and path to the file's whole path. `places` are those of `locate`."""
    tops = {folder: os.path.join(root, "") for folder, root in places.items()}

    def whole_path(folder: int, path: bytes) -> str:
        if folder not in tops or not isinstance(path, bytes):
            raise store.damaged("a path has changed")
        return tops[folder] + decode(path)

    return whole_path


def resolve(store: Store, folder: FilePath) -> str:
    """The one path of a folder that has several: through links, or on a disk that ignores case."""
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
    """`resolve`, except that a link within a recorded folder stays one, as its entries are filed under its name."""
    parent, name = os.path.split(os.path.abspath(folder))
    link = os.path.join(resolve(store, parent), name)
    if os.path.islink(link) and (scope := find(store, link)) is not None:
        condition, parameters = scope.condition
        if store.value(f"SELECT 1 FROM images WHERE {condition} LIMIT 1", *parameters):
            return link
    return resolve(store, folder)


def find(store: Store, path: str) -> Scope | None:
    """The recorded folder that is `path`, or whose walk passes through it."""
    for folder, root in locate(store).items():
        if (prefix := _prefix(root, path)) is not None:
            return Scope(folder, root, prefix)
    return None


def inside(store: Store, path: str) -> list[Scope]:
    """The recorded folders that a walk of `path` passes through, each with its prefix below `path`."""
    return [Scope(folder, root, prefix) for folder, root in locate(store).items() if (prefix := _prefix(path, root))]


def scopes_of(store: Store, folder: FilePath) -> list[Scope]:
    """All that the index holds below a folder, which need not exist."""
    path = resolve_link(store, folder)
    found = find(store, path)
    if not (scopes := [found] if found else [each._replace(prefix=b"") for each in inside(store, path)]):
        raise SpirulaError(f"{folder}: it is not in {store.path}; `spirula info` lists the folders that are")
    return scopes


def require_present(store: Store, missing: Iterable[str]) -> None:
    """Refuse to go on if some files are missing because their drive is: they were not deleted, and may well count."""
    tops, seen = list(locate(store).values()), set()
    for path in missing:
        for folder in map(os.fspath, Path(path).parents):
            if folder in seen:
                break
            seen.add(folder)
            if (folder in tops or os.path.islink(folder)) and not has_images(folder):
                raise unplugged(store, folder, "its images cannot be compared")


def unplugged(store: Store, folder: str, outcome: str) -> SpirulaError:
    command = shlex.join(["spirula", "forget", os.path.abspath(folder), "--index", str(store.path)])
    return SpirulaError(
        f"{folder}: the folder {'shows no images' if os.path.isdir(folder) else 'is missing'}, so {outcome}; "
        f"plug its drive in, or drop them with: {command}"
    )


def register(store: Store, path: str) -> Scope:
    """Record the folder at `path`, which takes over those that lie in it. Call it in a write transaction."""
    scope = find(store, path) or Scope(_renamed(store, path) or _new_folder(store), path)
    place = (encode(_relative(scope.root, store.home)), encode(scope.root), str(os.stat(scope.root).st_ino))
    store.rows(
        "UPDATE folders SET (relative, absolute, inode) = (?1, ?2, ?3) "
        "WHERE id = ?4 AND (relative, absolute, inode) != (?1, ?2, ?3)",
        *(*place, scope.folder),
    )
    # An earlier release may have recorded this folder twice, under two spellings.
    twins = [
        Scope(*each) for each in locate(store).items() if each[0] != scope.folder and _is_same(each[1], scope.root)
    ]
    for child in inside(store, scope.root) + twins:
        store.rows(
            "UPDATE OR REPLACE images SET folder = ?, path = CAST(? || path AS BLOB) WHERE folder = ?",
            *(scope.folder, child.prefix, child.folder),
        )
        store.rows("DELETE FROM folders WHERE id = ?", child.folder)
    return scope


def _listed_name(folder: Path, name: str) -> str:
    """`name` as the disk itself spells it."""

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
    """The recorded folder that has become `path`. A mere copy has another inode, and is another folder."""
    places = locate(store)
    for (folder,) in store.rows("SELECT id FROM folders WHERE inode = ?", str(os.stat(path).st_ino)):
        if _evidence(store, folder, path)[0] > 0.5 > _evidence(store, folder, places[folder])[0]:
            return int(folder)
    return None


def _evidence(store: Store, folder: int, place: str) -> tuple[float, bool]:
    """The share of some recorded files that `place` holds in their recorded sizes, and whether it exists."""
    witnesses = store.rows("SELECT path, stamp FROM images WHERE folder = ? LIMIT ?", folder, _WITNESSES)
    found = 0
    for path, stamp in witnesses:
        with suppress(OSError):
            found += stamp.startswith(f"{os.stat(os.path.join(place, decode(path))).st_size} ")
    return found / max(len(witnesses), 1), os.path.isdir(place)


def _prefix(outer: str, inner: str) -> bytes | None:
    top, below = os.path.join(outer, ""), os.path.join(inner, "")
    rest = below.removeprefix(top)
    return encode(rest) if below.startswith(top) and not any(map(is_skipped, rest.split(os.sep)[:-1])) else None


def _relative(path: str, start: str) -> str:
    try:
        return os.path.relpath(path, start)
    except ValueError:  # another drive, on Windows
        return path
