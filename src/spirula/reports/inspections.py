"""The page on which a person reviews inspections, the worst first."""

from bisect import insort
from collections.abc import Sequence
from itertools import islice
from typing import NamedTuple

from spirula.aliases import Array, FilePath
from spirula.errors import SpirulaError
from spirula.images.display import for_display
from spirula.images.raster import Raster
from spirula.images.sources import image_name
from spirula.inspection import Inspection
from spirula.reports.heat import close_ups, overlay
from spirula.reports.page import Html, panels, table, tag, write_page

_MAX_PICTURED, _MAX_LISTED = 40, 1000  # images
_MAX_CLOSE_UPS, _MAX_DEFECTS = 3, 10  # of one image
_SIDE = 640


class _Entry(NamedTuple):
    score: float
    row: list[object]  # in the table of all images
    blocks: list[Html]  # the pictures and defects, which only the worst images have


class Review:
    """Collects inspections for the page.

    The worst images are drawn as they arrive and no inspection is kept, so memory does not grow with their number.
    """

    def __init__(self) -> None:
        self._worst: list[_Entry] = []  # by falling score
        self._images = 0
        self._defective = 0

    def add(self, raster: Raster, inspection: Inspection) -> None:
        self._images += 1
        if inspection.defective:
            self._defective += 1
        name = image_name(raster)
        verdict = tag("mark", "defective") if inspection.defective else "good"
        score, threshold = f"{inspection.score:.2f}", f"{inspection.threshold:.2f}"
        blocks = []
        if len(self._worst) < _MAX_PICTURED or inspection.score > self._worst[_MAX_PICTURED - 1].score:
            heading = tag("h3", name, tag("small", verdict, f": score {score}, threshold {threshold}"))
            blocks = [heading, _pictures(raster, inspection), *_defects(inspection)]
        row = [name, verdict, score, threshold, len(inspection.defects)]
        insort(self._worst, _Entry(inspection.score, row, blocks), key=lambda entry: -entry.score)
        del self._worst[_MAX_LISTED:]
        if len(self._worst) > _MAX_PICTURED:
            self._worst[_MAX_PICTURED].blocks.clear()  # The new image may have pushed this one out of the worst.

    def write(self, path: FilePath, name: str, failures: Sequence[str]) -> None:
        """Write the page. `name` is the inspector's, and `failures` has a message for each image that was missed."""
        counts = f"Images: {self._images:,}. Defective: {self._defective:,}."
        if failures:
            blocks = [
                tag("p", f"{counts} Not inspected, because of errors: {len(failures):,}."),
                tag("ul", *(tag("li", each) for each in failures[:_MAX_PICTURED])),
            ]
        else:
            blocks = [tag("p", counts)]
        blocks += [
            tag("h2", "The worst first" if self._images <= _MAX_PICTURED else f"The worst {_MAX_PICTURED}"),
            tag("p", "The heat is yellow at the threshold, and red where it is far above. Each defect has a frame."),
            *(block for entry in self._worst for block in entry.blocks),
            tag("h2", "By image"),
        ]
        if self._images > _MAX_LISTED:
            blocks.append(tag("p", f"These are the worst {_MAX_LISTED:,}; the option -o lists them all."))
        blocks.append(table(["image", "verdict", "score", "threshold", "defects"], (each.row for each in self._worst)))
        write_page(path, f"Inspected by {name}", *blocks)


def _pictures(raster: Raster, inspection: Inspection) -> Html:
    pictures: dict[str, Array]
    try:
        pictures = {"Heat": overlay(raster, inspection, _SIDE)}
        if max(inspection.shape) > 2 * _SIDE and inspection.defects:  # A flaw may be too small to see in the whole.
            parts = islice(close_ups(raster, inspection, _SIDE // 2), _MAX_CLOSE_UPS)
            pictures |= {f"Defect {number}": part for number, part in enumerate(parts, 1)}
        else:
            pictures = {"Image": for_display(raster, _SIDE)} | pictures
    except SpirulaError:
        return tag("p", "The image cannot be read.")
    return panels(pictures, image_name(raster))


def _defects(inspection: Inspection) -> list[Html]:
    defects = inspection.defects
    if not defects:
        return []
    header = ["defect", "left, top, right, bottom", "pixels", "score"]
    has_kinds = any(defect.kind is not None for defect in defects)
    if has_kinds:
        header.append("kind")
    rows = []
    for number, defect in enumerate(defects[:_MAX_DEFECTS], 1):
        row: list[object] = [number, ", ".join(map(str, defect.box)), f"{defect.area:,}", f"{defect.score:.2f}"]
        if has_kinds:
            row.append("–" if defect.kind is None else defect.kind)
        rows.append(row)
    blocks = [table(header, rows)]
    if len(defects) > _MAX_DEFECTS:
        blocks.append(tag("p", f"There are {len(defects) - _MAX_DEFECTS:,} more."))
    return blocks
