"""Read a LabelMe file."""

import base64
from typing import Any

import numpy as np

from spirula.aliases import Array
from spirula.annotations.drawings import Drawing, Shape, as_points, check_drawn_size
from spirula.annotations.runs import bitmap_runs, polygon_runs, stroke_runs
from spirula.annotations.tags import tag_of
from spirula.errors import SpirulaError
from spirula.images.masks import read_mask

_CIRCLE = np.column_stack([np.cos(np.radians(np.arange(360))), np.sin(np.radians(np.arange(360)))])


def is_labelme(document: Any) -> bool:
    return isinstance(document, dict) and "shapes" in document


def read_labelme(document: dict[str, Any], size: tuple[int, int]) -> Drawing:
    """Return the shapes. Later ones lie on top, as in LabelMe's own export, but none hides one that it encloses."""
    check_drawn_size(document.get("imageHeight"), document.get("imageWidth"), size)
    shapes = Drawing([shape for entry in document["shapes"] for shape in _shapes(entry, size)], size).shapes
    bounds = np.array([shape.bounds for shape in shapes])
    # A shape's depth is the number of bounding boxes that enclose its own.
    depths = [np.count_nonzero((bounds[:, :2] <= own[:2]).all(1) & (bounds[:, 2:] >= own[2:]).all(1)) for own in bounds]
    return Drawing([shapes[number] for number in np.argsort(depths, kind="stable")], size)


def _shapes(entry: dict[str, Any], size: tuple[int, int]) -> list[Shape]:
    tag = tag_of(entry.get("label"))
    kind = entry.get("shape_type") or "polygon"
    points = as_points(entry["points"])
    if not len(points):
        return []
    if kind in ("line", "linestrip"):
        return [Shape(tag, stroke_runs(points, size), is_stroke=True)]
    if kind in ("point", "points"):
        return [Shape(tag, stroke_runs(point[np.newaxis], size), is_stroke=True) for point in points]
    if kind == "mask":
        left, top = points[0].astype(int).tolist()
        return [Shape(tag, bitmap_runs(read_mask(base64.b64decode(entry["mask"])), left, top, size))]
    return [Shape(tag, polygon_runs([_outline(kind, points)], size))]


def _outline(kind: str, points: Array) -> Array:
    if kind == "circle":
        centre, rim = points
        return np.asarray(centre + np.linalg.norm(rim - centre) * _CIRCLE)
    if kind == "rectangle":
        (left, top), (right, bottom) = points.min(axis=0), points.max(axis=0)
        return np.array([[left, top], [right, top], [right, bottom], [left, bottom]])
    if kind in ("polygon", "oriented_rectangle"):
        return points
    raise SpirulaError(f"it has a shape of the unknown type {kind!r}; draw that as a polygon")
