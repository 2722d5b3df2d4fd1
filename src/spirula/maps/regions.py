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
    """A connected set of pixels of one class, as `TextureMap.regions` lists them.

    Pixels are connected if they share a side.

    Attributes
    ----------
    label : str or number
        The class.
    area : float
        In the map's `area_unit`.
    box : (left, top, right, bottom)
        The bounding box, in pixels.
    pixels : int
        The number of pixels.
    confidence : float
        The mean confidence of the pixels, from 0 to 1.
    outline, holes
        The polygon, which is traced when it is first asked for.

    Examples
    --------
    >>> found = spirula.train("mosaic.png", annotations="strokes").map("mosaic.png")  # doctest: +SKIP
    >>> region = found.regions[0]  # doctest: +SKIP
    >>> region.pixels > 60_000  # doctest: +SKIP
    True
    """

    label: Label
    area: float
    box: Box
    pixels: int
    confidence: float
    _regions: Regions = field(repr=False, compare=False)
    _number: int = field(repr=False, compare=False)

    @property
    def outline(self) -> Array:
        """The corners of the outer edge, as an array with rows of x and y in pixels. The last row repeats the first.

        The edge runs between pixels, with (0, 0) at the image's top left corner. So the area within the outline, less
        that of the holes, is exactly `pixels`.

        >>> region.outline.min(axis=0).tolist() == list(region.box[:2])  # doctest: +SKIP
        True
        """
        return next(self.rings())

    @property
    def holes(self) -> list[Array]:
        """The outline of each hole, in the same form as `outline`.

        >>> polygon = [region.outline, *region.holes]  # doctest: +SKIP
        """
        return list(itertools.islice(self.rings(), 1, None))

    def rings(self) -> Iterator[Array]:
        """Go through the outline and then the holes, without keeping them in a list.

        Returns
        -------
        An iterator of arrays in the form of `outline`.

        Examples
        --------
        >>> corners = sum(len(ring) - 1 for ring in region.rings())  # doctest: +SKIP
        """
        return self._regions.outlines.rings(self._number)


class Regions:
    """An iterable of a map's regions, the largest first. All the outlines are traced when one is first needed."""

    def __init__(self, store: PieceStore, classes: list[Label], scale: Scale, side: int = TILE) -> None:
        self._classes = classes
        self._components = Components(store, scale, side)

    def __iter__(self) -> Iterator[Region]:
        measures = self._components.measures
        for first in range(0, len(measures), _RECORDS_AT_A_TIME):
            batch = measures[first : first + _RECORDS_AT_A_TIME]
            columns = [batch[name].tolist() for name in ("label", "box", "pixels", "area", "confidence_sum")]
            for number, (label, box, pixels, area, confidence_sum) in enumerate(zip(*columns, strict=True), first):
                confidence = confidence_sum / pixels / 255
                yield Region(self._classes[label], area, tuple(box), pixels, confidence, self, number)

    @cached_property
    def outlines(self) -> Outlines:
        return Outlines(self._components)
