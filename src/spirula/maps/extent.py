"""The part of an image that is to be mapped."""

from collections.abc import Callable
from typing import Any, NamedTuple

import cv2
import numpy as np

from spirula.aliases import Array, Box
from spirula.annotations import Marks, region_of
from spirula.annotations.coco import CocoImage
from spirula.annotations.documents import is_document
from spirula.dense.boxes import TILE, centres, slices, square_of, squares
from spirula.errors import ImageError, UnmarkedPageError
from spirula.images.masks import mask_for
from spirula.images.raster import Raster, as_raster
from spirula.maps.glass import find_tissue

_MOST_MASK_PIXELS = 1 << 26


class Extent(NamedTuple):
    boxes: list[Box]  # for each tile that has pixels to map, their bounding box
    inside: Callable[[Box], Array | None]  # gives the pixels to map within one of the boxes, or None for all of them


def find_extent(raster: Raster, mask: Any, box: Box | None) -> Extent:
    """Return what lies within both the mask and the box. Without either, that is a slide's tissue or a whole image."""
    candidates = list(squares(raster.check_box(box)))
    if mask is None and box is None and (tissue := find_tissue(raster)) is not None:
        return _on_tissue(raster, tissue, candidates)
    if mask is None:
        return Extent(candidates, lambda _: None)
    if is_shapes(mask) or _is_huge_file(raster, mask):
        region = mask if isinstance(mask, Marks) else region_of(mask, raster)
        touched = set(map(square_of, region.boxes(TILE)))
        return _trimmed([box for box in candidates if square_of(box) in touched], lambda part: region.read(part) >= 0)
    try:
        marked = mask_for(mask, raster.level_shapes[0], raster)
    except UnmarkedPageError:
        return Extent([], lambda _: None)
    return _trimmed(candidates, lambda part: marked[slices(part)])


def is_shapes(mask: Any) -> bool:
    """Return whether a mask consists of shapes: a JSON file, its parsed contents, a Shapely polygon, or `Marks`."""
    return is_document(mask) or isinstance(mask, dict | CocoImage | Marks) or hasattr(mask, "__geo_interface__")


def _is_huge_file(raster: Raster, mask: Any) -> bool:
    """Return whether a mask is a file that is large enough to be read a tile at a time, and that allows it."""
    if raster.pages > 1 or raster.height * raster.width <= _MOST_MASK_PIXELS or isinstance(mask, np.ndarray):
        return False
    return as_raster(mask).stored.by_region


def _on_tissue(raster: Raster, tissue: Array, candidates: list[Box]) -> Extent:
    """Return the extent that is covered by `tissue`, a small mask that is stretched over the whole raster."""
    if not tissue.any() and raster.page is None:
        raise ImageError("the slide shows only empty glass: to map it anyway, give a mask or a box")
    rows, columns = centres(raster.height, tissue.shape[0]), centres(raster.width, tissue.shape[1])

    def tissue_under(box: Box) -> Array:
        left, top, right, bottom = box
        return tissue[rows[top] : rows[bottom - 1] + 1, columns[left] : columns[right - 1] + 1]

    def inside(box: Box) -> Array:
        left, top, right, bottom = box
        widened = tissue_under(box).take(columns[left:right] - columns[left], axis=1)
        return np.asarray(widened[rows[top:bottom] - rows[top]])

    return _trimmed([box for box in candidates if tissue_under(box).any()], inside)


def _trimmed(candidates: list[Box], inside: Callable[[Box], Array]) -> Extent:
    """Shrink each box to the bounds of the pixels that `inside` marks, and drop the boxes that have none."""
    boxes = []
    for box in candidates:
        x, y, width, height = cv2.boundingRect(np.ascontiguousarray(inside(box)).view(np.uint8))
        if width:
            left, top = box[0] + x, box[1] + y
            boxes.append((left, top, left + width, top + height))
    return Extent(boxes, inside)
