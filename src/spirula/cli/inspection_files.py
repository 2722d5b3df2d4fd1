"""The files that `spirula inspect` writes."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from PIL import Image

from spirula.cli import files
from spirula.cli.image_outputs import ImageOutputs, Source, is_tiff, output_of_page
from spirula.images.raster import Raster
from spirula.inspection import Inspection
from spirula.maps.tiff_files import TIFF_SUFFIXES, Content, tiff_pages
from spirula.reports.heat import overlay

_HEAT_SUFFIXES = (".png", ".jpg", ".jpeg", *TIFF_SUFFIXES)
_WORST_DEFECT_COLUMNS = ("left", "top", "right", "bottom", "kind")


class _MissingPageError(Exception):
    """Raised to discard a TIFF file that lacks a page, since its other pages would not line up with the image's."""


class HeatFiles:
    """The heat maps of one command. The constructor checks every output, so call it before any slow work."""

    def __init__(self, wanted: Sequence[Path], sources: Sequence[Source], outputs: ImageOutputs) -> None:
        self._sources = sources
        self._unwritten_pages = [source.pages for source in sources]
        # It is indexed by the --heat option, then the source, then the page.
        self._outputs = [outputs.of_each("heat map", _HEAT_SUFFIXES, path) for path in wanted]

    def paths(self, source: int, page: int) -> list[Path]:
        """Return the files that have been written for one page of a source."""
        paths = [output_of_page(each[source], page).path for each in self._outputs]
        if self._unwritten_pages[source]:
            return [path for path in paths if not is_tiff(path)]
        return paths

    @contextmanager
    def of_source(self, source: int) -> Iterator[Callable[[int, Raster, Inspection], None]]:
        """Yield a function that writes the heat of one page. A TIFF file is kept only if it gets all its pages."""

        def write(page: int, raster: Raster, inspection: Inspection) -> None:
            for outputs in pictures:
                with outputs[page].writing() as path:
                    files.write_picture(path, Image.fromarray(overlay(raster, inspection)))
            for add_page in tiffs:
                add_page(raster, Content(inspection.read_heat, {"photometric": "minisblack"}, []))
            self._unwritten_pages[source] -= 1

        pictures, tiffs = [], []
        with suppress(_MissingPageError), ExitStack() as stack:
            for outputs in (each[source] for each in self._outputs):
                if is_tiff(outputs[0].path):
                    path = stack.enter_context(outputs[0].writing())
                    tiffs.append(stack.enter_context(tiff_pages(path, self._sources[source].pages)))
                else:
                    pictures.append(outputs)
            yield write
            if self._unwritten_pages[source]:
                raise _MissingPageError


def write_table(path: Path, records: list[dict[str, Any]]) -> None:
    """Write a row for each image, with the area of all its defects, and the box and kind of the worst."""
    names = [name for name in records[0] if name not in ("defects", "files")]

    def row(record: dict[str, Any]) -> list[object]:
        defects = record["defects"]
        worst = [*defects[0]["box"], defects[0]["kind"]] if defects else [None] * len(_WORST_DEFECT_COLUMNS)
        return [*map(record.get, names), len(defects), sum(each["area"] for each in defects), *worst]

    files.write_image_table(path, [*names, "defects", "area", *_WORST_DEFECT_COLUMNS], map(row, records))
