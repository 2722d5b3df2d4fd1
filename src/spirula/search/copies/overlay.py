"""Align two pictures to a fraction of a pixel, and resample them onto a common grid."""

from typing import NamedTuple

import cv2
import numpy as np
from PIL import Image

from spirula.aliases import Array
from spirula.images.conversion import Pixels
from spirula.images.eight_bit import grey_bytes
from spirula.images.sampling import shrink
from spirula.kernels.alignment import align_boxes

FRAME = np.array([0.0, 0.0, 1.0, 1.0])  # the box of the whole picture
_FIRST_SIDE, _GROWTH = 96, 3  # a box is refined at this size first, and then at sizes that grow by this factor
_SAME_SIZE = 0.9  # a part whose box is within this many pixels of its own size has not been resized
_EDGE_ERROR = 1  # pixels by which a coarse level may misplace an edge
_OVERHANG = 0.6  # pixels of the coarser picture by which rounding may let a part stick out of its whole


class Cut(NamedTuple):
    """A crop and a resize that bring one picture onto the grid on which both are compared."""

    box: tuple[float, float, float, float]
    size: tuple[int, int]
    aliasing: int | None = None  # an OpenCV interpolation, if the whole frame is to be resized without smoothing

    @property
    def resamples(self) -> bool:
        left, top, right, bottom = self.box
        return (right - left, bottom - top) != self.size or bool(left % 1 or top % 1)

    def __call__(self, picture: Array) -> Array:
        if self.aliasing is not None:
            return cv2.resize(picture, self.size, interpolation=self.aliasing)
        if self.resamples:
            return np.asarray(Image.fromarray(picture).resize(self.size, Image.Resampling.BICUBIC, self.box))
        left, top, right, bottom = map(int, self.box)
        return picture[top:bottom, left:right]


def refine(whole: Array, part: Array, box: Array) -> Array:
    """Refine an approximate box of the part in the whole, from coarse to fine."""
    greys = grey_bytes(part), grey_bytes(whole)
    boxes = np.array([box], np.float64)
    side = _FIRST_SIDE
    while True:
        spans = np.abs(boxes[0, 2:] - boxes[0, :2]).clip(0.5, 2)
        full = np.minimum(part.shape[1::-1], whole.shape[1::-1] * spans)
        size = full * min(side / full.max(), 1)
        levels = [_band_pass(grey, each)[np.newaxis] for grey, each in zip(greys, (size, size / spans), strict=True)]
        align_boxes(levels[0], levels[1], 10, boxes, np.empty(1))
        margins = np.r_[boxes[0, :2], 1 - boxes[0, 2:]] * side
        if not (
            margins.min() > -_EDGE_ERROR or margins.max() < _EDGE_ERROR
        ):  # neither holds the other, so they are no copies
            return np.asarray(boxes[0])
        if side >= full.max():
            return _snapped(boxes[0], whole.shape, part.shape)
        side = side * _GROWTH if side * _GROWTH * 1.5 < full.max() else full.max()


def inverse(box: Array) -> Array:
    """Return the whole's box in the part, given the part's box in the whole."""
    spans = np.tile(box[2:] - box[:2], 2)
    return np.asarray((np.array([0, 0, 1, 1]) - np.tile(box[:2], 2)) / spans)


def is_inside(box: Array, shape: tuple[int, ...], other_shape: tuple[int, ...]) -> bool:
    """Whether a box lies within the frame, up to rounding."""
    margins = np.tile(_OVERHANG / np.minimum(shape[1::-1], other_shape[1::-1]), 2)
    return bool((np.r_[box[:2], 1 - box[2:]] > -margins).all())


def placed(part: Array, box: Array, shape: tuple[int, ...]) -> Array:
    """Draw a grey part in its box, in a float image of `shape` that is NaN elsewhere."""
    zoom = (box[2:] - box[:2]) * shape[1::-1] / part.shape[::-1]
    matrix = np.nan_to_num(np.c_[np.diag(zoom), box[:2] * shape[1::-1] + (zoom - 1) / 2])
    return cv2.warpAffine(part.astype(np.float32), matrix, shape[1::-1], borderValue=[np.nan])


