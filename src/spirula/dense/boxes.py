"""The boxes into which a raster is divided."""

from collections.abc import Iterator

import numpy as np

from spirula.aliases import Array, Box

TILE = 1024

_GOLDEN_RATIO = 0.6180339887


def squares(box: Box, side: int = TILE) -> Iterator[Box]:
    """The squares of a grid that `box` touches, in reading order, each cut down to it.

    >>> list(squares((5, 0, 25, 8), side=16))
    [(5, 0, 16, 8), (16, 0, 25, 8)]
    """
    left, top, right, bottom = box
    for y in range(top - top % side, bottom, side):
        for x in range(left - left % side, right, side):
            yield max(x, left), max(y, top), min(x + side, right), min(y + side, bottom)


def spread_squares(boxes: list[Box], side: int) -> list[Box]:
    """The squares of some boxes, in an order that spreads any number of first ones evenly. Slivers come last."""
    found = [square for box in boxes for square in squares(box, side)]
    order = np.arange(len(found)) * _GOLDEN_RATIO % 1 + [min(shape_of(each)) < side / 2 for each in found]
    return [found[number] for number in np.argsort(order)]


def square_of(box: Box) -> tuple[int, int]:
    """The row and column of the square of the grid in which a box starts."""
    return box[1] // TILE, box[0] // TILE


def overlap(one: Box, other: Box) -> Box | None:
    """The part that two boxes share, if there is one."""
    left, top = max(one[0], other[0]), max(one[1], other[1])
    right, bottom = min(one[2], other[2]), min(one[3], other[3])
    return (left, top, right, bottom) if left < right and top < bottom else None


def around(boxes: list[Box]) -> Box:
    """The least box that holds them all."""
    lefts, tops, rights, bottoms = zip(*boxes, strict=True)
    return min(lefts), min(tops), max(rights), max(bottoms)


def centred_on(box: Box, shape: tuple[int, int], room: tuple[int, int]) -> Box:
    """A box of `shape` about the middle of `box`, moved and cut to fit an image whose shape is `room`.

    >>> centred_on((0, 40, 10, 50), (20, 200), (100, 100))
    (0, 35, 100, 55)
    """
    height, width = min(shape[0], room[0]), min(shape[1], room[1])
    left = min(max((box[0] + box[2] - width) // 2, 0), room[1] - width)
    top = min(max((box[1] + box[3] - height) // 2, 0), room[0] - height)
    return left, top, left + width, top + height


def shape_of(box: Box) -> tuple[int, int]:
    """The height and width."""
    return box[3] - box[1], box[2] - box[0]


def centres(count: int, other_count: int) -> Array:
    """For each of `count` pixels along a side, the pixel at its centre when the same side has `other_count`.

    >>> centres(2, 10).tolist(), centres(4, 2).tolist()
    ([2, 7], [0, 0, 1, 1])
    """
    return (2 * np.arange(count) + 1) * other_count // (2 * count)


def slices(box: Box, within: Box = (0, 0, 0, 0)) -> tuple[slice, slice]:
    """The rows and columns of `box` in an array that covers the box `within`, or else the whole image."""
    left, top = within[:2]
    return slice(box[1] - top, box[3] - top), slice(box[0] - left, box[2] - left)
