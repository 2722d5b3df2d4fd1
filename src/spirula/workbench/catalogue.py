"""The images of the served folder, as the index last saw them, and how they have changed since the time before."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple


class Changes(NamedTuple):
    moved: dict[Path, Path]  # each picture's old path and its new one; two files may have swapped names
    overwritten: set[Path]  # whose picture has gone, and has been replaced by another of the folder's
    copied: dict[Path, Path]  # each new copy, and a file that has the same bytes and was there before


class Catalogue:
    """`digests` has the hash of each file's bytes."""

    def __init__(self, digests: Mapping[Path, str]) -> None:
        self.digests = digests
        self.paths = list(digests)
        self._paths_by_digest: dict[str, list[Path]] = defaultdict(list)
        for path, digest in digests.items():
            self._paths_by_digest[digest].append(path)

    def __contains__(self, path: Path) -> bool:
        return path in self.digests

    def __len__(self) -> int:
        return len(self.paths)

    def with_identical(self, paths: Iterable[Path]) -> list[Path]:
        """The files, and all others that have the same bytes as one of them."""
        return list(dict.fromkeys(twin for path in paths for twin in self._paths_by_digest[self.digests[path]]))

    def changes_since(self, before: Catalogue) -> Changes:
        """A file whose bytes are new to the folder is taken to have been edited, and so is no change."""
        changes = Changes({}, set(), {})
        for digest, old_paths in before._paths_by_digest.items():
            new_paths = self._paths_by_digest.get(digest, [])
            left = [path for path in old_paths if self.digests.get(path) != digest]
            arrived = [path for path in new_paths if before.digests.get(path) != digest]
            changes.moved.update(zip(left, arrived, strict=False))
            changes.overwritten.update(path for path in arrived if path in before)
            if copies := arrived[len(left) :]:
                original = next(path for path in new_paths if path not in copies)
                changes.copied.update(dict.fromkeys(copies, original))
        changes.overwritten.difference_update(changes.moved)
        return changes
