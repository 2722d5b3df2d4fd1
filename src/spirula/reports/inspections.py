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

_PICTURED, _LISTED = 40, 1000  # images
_CLOSE_UPS, _DEFECTS = 3, 10  # of one image
_SIDE = 640


class _Entry(NamedTuple):
    rank: float
    row: list[object]
    blocks: list[Html]


class Review:
    """It draws the worst images as they come and keeps no inspection, so any number of them can be added."""

    def __init__(self) -> None:
        self._worst: list[_Entry] = []
        self._images = self._defective = 0

    def add(self, raster: Raster, found: Inspection) -> None:
        self._images += 1
        self._defective += found.defective
        rank, name = -found.score, image_name(raster)
        verdict = tag("mark", "defective") if found.defective else "good"
        is_pictured = len(self._worst) < _PICTURED or rank < self._worst[_PICTURED - 1].rank
        row = [name, verdict, f"{found.score:.2f}", f"{found.threshold:.2f}", len(found.defects)]
        heading = tag("h3", name, tag("small", verdict, f": score {row[2]}, threshold {row[3]}"))
        blocks = [heading, _pictures(raster, found), *_defects(found)] if is_pictured else []
        insort(self._worst, _Entry(rank, row, blocks), key=lambda entry: entry.rank)
        del self._worst[_LISTED:]
        for entry in self._worst[_PICTURED : _PICTURED + 1]:
            entry.blocks.clear()

    def write(self, path: FilePath, name: str, failures: Sequence[str]) -> None:
        counts = f"Images: {self._images:,}. Defective: {self._defective:,}."
        blocks = [tag("p", counts + f" Not inspected, because of errors: {len(failures):,}." * bool(failures))]
        blocks += [tag("ul", *(tag("li", each) for each in failures[:_PICTURED]))] * bool(failures)
        blocks += [tag("h2", "The worst first" if self._images <= _PICTURED else f"The worst {_PICTURED}")]
        blocks += [
            tag("p", "The heat is yellow at the threshold, and red where it is far above. Each defect has a frame.")
        ]
        blocks += [block for entry in self._worst for block in entry.blocks]
        blocks += [tag("h2", "By image")]
        blocks += [tag("p", f"These are the worst {_LISTED:,}; the option -o lists them all.")] * (
            self._images > _LISTED
        )
        blocks += [table(["image", "verdict", "score", "threshold", "defects"], (each.row for each in self._worst))]
        write_page(path, f"Inspected by {name}", *blocks)


def _pictures(raster: Raster, found: Inspection) -> Html:
    pictures: dict[str, Array]
    try:
        pictures = {"Heat": overlay(raster, found, _SIDE)}
        if max(found.shape) > 2 * _SIDE and found.defects:  # A flaw may be too small to see in the whole.
            parts = islice(close_ups(raster, found, _SIDE // 2), _CLOSE_UPS)
            pictures |= {f"Defect {number}": part for number, part in enumerate(parts, 1)}
        else:
            pictures = {"Image": for_display(raster, _SIDE)} | pictures
    except SpirulaError:
        return tag("p", "The image cannot be read.")
    return panels(pictures, image_name(raster))


def _defects(found: Inspection) -> list[Html]:
    if not found.defects:
        return []
    columns = 4 + any(defect.kind is not None for defect in found.defects)
    rows = [
        (
            number,
            ", ".join(map(str, each.box)),
            f"{each.area:,}",
            f"{each.score:.2f}",
            "–" if each.kind is None else each.kind,
        )
        for number, each in enumerate(found.defects[:_DEFECTS], 1)
    ]
    header = ["defect", "left, top, right, bottom", "pixels", "score", "kind"]
    more = [tag("p", f"There are {len(found.defects) - _DEFECTS:,} more.")] * (len(found.defects) > _DEFECTS)
    return [table(header[:columns], (row[:columns] for row in rows)), *more]
