"""The part of an image that is to be mapped."""

from collections.abc import Callable
from typing import Any, NamedTuple

import cv2
import numpy as np

from spirula.aliases import Array, Box
from spirula.errors import UnmarkedPageError
from spirula.images.masks import mask_for
from spirula.images.raster import Raster
from spirula.maps.pieces import slices, squares


class Extent(NamedTuple):
    boxes: list[Box]  # the squares of the grid that hold some of it, each cut down to its bounds there
    inside: Callable[[Box], Array | None]  # which pixels of one of those belong to it; None if all do


def find_extent(raster: Raster, mask: Any, box: Box | None) -> Extent:
    """What lies within both the mask and the box. Either may be None."""
    candidates = list(squares(raster.check_box(box)))
    if mask is None:
        return Extent(candidates, lambda _: None)
    try:
        marked = mask_for(mask, raster.level_shapes[0], raster)
    except UnmarkedPageError:
        return Extent([], lambda _: None)
    return _cut_down(candidates, lambda part: marked[slices(part)])


def _cut_down(candidates: list[Box], inside: Callable[[Box], Array]) -> Extent:
    boxes = []
    for box in candidates:
        x, y, width, height = cv2.boundingRect(np.ascontiguousarray(inside(box)).view(np.uint8))
        if width:
            left, top = box[0] + x, box[1] + y
            boxes.append((left, top, left + width, top + height))
    return Extent(boxes, inside)
