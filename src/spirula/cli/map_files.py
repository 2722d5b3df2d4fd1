"""The files that `spirula map` writes: their names, the checks before the work, and the writing."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

from spirula.cli import files
from spirula.cli.image_outputs import ImageOutputs, Source, is_tiff, output_of_page
from spirula.cli.outputs import Output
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


class MapFiles:
    """The outputs of one command. The constructor checks them all, so call it before any slow work.

    A table holds all the images, a TIFF file the pages of one image, and any other file one page. With `named`, each
    image's name is added to the names of its files.
    """

    def __init__(
        self, wanted: Sequence[tuple[str, Path]], sources: Sequence[Source], named: bool, force: bool, model: Path
    ) -> None:
        self._sources = sources
        self._named = named
        outputs = ImageOutputs(sources, named, force, model)
        self._tables: list[Output] = []
        self._of_source: list[list[tuple[str, list[Output]]]] = [[] for _ in sources]
        for kind, path in wanted:
            if path.suffix.lower() == TABLE_SUFFIX:
                self._tables.append(outputs.one(kind, _SUFFIXES[kind], path))
                continue
            for own, checked in zip(self._of_source, outputs.of_each(kind, _SUFFIXES[kind], path), strict=True):
                own.append((kind, checked))

    def paths(self, source: int, page: int) -> list[Path]:
        """Return the files that hold one page of a source, apart from the tables."""
        return [output_of_page(outputs, page).path for _, outputs in self._of_source[source]]

    @contextmanager
    def tables(self, with_page: bool) -> Iterator[list[Callable[[TextureMap], None]]]:
        """Open the tables, and yield for each one a function that adds a map's regions to it."""
        with ExitStack() as stack:
            paths = (stack.enter_context(table.writing()) for table in self._tables)
            yield [stack.enter_context(region_table(path, self._named, with_page)) for path in paths]

    @contextmanager
    def of_source(self, source: int) -> Iterator[Callable[[int, TextureMap], None]]:
        """Yield a function that writes the map of one page. An error on any page discards the TIFF files."""

        def write(page: int, found: TextureMap) -> None:
            for add in tiffs:
                add(found)
            for kind, outputs in others:
                with outputs[page].writing() as path:
                    _SAVERS[kind](found, path)

        tiffs, others = [], []
        with ExitStack() as stack:
            for kind, outputs in self._of_source[source]:
                if is_tiff(outputs[0].path):
                    path = stack.enter_context(outputs[0].writing())
                    tiffs.append(stack.enter_context(map_tiff(path, _TIFF_CONTENTS[kind], self._sources[source].pages)))
                else:
                    others.append((kind, outputs))
            yield write
