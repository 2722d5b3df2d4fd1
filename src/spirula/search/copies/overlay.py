"""Lay two pictures over each other, to a fraction of a pixel."""

from typing import NamedTuple

import cv2
import numpy as np
from PIL import Image

from spirula.aliases import Array
from spirula.images.conversion import Pixels
from spirula.images.eight_bit import grey_bytes
from spirula.images.sampling import shrink
from spirula.kernels.alignment import align_boxes

FRAME = np.array([0.0, 0.0, 1.0, 1.0])
_FIRST_SIDE, _GROWTH = 96, 3  # of the sizes in which the box is refined
_SAME_SIZE = 0.9  # pixels
_STRAY = 1  # pixel, by which a coarse level may misplace an edge
_OVERHANG = 0.6  # pixels of the coarser picture, by which rounding may let a part stick out of its whole


class Cut(NamedTuple):
    """How one picture is brought to the grid on which both are compared."""

    box: tuple[float, float, float, float]
    size: tuple[int, int]
    aliasing: int | None = None  # one of OpenCV's ways to resize the whole frame without smoothing it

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
    """The part's box in the whole, as shares of its sides, from a rough one."""
    greys, boxes, side = (grey_bytes(part), grey_bytes(whole)), np.array([box], np.float64), _FIRST_SIDE
    while True:
        spans = np.abs(boxes[0, 2:] - boxes[0, :2]).clip(0.5, 2)
        full = np.minimum(part.shape[1::-1], whole.shape[1::-1] * spans)
        size = full * min(side / full.max(), 1)
        levels = [_details(grey, each)[np.newaxis] for grey, each in zip(greys, (size, size / spans), strict=True)]
        align_boxes(levels[0], levels[1], 10, boxes, np.empty(1))
        margins = np.r_[boxes[0, :2], 1 - boxes[0, 2:]] * side
        if not (margins.min() > -_STRAY or margins.max() < _STRAY):  # neither holds the other, so they are no copies
            return np.asarray(boxes[0])
        if side >= full.max():
            return _snapped(boxes[0], whole.shape, part.shape)
        side = side * _GROWTH if side * _GROWTH * 1.5 < full.max() else full.max()


def inverse(box: Array) -> Array:
    """The whole's box in the part."""
    spans = np.tile(box[2:] - box[:2], 2)
    return np.asarray((np.array([0, 0, 1, 1]) - np.tile(box[:2], 2)) / spans)


def is_inside(box: Array, shape: tuple[int, ...], other_shape: tuple[int, ...]) -> bool:
    margins = np.tile(_OVERHANG / np.minimum(shape[1::-1], other_shape[1::-1]), 2)
    return bool((np.r_[box[:2], 1 - box[2:]] > -margins).all())


def placed(part: Array, box: Array, shape: tuple[int, ...]) -> Array:
    """A grey part in its box, as floats in a frame of `shape`, with NaN round it."""
    zoom = (box[2:] - box[:2]) * shape[1::-1] / part.shape[::-1]
    matrix = np.nan_to_num(np.c_[np.diag(zoom), box[:2] * shape[1::-1] + (zoom - 1) / 2])
    return cv2.warpAffine(part.astype(np.float32), matrix, shape[1::-1], borderValue=[np.nan])


def cuts(whole: Array, part: Array, box: Array) -> tuple[Cut, Cut]:
    """The cuts that show their shared area on the grid of the coarser."""
    sizes = np.array([whole.shape[1::-1], part.shape[1::-1]], float)
    edges = (box.reshape(2, 2) * sizes[0]).round(6)
    zoom = (edges[1] - edges[0]) / sizes[1]
    is_part_finer = zoom.prod() < 1
    # From here on `edges` is the coarser picture's frame, in the pixels of the finer one.
    if is_part_finer:
        edges, zoom, sizes = (np.array([[0, 0], sizes[0]]) - edges[0]) / zoom, 1 / zoom, sizes[::-1]
    first = np.ceil(np.maximum(-edges[0] / zoom, 0) - 1e-6)
    last = np.floor(np.minimum((sizes[0] - edges[0]) / zoom, sizes[1]) + 1e-6)
    width, height = np.maximum(last - first, 1).astype(int).tolist()
    coarse = np.array([first, first + np.array([width, height])])
    fine = (edges[0] + coarse * zoom).round(6).clip(0, sizes[0])
    finer, coarser = (Cut(tuple(each.ravel().tolist()), (width, height)) for each in (fine, coarse))
    if finer.resamples and np.array_equal(box, FRAME):
        finer = _likeliest(finer, *((part, whole) if is_part_finer else (whole, part)))
    return (coarser, finer) if is_part_finer else (finer, coarser)


def _likeliest(smooth: Cut, fine: Array, coarse: Array) -> Cut:
    """Programs often shrink without smoothing. The jagged result is matched only by doing as they did."""
    grey, target = grey_bytes(fine), grey_bytes(coarse)

    def misfit(aliasing: int) -> float:
        return cv2.norm(cv2.resize(grey, smooth.size, interpolation=aliasing), target, cv2.NORM_L2SQR)

    ways = cv2.INTER_LINEAR, cv2.INTER_CUBIC, cv2.INTER_NEAREST, cv2.INTER_NEAREST_EXACT
    least, best = min(((misfit(each), each) for each in ways), key=lambda fit: fit[0])
    return smooth._replace(aliasing=best) if least < misfit(cv2.INTER_AREA) / 2 else smooth


def _snapped(box: Array, whole: tuple[int, ...], part: tuple[int, ...]) -> Array:
    """A crop that was not resized lies on whole pixels."""
    edges, size = box.reshape(2, 2) * whole[1::-1], np.array(part[1::-1])
    if not np.abs(edges[1] - edges[0] - size).max() < _SAME_SIZE:
        return box
    corner = np.rint(edges.mean(axis=0) - size / 2)
    return np.asarray(np.array([corner, corner + size]) / whole[1::-1]).ravel()


def _details(grey: Array, size: Array) -> Array:
    """In about `size`, without the finest grain, which resizing changes, and without the shading."""
    width, height = np.rint(size).clip(1, grey.shape[::-1]).astype(int).tolist()
    # Whole boxes are far quicker to average. The few rows that they leave over move the result by under half a pixel.
    factor = min(grey.shape[0] // height, grey.shape[1] // width) // 2
    grey = shrink(Pixels(grey, None), factor).values if factor > 1 else grey
    small = cv2.resize(grey, (width, height), interpolation=cv2.INTER_AREA).astype(np.float32)
    return cv2.subtract(cv2.GaussianBlur(small, (7, 7), 1), cv2.blur(small, (9, 9)))
