"""Format the corners of outlines as GeoJSON's coordinates, many at a time."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial

import numpy as np

from spirula.aliases import Array
from spirula.maps.outlines import Rings

NEW_POLYGON = b"\n"

_POINTS_AT_A_TIME = 1 << 16
_FORMS = ("[{},", "{}]")  # of x and y


def rings_as_json(batches: Iterable[Rings], transform: Array | None, shape: tuple[int, int]) -> Iterator[bytes]:
    """Yield the rings' coordinates as JSON text, in parts.

    `transform` takes pixels to the ground, and `shape` is the image's. Each polygon starts with NEW_POLYGON, which the
    caller replaces with the end of the previous feature and the start of this one.

    >>> rings = Rings(np.array([[0, 0], [10, 0], [3, 4], [5, 6]]), np.array([0, 2, 4]), np.array([True, False]))
    >>> list(rings_as_json([rings], None, (10, 10)))
    [b'\\n[0,0],[10,0]],[[3,4],[5,6]']
    """
    transform = np.eye(2, 3, dtype=int) if transform is None else transform
    format_points = _formatter(transform, shape)
    # GeoJSON's outer rings run anticlockwise, so a transform that mirrors them must reverse them too.
    mirrors = transform[0, 0] * transform[1, 1] < transform[0, 1] * transform[1, 0]
    for points, bounds, is_outer in batches:
        if mirrors:
            points = points[(bounds[:-1] + bounds[1:] - 1).repeat(np.diff(bounds)) - np.arange(len(points))]
        separators = np.full(len(points), b",", "S3")
        separators[bounds[:-1]] = np.where(is_outer, NEW_POLYGON, b"],[")
        for first in range(0, len(points), _POINTS_AT_A_TIME):
            part = slice(first, first + _POINTS_AT_A_TIME)
            # NumPy pads the strings of a column to one length with zeros.
            yield np.rec.fromarrays([separators[part], *format_points(points[part])]).tobytes().translate(None, b"\0")


def _formatter(transform: Array, shape: tuple[int, int]) -> Callable[[Array], list[Array]]:
    """Return a function that gives the texts of x and y. Unless the raster is rotated, they come from tables."""
    if transform[0, 1] or transform[1, 0]:
        return partial(_format_points, transform=transform)
    columns, rows = _format_points(np.arange(max(shape) + 1).repeat(2).reshape(-1, 2), transform)
    return lambda points: [columns[points[:, 0]], rows[points[:, 1]]]


def _format_points(points: Array, transform: Array) -> list[Array]:
    x, y = points.T
    return [
        np.array(list(map(form.format, (x * across + y * down + offset).tolist())), "S")
        for form, (across, down, offset) in zip(_FORMS, transform, strict=True)
    ]
