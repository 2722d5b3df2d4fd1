"""The regions of a map, with their measurements and outlines."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property

from spirula.aliases import Array, Box, Label
from spirula.dense.boxes import TILE
from spirula.maps.components import Components
from spirula.maps.outlines import Outlines
from spirula.maps.scale import Scale
from spirula.maps.store import PieceStore

_RECORDS_AT_A_TIME = 4096


@dataclass(frozen=True, slots=True)
class Region:
    """Pixels of one class that are joined by their sides."""

    label: Label
    area: float  # in the map's `area_unit`
    box: Box
    pixels: int
    confidence: float  # the mean of its pixels', from 0 to 1
    _regions: Regions = field(repr=False, compare=False)
    _number: int = field(repr=False, compare=False)

    @property
    def outline(self) -> Array:
        """The corners of its outer edge, as rows of x and y in pixels. The last row repeats the first.

        (0, 0) is the outer corner of the image's first pixel, so the outline less the holes encloses exactly `pixels`.
        """
        return next(self.rings())

    @property
    def holes(self) -> list[Array]:
        """The outline of each hole."""
        return list(itertools.islice(self.rings(), 1, None))

    def rings(self) -> Iterator[Array]:
        """The outline and then the holes, one at a time."""
        return self._regions.outlines.rings(self._number)


class Regions:
    """Gives a map's regions one at a time, the largest first. Their outlines are traced when one is first needed."""

    def __init__(self, store: PieceStore, classes: list[Label], scale: Scale, side: int = TILE) -> None:
        self._classes, self._components = classes, Components(store, scale, side)

    def __iter__(self) -> Iterator[Region]:
        measures = self._components.measures
        for first in range(0, len(measures), _RECORDS_AT_A_TIME):
            columns = (
                measures[name][first : first + _RECORDS_AT_A_TIME].tolist() for name in measures.dtype.names or ()
            )
            for number, (label, box, pixels, area, confidence_sum) in enumerate(zip(*columns, strict=True), first):
                yield Region(
                    self._classes[label], area, tuple(box), pixels, confidence_sum / pixels / 255, self, number
                )

    @cached_property
    def outlines(self) -> Outlines:
        return Outlines(self._components)
