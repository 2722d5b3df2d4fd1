"""What an inspector says of one image."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from spirula.aliases import Array, Box, Label
from spirula.errors import OptionError
from spirula.inspection.tiles import CELL

COLD = -50.0  # the heat of what was not inspected


@dataclass(frozen=True)
class Defect:
    box: Box
    area: int  # in pixels
    score: float
    kind: Label | None = None  # as a texture model names it


@dataclass(frozen=True)
class Inspection:
    score: float  # the highest heat
    threshold: float
    defects: list[Defect]  # the worst first
    shape: tuple[int, int]
    path: Path | None
    page: int | None  # of a stack, counted from 0
    _cells: Array = field(repr=False, compare=False)

    @property
    def defective(self) -> bool:
        return self.score > self.threshold

    @property
    def heat(self) -> Array:
        """Each pixel's score, in float32. It is made anew each time, from one value for every 4 × 4 pixels."""
        return self.read_heat((0, 0, self.shape[1], self.shape[0]))

    def read_heat(self, box: Box) -> Array:
        """The part of `heat` within a box."""
        left, top, right, bottom = box
        if not (0 <= left < right <= self.shape[1] and 0 <= top < bottom <= self.shape[0]):
            raise OptionError(
                f"the box {box} must be (left, top, right, bottom), within {self.shape[1]}×{self.shape[0]}"
            )
        rows, columns = np.arange(top, bottom) // CELL, np.arange(left, right) // CELL
        some = self._cells[rows[0] : rows[-1] + 1].take(columns, axis=1)
        return np.asarray(some.astype(np.float32).take(rows - rows[0], axis=0))

    def heat_preview(self, shape: tuple[int, int]) -> Array:
        """The heat at another height and width. Each pixel has the highest that it covers, so no flaw is lost."""
        heat = self._cells
        for axis, (count, side) in enumerate(zip(shape, self.shape, strict=True)):
            heat = np.maximum.reduceat(heat, np.arange(count) * side // count // CELL, axis)
        return heat.astype(np.float32)
