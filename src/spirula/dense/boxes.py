"""The boxes into which a raster is divided."""

from collections.abc import Iterator

import numpy as np

from spirula.aliases import Array, Box

TILE = 1024  # the side of the squares of the usual grid, in pixels

_GOLDEN_RATIO = 0.6180339887  # The fractional parts of its multiples are spread evenly.


def squares(box: Box, side: int = TILE) -> Iterator[Box]:
    """Yield the squares of a grid that `box` touches, in reading order, each cropped to the box.

    >>> list(squares((5, 0, 25, 8), side=16))
    [(5, 0, 16, 8), (16, 0, 25, 8)]
    """
    left, top, right, bottom = box
    for y in range(top - top % side, bottom, side):
        for x in range(left - left % side, right, side):
            yield max(x, left), max(y, top), min(x + side, right), min(y + side, bottom)


def spread_squares(boxes: list[Box], side: int) -> list[Box]:
    """Return the squares of some boxes, ordered so that any first few are spread evenly. Narrow ones come last."""
    found = [square for box in boxes for square in squares(box, side)]
    order = np.arange(len(found)) * _GOLDEN_RATIO % 1
    is_narrow = np.array([min(shape_of(square)) < side / 2 for square in found], bool)
    order[is_narrow] += 1
    return [found[number] for number in np.argsort(order)]


def square_of(box: Box) -> tuple[int, int]:
    """Return the row and column of the square of the usual grid in which a box starts."""
    return box[1] // TILE, box[0] // TILE


def overlap(one: Box, other: Box) -> Box | None:
    """Return the intersection of two boxes, or None if it is empty."""
    left, top = max(one[0], other[0]), max(one[1], other[1])
    right, bottom = min(one[2], other[2]), min(one[3], other[3])
    return (left, top, right, bottom) if left < right and top < bottom else None


def around(boxes: list[Box]) -> Box:
    """Return the bounding box of some boxes."""
    lefts, tops, rights, bottoms = zip(*boxes, strict=True)
    return min(lefts), min(tops), max(rights), max(bottoms)


def centred_on(box: Box, shape: tuple[int, int], room: tuple[int, int]) -> Box:
    """Return a box of `shape` around the centre of `box`, moved and cropped to fit an image whose shape is `room`.

    >>> centred_on((0, 40, 10, 50), (20, 200), (100, 100))
    (0, 35, 100, 55)
    """
    height, width = min(shape[0], room[0]), min(shape[1], room[1])
    left = min(max((box[0] + box[2] - width) // 2, 0), room[1] - width)
    top = min(max((box[1] + box[3] - height) // 2, 0), room[0] - height)
    return left, top, left + width, top + height


def shape_of(box: Box) -> tuple[int, int]:
    """Return the height and width of a box."""
    return box[3] - box[1], box[2] - box[0]


def centres(count: int, other_count: int) -> Array:
    """Return, for each of `count` pixels along a side, the pixel at its centre when the side has `other_count`.

    >>> centres(2, 10).tolist(), centres(4, 2).tolist()
    ([2, 7], [0, 0, 1, 1])
    """
    return (2 * np.arange(count) + 1) * other_count // (2 * count)


def slices(box: Box, within: Box = (0, 0, 0, 0)) -> tuple[slice, slice]:
    """Return the slices that cut `box` from an array that covers the box `within`, or by default the whole image."""
    left, top = within[:2]
    return slice(box[1] - top, box[3] - top), slice(box[0] - left, box[2] - left)
