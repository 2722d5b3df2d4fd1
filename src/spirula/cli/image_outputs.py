"""The names of the files that a command writes for each of its images, and their checks before the work."""

import os
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from spirula.aliases import FilePath
from spirula.cli.outputs import Output
from spirula.errors import OptionError
from spirula.images.arrays import is_path
from spirula.images.names import numbered, tidy
from spirula.maps.tiff_files import TIFF_SUFFIXES


class Source(NamedTuple):
    path: str
    pages: int  # that are to be used
    mask: Any = None


class ImageOutputs:
    """No output may be an input, or another output. With `named`, each image's name is added to those of its files."""

    def __init__(self, sources: Sequence[Source], named: bool, force: bool, *others: Path | None) -> None:
        self._sources, self._force = sources, force
        inputs = [*others, *(path for source in sources for path in (source.path, source.mask))]
        self._inputs = {_identity(path): path for path in inputs if is_path(path)}
        self._taken: set[str] = set()
        self._tags = _tags(sources) if named else [""] * len(sources)

    def one(self, kind: str, suffixes: Sequence[str], path: Path) -> Output:
        """A file that holds all the images."""
        # Some disks take names that differ only in case for the same.
        if (name := os.path.realpath(path).casefold()) in self._taken:
            raise OptionError(f"{path} is given for two outputs: choose two names")
        self._taken.add(name)
        return Output(path, kind, suffixes, self._force, self._inputs.get(_identity(path)))

    def of_each(self, kind: str, suffixes: Sequence[str], path: Path) -> list[list[Output]]:
        """For each source, a TIFF file that holds all its pages, or another file for each page."""
        if path.suffix.lower() not in suffixes:
            self.one(kind, suffixes, path)  # a wrong name is refused as it was given
        return [
            [
                self.one(kind, suffixes, path.with_stem(path.stem + tag + ending))
                for ending in ([""] if is_tiff(path) else _page_endings(source.pages))
            ]
            for source, tag in zip(self._sources, self._tags, strict=True)
        ]


def is_tiff(path: Path) -> bool:
    return path.suffix.lower() in TIFF_SUFFIXES


def _identity(path: FilePath) -> tuple[int, int] | None:
    """It finds an output among thousands of inputs without comparing it with each."""
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_dev, status.st_ino


def _page_endings(count: int) -> list[str]:
    return [""] if count == 1 else [f"-{page:0{len(str(count - 1))}}" for page in range(count)]


def _tags(sources: Sequence[Source]) -> list[str]:
    """What each image adds to the names of its files: its own name, after its folder's if another image shares it.

    >>> _tags([Source(path, 1) for path in ["x/a.png", "y/A.png", "y/a.jpg", "y/b.png"]])
    ['-x-a', '-y-A', '-y-a (2)', '-b']
    """
    paths = [Path(os.path.abspath(source.path)) for source in sources]
    stems = Counter(_folded(path.stem) for path in paths)
    tags, taken = [], set[str]()
    for path, source in zip(paths, sources, strict=True):
        name = path.stem if stems[_folded(path.stem)] == 1 else f"{path.parent.name}-{path.stem}"
        for tag in numbered(f"-{name}"):
            claimed = {_folded(tag + ending) for ending in ["", *_page_endings(source.pages)]}
            if taken.isdisjoint(claimed):
                break
        taken |= claimed
        tags.append(tag)
    return tags


def _folded(name: str) -> str:
    return tidy(name).casefold()
