"""The files that `spirula inspect` writes."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from PIL import Image

from spirula.cli import files
from spirula.cli.image_outputs import ImageOutputs, Source, is_tiff
from spirula.images.raster import Raster
from spirula.inspection import Inspection
from spirula.maps.tiff_files import TIFF_SUFFIXES, Content, tiff_pages
from spirula.reports.heat import overlay

_HEAT_SUFFIXES = (".png", ".jpg", ".jpeg", *TIFF_SUFFIXES)
_OF_THE_WORST = ("left", "top", "right", "bottom", "kind")


class _MissingPageError(Exception):
    """It discards a TIFF file whose pages would not match those of its image."""


class HeatFiles:
    """Making one checks every output, so make it before the work."""

    def __init__(self, wanted: Sequence[Path], sources: Sequence[Source], outputs: ImageOutputs) -> None:
        self._sources, self._missing = sources, [source.pages for source in sources]
        self._outputs = [outputs.of_each("heat map", _HEAT_SUFFIXES, path) for path in wanted]

    def paths(self, source: int, page: int) -> list[Path]:
        """The files that have been written for one page of a source."""
        paths = (each[source][0 if len(each[source]) == 1 else page].path for each in self._outputs)
        return [path for path in paths if not (is_tiff(path) and self._missing[source])]

    @contextmanager
    def of_source(self, source: int) -> Iterator[Callable[[int, Raster, Inspection], None]]:
        """A function that writes the heat of one page. A TIFF file takes its place only when it has all its pages."""

        def write(page: int, raster: Raster, found: Inspection) -> None:
            for outputs in pictures:
                with outputs[page].writing() as path:
                    files.write_picture(path, Image.fromarray(overlay(raster, found)))
            for add in tiffs:
                add(raster, Content(found.read_heat, {"photometric": "minisblack"}, []))
            self._missing[source] -= 1

        own = [each[source] for each in self._outputs]
        pictures = [outputs for outputs in own if not is_tiff(outputs[0].path)]
        with suppress(_MissingPageError), ExitStack() as stack:
            paths = (stack.enter_context(first.writing()) for first, *_ in own if is_tiff(first.path))
            tiffs = [stack.enter_context(tiff_pages(path, self._sources[source].pages)) for path in paths]
            yield write
            if self._missing[source]:
                raise _MissingPageError


def write_table(path: Path, records: list[dict[str, Any]]) -> None:
    """A row for each image, with the area of all its defects, and the box and kind of the worst."""
    names = [name for name in records[0] if name not in ("defects", "files")]

    def row(record: dict[str, Any]) -> list[object]:
        defects = record["defects"]
        worst = [*defects[0]["box"], defects[0]["kind"]] if defects else [None] * len(_OF_THE_WORST)
        return [*map(record.get, names), len(defects), sum(each["area"] for each in defects), *worst]

    files.write_image_table(path, [*names, "defects", "area", *_OF_THE_WORST], map(row, records))
