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
    """An input file of a command."""

    path: str
    pages: int  # how many of its pages will be processed
    mask: Any = None


class ImageOutputs:
    """Names a command's output files, and checks that none would overwrite an input or another output.

    If `named` is true, each image's name is added to the names of its files, so "heat.png" becomes "heat-roll7.png".
    `others` are further input files, such as the model.
    """

    def __init__(self, sources: Sequence[Source], named: bool, force: bool, *others: Path | None) -> None:
        self._sources = sources
        self._force = force
        inputs = [*others, *(path for source in sources for path in (source.path, source.mask))]
        self._inputs = {_identity(path): path for path in inputs if is_path(path)}
        self._taken: set[str] = set()
        self._tags = _tags(sources) if named else [""] * len(sources)

    def one(self, kind: str, suffixes: Sequence[str], path: Path) -> Output:
        """Check and return a single output, such as a table of all the images."""
        name = os.path.realpath(path).casefold()  # Some file systems ignore case.
        if name in self._taken:
            raise OptionError(f"{path} is given for two outputs: choose two names")
        self._taken.add(name)
        return Output(path, kind, suffixes, self._force, self._inputs.get(_identity(path)))

    def of_each(self, kind: str, suffixes: Sequence[str], path: Path) -> list[list[Output]]:
        """Check and return each source's outputs: one TIFF file for all its pages, or else a file for each page."""
        if path.suffix.lower() not in suffixes:
            self.one(kind, suffixes, path)  # This raises an error that shows the name as the user typed it.
        outputs = []
        for source, tag in zip(self._sources, self._tags, strict=True):
            endings = [""] if is_tiff(path) else _page_endings(source.pages)
            outputs.append([self.one(kind, suffixes, path.with_stem(path.stem + tag + ending)) for ending in endings])
        return outputs


def output_of_page(outputs: Sequence[Output], page: int) -> Output:
    """Return the file that holds `page`, among those that `ImageOutputs.of_each` gave for one source."""
    return outputs[0] if len(outputs) == 1 else outputs[page]


def is_tiff(path: Path) -> bool:
    return path.suffix.lower() in TIFF_SUFFIXES


def _identity(path: FilePath) -> tuple[int, int] | None:
    """Return a key that all the names of one file share, or None if it does not exist.

    With it, an output is looked up among thousands of inputs without being compared with each.
    """
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_dev, status.st_ino


def _page_endings(count: int) -> list[str]:
    if count == 1:
        return [""]
    digits = len(str(count - 1))
    return [f"-{page:0{digits}}" for page in range(count)]


def _tags(sources: Sequence[Source]) -> list[str]:
    """Return the text that each image adds to the names of its output files.

    It is the image's name. Images that share a name get their folder's name too, and then a number if they need one.

    >>> _tags([Source(path, 1) for path in ["x/a.png", "y/A.png", "y/a.jpg", "y/b.png"]])
    ['-x-a', '-y-A', '-y-a (2)', '-b']
    """
    paths = [Path(os.path.abspath(source.path)) for source in sources]
    stems = Counter(_folded(path.stem) for path in paths)
    tags = []
    taken: set[str] = set()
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