def cuts(whole: Array, part: Array, box: Array) -> tuple[Cut, Cut]:
    """Return the whole's cut and the part's, which show their shared area on the grid of the coarser picture."""
    sizes = np.array([whole.shape[1::-1], part.shape[1::-1]], float)
    edges = (box.reshape(2, 2) * sizes[0]).round(6)
    zoom = (edges[1] - edges[0]) / sizes[1]
    is_part_finer = zoom.prod() < 1
    # From here on `edges` is the coarser picture's frame, in the pixels of the finer one.
    if is_part_finer:
        edges = (np.array([[0, 0], sizes[0]]) - edges[0]) / zoom
        zoom = 1 / zoom
        sizes = sizes[::-1]
    first = np.ceil(np.maximum(-edges[0] / zoom, 0) - 1e-6)
    last = np.floor(np.minimum((sizes[0] - edges[0]) / zoom, sizes[1]) + 1e-6)
    width, height = np.maximum(last - first, 1).astype(int).tolist()
    coarse = np.array([first, first + np.array([width, height])])
    fine = (edges[0] + coarse * zoom).round(6).clip(0, sizes[0])
    finer, coarser = (Cut(tuple(each.ravel().tolist()), (width, height)) for each in (fine, coarse))
    if finer.resamples and np.array_equal(box, FRAME):
        finer = _with_aliasing(finer, part, whole) if is_part_finer else _with_aliasing(finer, whole, part)
    return (coarser, finer) if is_part_finer else (finer, coarser)


def _with_aliasing(smooth: Cut, fine: Array, coarse: Array) -> Cut:
    """Return the cut with an interpolation that aliases, if one fits the coarse picture far better than smoothing.

    Many programs shrink a picture without smoothing it, and only the same method reproduces their jagged result.
    """
    grey, target = grey_bytes(fine), grey_bytes(coarse)

    def error(aliasing: int) -> float:
        return cv2.norm(cv2.resize(grey, smooth.size, interpolation=aliasing), target, cv2.NORM_L2SQR)

    methods = cv2.INTER_LINEAR, cv2.INTER_CUBIC, cv2.INTER_NEAREST, cv2.INTER_NEAREST_EXACT
    least, best = min(((error(each), each) for each in methods), key=lambda fit: fit[0])
    return smooth._replace(aliasing=best) if least < error(cv2.INTER_AREA) / 2 else smooth


def _snapped(box: Array, whole: tuple[int, ...], part: tuple[int, ...]) -> Array:
    """Round the box to whole pixels if the part is a crop that was not resized."""
    edges, size = box.reshape(2, 2) * whole[1::-1], np.array(part[1::-1])
    if not np.abs(edges[1] - edges[0] - size).max() < _SAME_SIZE:
        return box
    corner = np.rint(edges.mean(axis=0) - size / 2)
    return np.asarray(np.array([corner, corner + size]) / whole[1::-1]).ravel()


def _band_pass(grey: Array, size: Array) -> Array:
    """Shrink a picture to about `size`, and remove its shading and its finest grain, which resizing changes."""
    width, height = np.rint(size).clip(1, grey.shape[::-1]).astype(int).tolist()
    # Shrinking by a whole factor is far quicker. The few rows that it drops move the result by under half a pixel.
    factor = min(grey.shape[0] // height, grey.shape[1] // width) // 2
    grey = shrink(Pixels(grey, None), factor).values if factor > 1 else grey
    small = cv2.resize(grey, (width, height), interpolation=cv2.INTER_AREA).astype(np.float32)
    return cv2.subtract(cv2.GaussianBlur(small, (7, 7), 1), cv2.blur(small, (9, 9)))
