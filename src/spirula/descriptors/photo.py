"""`photo`, the default for searching: colour, texture and shape, compared by L2.

The image is converted to 8 bits and resized, keeping its proportions, to the area of 224 × 224 pixels, so that a
resized copy gives nearly the same vector. That is the fine level of a pyramid; the middle and coarse levels halve it
in turn. The vector joins the histograms that `_BLOCKS` lists. Each is normalised to sum to its share of the distance,
and then its square root is taken. "Strength" is the sum of the absolute central differences, in a few bins.

A mask's bounding box is cut out, and the pixels that it leaves uncovered are never read.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, lru_cache

import cv2
import numpy as np

from spirula.aliases import Array
from spirula.descriptors import photo_names
from spirula.descriptors.base import Descriptor
from spirula.descriptors.histograms import cell_edges
from spirula.descriptors.mappings import byte_table
from spirula.descriptors.orientations import orientation_cells
from spirula.descriptors.topology import circle, coder_for
from spirula.images.eight_bit import isolated, rgb_bytes
from spirula.images.regions import cut_out
from spirula.kernels import photo_blocks as kernels
from spirula.kernels.lbp import Coder
from spirula.threads import in_shares

# Each block's length and share of the squared distance, in the vector's order.
_BLOCKS = {
    "hue × saturation × value": (256, 4),
    "colour × edge direction": (144, 9),
    "red × blue × grey strength": (100, 7),
    "fine u2 patterns": (59, 7),
    "fine riu2 patterns × strength": (60, 8),
    "fine riu2 patterns at radii 1 × 2": (100, 8),
    "coarse u2 patterns × strength": (177, 9),
    "coarse riu2 patterns at radii 1 × 2": (100, 12),
    "fine × middle strength": (36, 8),
    "middle × coarse strength": (36, 6),
    "middle DBC, the five leading bits": (128, 3),
    "fine HOG, 4 × 4 cells of equal weight": (144, 15),
    "middle HOG, 6 × 6 cells": (324, 26),
    "fine signed orientations": (36, 12),
    "coarse orientations": (24, 13),
    "edge directions three pixels apart": (128, 8),
    "place × value": (64, 8),
}
# For the HOG of each level: the cells along a side, the bins, and whether the angles are signed.
_CELLS = (4, 36, True), (6, 9, False), (1, 24, False)
_AREA = 224 * 224
_SMALLEST_SIDE = 8
_STRIP_PIXELS = 1 << 20
_NARROWEST = 48  # the least side of the fine level, in pixels


@dataclass(frozen=True)
class Photo(Descriptor):
    name = "photo"
    pixel_form = "bytes"
    reads_outside_mask = False
    sees_layout = True
    reranks = True
    drift = 0.03  # OpenCV rounds some 8-bit steps differently on other processors

    @property
    def size(self) -> int:
        return sum(length for length, _ in _BLOCKS.values())

    @property
    def feature_names(self) -> list[str]:
        return photo_names.feature_names()

    def compute(self, image: Array, mask: Array | None) -> Array:
        image, mask = cut_out(image, mask)
        self.require_size(image, _SMALLEST_SIDE, _SMALLEST_SIDE)
        picture, covered = _standardise(image, mask)
        fine = picture if picture.ndim == 2 else cv2.cvtColor(picture, cv2.COLOR_RGB2GRAY)
        middle = cv2.pyrDown(fine)
        coarse = cv2.pyrDown(middle)
        greys = fine, middle, coarse
        middle_mask = _halve_mask(covered)
        masks = covered, middle_mask, _halve_mask(middle_mask)
        byte_masks = _as_bytes(masks[0], fine), _as_bytes(masks[1], middle), _as_bytes(masks[2], coarse)
        rgb = rgb_bytes(_halve(picture))
        colors = cv2.cvtColor(rgb, cv2.COLOR_RGB2HSV_FULL), cv2.cvtColor(rgb, cv2.COLOR_RGB2YCrCb)
        patterns = _two_rings()(fine), _two_rings()(coarse)
        edges, shares = _layout()
        counts = np.zeros(self.size)
        kernels.count_blocks(*greys, *byte_masks, *colors, *patterns, edges, byte_table("u2"), counts)
        fine_cells, middle_cells, coarse_cells = map(_orientations, greys, masks, _CELLS, strict=True)
        vector = np.empty(self.size, np.float32)
        kernels.join_blocks(fine_cells, middle_cells, coarse_cells, edges, shares, counts, vector)
        return vector[np.newaxis]


def _halve_mask(mask: Array | None) -> Array | None:
    return None if mask is None else _halve(mask.view(np.uint8) * np.uint8(4)) > 0


def _as_bytes(mask: Array | None, grey: Array) -> Array:
    """Return the mask of a level as uint8. Without a mask it is all ones, so that one kernel serves both cases."""
    return _all_ones(grey.shape) if mask is None else mask.view(np.uint8)


def _orientations(grey: Array, mask: Array | None, grid: tuple[int, int, bool]) -> Array:
    cells, bins, signed = grid
    rows, columns = cell_edges(grey.shape[0], cells), cell_edges(grey.shape[1], cells)
    return orientation_cells(grey[np.newaxis, np.newaxis], mask, rows, columns, bins, signed).ravel()


def _standardise(image: Array, mask: Array | None) -> tuple[Array, Array | None]:
    """Resize the image and its mask to the fine level, whose sides are multiples of 4."""
    picture = isolated(image, mask)
    scale = (_AREA / picture.shape[0] / picture.shape[1]) ** 0.5
    height, width = (min(max(4 * round(side * scale / 4), _NARROWEST), 1024) for side in picture.shape[:2])
    # Shrink by a whole factor first, which is quick and avoids aliasing. Less than a factor of 2 is left to
    # interpolate.
    down, across = max(picture.shape[0] // height, 1), max(picture.shape[1] // width, 1)
    if down > 1 or across > 1:
        picture = _average_boxes(picture, down, across)
    picture = cv2.resize(picture, (width, height), interpolation=cv2.INTER_LINEAR_EXACT)
    if mask is None:
        return picture, None
    coverage = cv2.resize(mask.view(np.uint8) * np.uint8(255), (width, height), interpolation=cv2.INTER_AREA)
    return picture, coverage >= coverage.max() * 0.75


def _average_boxes(picture: Array, down: int, across: int) -> Array:
    """Replace each box of `down` × `across` pixels by its mean.

    OpenCV uses one thread for a small result, however large the input, so the rows are shared among threads here.
    """
    rows, columns = picture.shape[0] // down, picture.shape[1] // across
    averaged = np.empty((rows, columns, *picture.shape[2:]), np.uint8)
    pixels = rows * down * columns * across
    step = _STRIP_PIXELS * rows // pixels + 1

    def average(firsts: Sequence[int]) -> None:
        for first in firsts:
            strip = averaged[first : first + step]
            boxes = picture[first * down : (first + len(strip)) * down, : columns * across]
            cv2.resize(boxes, (columns, len(strip)), strip, interpolation=cv2.INTER_AREA)

    list(in_shares(average, range(0, rows, step), pixels))
    return averaged


def _halve(plane: Array) -> Array:
    return cv2.resize(plane, (plane.shape[1] // 2, plane.shape[0] // 2), interpolation=cv2.INTER_AREA)


@cache
def _two_rings() -> Coder:
    return coder_for(np.concatenate([circle(8, 1), circle(8, 2)]))


@lru_cache(maxsize=32)
def _all_ones(shape: tuple[int, ...]) -> Array:
    return np.ones(shape, np.uint8)


@cache
def _layout() -> tuple[Array, Array]:
    """Return the edges of the blocks in the vector, and each block's share of the squared distance."""
    lengths, shares = np.array(list(_BLOCKS.values())).T
    return np.r_[0, lengths.cumsum()], shares / shares.sum()
