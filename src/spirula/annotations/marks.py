"""The marks on a set of images, whatever kind of file they came from."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Protocol

from spirula.aliases import Array, Box, ImageSource
from spirula.annotations.legend import Legend
from spirula.annotations.tags import Tag

UNMARKED = -1
# The class index of each tag, or UNMARKED if it is ignored. A tag that is missing is treated as if it were not drawn.
type ClassIndices = Mapping[Tag, int]


class Layer(Protocol):
    """The marks that one file has for one page."""

    @property
    def tags(self) -> list[Tag]: ...

    def read(self, box: Box, indices: ClassIndices, unmarked_index: int) -> Array:
        """Return the class index of each pixel of `box`, with `unmarked_index` where nothing is drawn."""

    def boxes(self, side: int, indices: ClassIndices) -> list[Box]:
        """Return the squares of a grid of `side` pixels that hold a mark of some class, in reading order."""


@dataclass(frozen=True, eq=False)
class Marks:
    """The marks on one image, or on one page of a stack. Threads may share it."""

    image: ImageSource = field(repr=False)
    shape: tuple[int, int]  # height and width
    layer: Layer = field(repr=False)
    class_indices: ClassIndices = field(repr=False)
    unmarked_index: int = UNMARKED  # the class index of the pixels on which nothing is drawn: the background's, or -1

    @property
    def marked_classes(self) -> set[int]:
        """The indices of the classes that are marked on this page, including the background."""
        return {self.unmarked_index, *(self.class_indices.get(tag, UNMARKED) for tag in self.layer.tags)} - {UNMARKED}

    def read(self, box: Box | None = None) -> Array:
        """Return each pixel's index in the legend's classes, or -1 if it is unmarked, as int16.

        `box` is (left, top, right, bottom) within the image: by default, all of it.
        """
        return self.layer.read(box or (0, 0, self.shape[1], self.shape[0]), self.class_indices, self.unmarked_index)

    def boxes(self, side: int) -> list[Box]:
        """Return the squares of a grid of `side` pixels that hold a mark, cropped to the image, in reading order."""
        return (
            self.layer.boxes(side, self.class_indices)
            if self.unmarked_index == UNMARKED
            else list(grid(self.shape, side))
        )


@dataclass(frozen=True)
class Annotated:
    """A set of annotated images, with the classes that they share."""

    legend: Legend
    pages: list[Marks]  # one for each image or page that has marks


def grid(shape: tuple[int, int], side: int) -> Iterator[Box]:
    """Yield the squares that cover an image, in reading order."""
    for top in range(0, shape[0], side):
        for left in range(0, shape[1], side):
            yield square_at(left, top, shape, side)


def square_at(left: int, top: int, shape: tuple[int, int], side: int) -> Box:
    """Return the square with this corner, cropped to an image of `shape`."""
    return left, top, min(left + side, shape[1]), min(top + side, shape[0])
