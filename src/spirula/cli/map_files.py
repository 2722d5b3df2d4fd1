"""The files that `spirula map` writes: their names, the checks before the work, and the writing."""

import os
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from spirula.aliases import FilePath
from spirula.cli import files
from spirula.cli.outputs import Output
from spirula.errors import OptionError
from spirula.images.arrays import is_path
from spirula.images.names import numbered, tidy
from spirula.maps import TextureMap
from spirula.maps.region_files import GEOJSON_SUFFIXES, TABLE_SUFFIX, region_table
from spirula.maps.tiff_files import TIFF_SUFFIXES, labels_of, map_tiff, probabilities_of

OVERLAY, LABELS, PROBABILITIES, REGIONS = "overlay", "label image", "image of probabilities", "file of regions"

_SUFFIXES = {
    OVERLAY: (".png", ".jpg", ".jpeg"),
    LABELS: (".png", *TIFF_SUFFIXES),
    PROBABILITIES: TIFF_SUFFIXES,
    REGIONS: (*GEOJSON_SUFFIXES, TABLE_SUFFIX),
}
_TIFF_CONTENTS = {LABELS: labels_of, PROBABILITIES: probabilities_of}
_SAVERS: dict[str, Callable[[TextureMap, Path], None]] = {
    LABELS: TextureMap.save_labels,
    REGIONS: TextureMap.save_regions,
    OVERLAY: lambda found, path: files.write_picture(path, found.overlay()),
}


class Source(NamedTuple):
    path: str
    pages: int  # that are to be mapped
    mask: Any = None


class MapFiles:
    """Making one checks every output, so make it before the work.

    A table holds all the images, a TIFF file the pages of one image, and any other file one page. With `named`, each
    image's name is added to the names of its files.
    """

    def __init__(
        self, wanted: Sequence[tuple[str, Path]], sources: Sequence[Source], named: bool, force: bool, model: Path
    ) -> None:
        self._sources, self._named, self._force = sources, named, force
        inputs = [model, *(path for source in sources for path in (source.path, source.mask) if is_path(path))]
        self._inputs = {_identity(path): path for path in inputs}
        self._taken: set[str] = set()
        self._tables: list[Output] = []
        self._of_source: list[list[tuple[str, list[Output]]]] = [[] for _ in sources]
        tags = _tags(sources) if named else [""] * len(sources)
        for kind, path in wanted:
            if path.suffix.lower() == TABLE_SUFFIX or path.suffix.lower() not in _SUFFIXES[kind]:
                self._tables.append(self._checked(kind, path))  # a wrong name is refused as it was given
                continue
            for own, source, tag in zip(self._of_source, sources, tags, strict=True):
                endings = [""] if _is_tiff(path) else _page_endings(source.pages)
                own.append((kind, [self._checked(kind, path.with_stem(path.stem + tag + end)) for end in endings]))

    def paths(self, source: int, page: int) -> list[Path]:
        """The files that hold one page of a source, apart from the tables."""
        return [outputs[0 if len(outputs) == 1 else page].path for _, outputs in self._of_source[source]]

    @contextmanager
    def tables(self, with_page: bool) -> Iterator[list[Callable[[TextureMap], None]]]:
        """For each table, a function that adds a map's regions."""
        with ExitStack() as stack:
            paths = (stack.enter_context(table.writing()) for table in self._tables)
            yield [stack.enter_context(region_table(path, self._named, with_page)) for path in paths]

    @contextmanager
    def of_source(self, source: int) -> Iterator[Callable[[int, TextureMap], None]]:
        """A function that writes the map of one page. A TIFF file takes its place only when it has all its pages."""

        def write(page: int, found: TextureMap) -> None:
            for add in tiffs:
                add(found)
            for kind, outputs in others:
                with outputs[page].writing() as path:
                    _SAVERS[kind](found, path)

        tiffs, others = [], []
        with ExitStack() as stack:
            for kind, outputs in self._of_source[source]:
                if _is_tiff(outputs[0].path):
                    path = stack.enter_context(outputs[0].writing())
                    tiffs.append(stack.enter_context(map_tiff(path, _TIFF_CONTENTS[kind], self._sources[source].pages)))
                else:
                    others.append((kind, outputs))
            yield write

    def _checked(self, kind: str, path: Path) -> Output:
        # Some disks take names that differ only in case for the same.
        if (name := os.path.realpath(path).casefold()) in self._taken:
            raise OptionError(f"{path} is given for two outputs: choose two names")
        self._taken.add(name)
        return Output(path, kind, _SUFFIXES[kind], self._force, self._inputs.get(_identity(path)))


def _is_tiff(path: Path) -> bool:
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
