"""The shapes that are drawn on one page."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from spirula.aliases import Array, Box
from spirula.annotations.marks import UNMARKED, ClassIndices, square_at
from spirula.annotations.runs import covered, touched_squares
from spirula.annotations.tags import Tag
from spirula.errors import SpirulaError


class Shape(NamedTuple):
    """One polygon, line, point or mask, as the runs of pixels that it covers."""

    tag: Tag
    runs: Array
    is_stroke: bool = False  # a line or a point, which samples a class and does not outline it

    @property
    def area(self) -> int:
        return int((self.runs[:, 2] - self.runs[:, 1]).sum())

    @property
    def bounds(self) -> Box:
        rows, starts, ends = self.runs.T
        return int(starts.min()), int(rows[0]), int(ends.max()), int(rows[-1]) + 1


class Drawing:
    """A `Layer` of shapes, of which the later lie on top."""

    def __init__(self, shapes: list[Shape], size: tuple[int, int]) -> None:
        self.shapes = [shape for shape in shapes if len(shape.runs)]
        self._size = size
        if shapes and not self.shapes:
            raise SpirulaError(
                f"its shapes cover no pixel of the {size[1]}×{size[0]} image; check that they were drawn on this image"
            )
        self.tags = list(dict.fromkeys(shape.tag for shape in self.shapes))
        self._bounds = np.array([shape.bounds for shape in self.shapes], int).reshape(-1, 4)

    def read(self, box: Box, indices: ClassIndices, unmarked_index: int) -> Array:
        marks = np.full((box[3] - box[1], box[2] - box[0]), unmarked_index, np.int16)
        overlaps = np.hstack([np.maximum(self._bounds[:, :2], box[:2]), np.minimum(self._bounds[:, 2:], box[2:])])
        for number in np.flatnonzero((overlaps[:, :2] < overlaps[:, 2:]).all(axis=1)):
            shape = self.shapes[number]
            left, top, right, bottom = overlaps[number].tolist()
            if shape.tag in indices:
                part = marks[top - box[1] : bottom - box[1], left - box[0] : right - box[0]]
                part[covered(shape.runs, (left, top, right, bottom))] = indices[shape.tag]
        return marks

    def boxes(self, side: int, indices: ClassIndices) -> list[Box]:
        runs = [shape.runs for shape in self.shapes if indices.get(shape.tag, UNMARKED) != UNMARKED]
        squares = touched_squares(np.concatenate(runs), side).tolist() if runs else []
        return [square_at(column * side, row * side, self._size, side) for row, column in squares]


def smaller_on_top(shapes: Iterable[Shape]) -> list[Shape]:
    """Sort shapes so that none hides one that lies within it, and strokes lie above all."""
    return sorted(shapes, key=lambda shape: (shape.is_stroke, -shape.area))


def as_points(coordinates: Any) -> Array:
    """Return a row of x and y for each position. A third number, the height above the ground, is dropped."""
    points = np.array([position[:2] for position in coordinates], float).reshape(len(coordinates), 2)
    if not np.isfinite(points).all():
        raise ValueError("a coordinate is not a number")
    return points


def check_drawn_size(height: Any, width: Any, size: tuple[int, int]) -> None:
    """Raise an error if a file records a size for its image that is not the image's own."""
    if height and width and (int(height), int(width)) != size:
        raise SpirulaError(
            f"it marks an image of {width}×{height} pixels, and the image has {size[1]}×{size[0]}; "
            "give the image on which it was drawn"
        )
