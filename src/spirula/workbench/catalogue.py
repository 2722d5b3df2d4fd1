"""The images of the served folder, as the index last saw them."""

from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path


class Catalogue:
    """`entries` pairs each path with its id in the index. Files with the same bytes have the same id."""

    def __init__(self, entries: Iterable[tuple[Path, int]] = ()) -> None:
        self.ids = dict(entries)
        self.paths = list(self.ids)
        self._paths_by_id: dict[int, list[Path]] = defaultdict(list)
        for path, number in self.ids.items():
            self._paths_by_id[number].append(path)

    def __contains__(self, path: Path) -> bool:
        return path in self.ids

    def __len__(self) -> int:
        return len(self.paths)

    def with_identical(self, paths: Iterable[Path]) -> list[Path]:
        """The files, and all others that have the same bytes as one of them."""
        return list(dict.fromkeys(twin for path in paths for twin in self._paths_by_id[self.ids[path]]))

    def renames_since(self, before: Catalogue) -> dict[Path, Path]:
        """The new path of each file that has been renamed or moved within the folder."""
        renames: dict[Path, Path] = {}
        for number, old_paths in before._paths_by_id.items():
            gone = [path for path in old_paths if path not in self]
            appeared = [path for path in self._paths_by_id.get(number, []) if path not in before]
            renames.update(zip(gone, appeared, strict=False))
        return renames
