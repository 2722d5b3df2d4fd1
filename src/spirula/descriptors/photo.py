"""`photo`, the default for searching: colour, texture and shape, compared by L2.

The image is brought to 8 bits and to about 224 × 224 pixels in its own proportions, so that a resized copy gives
nearly the same vector. That is the fine level; the middle and coarse ones halve it in turn. Each block of the vector
is the square root of a histogram that sums to 1, times the root of its share in `_BLOCKS`. "Strength" is the sum of
the absolute central differences, in a few bands.

A mask's bounding box is cut out, and the pixels that it leaves uncovered are never read.
"""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache

import cv2
import numpy as np

from spirula.aliases import Array
from spirula.descriptors import photo_names
from spirula.descriptors.base import Descriptor
from spirula.descriptors.dbc import Dbc
from spirula.descriptors.histograms import cell_edges
from spirula.descriptors.mappings import MappingName, byte_table
from spirula.descriptors.orientations import gradient, orientation_cells
from spirula.descriptors.topology import circle_coder
from spirula.images.eight_bit import isolated, rgb_bytes
from spirula.images.regions import cut_out
from spirula.kernels import photo as kernels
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
_AREA = 224 * 224
_SMALLEST_SIDE = 8
_STRIP_PIXELS = 1 << 20
_NARROWEST = 48  # pixels of the fine level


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
        fine = _Level(picture if picture.ndim == 2 else cv2.cvtColor(picture, cv2.COLOR_RGB2GRAY), covered)
        middle = fine.halved()
        coarse, rgb = middle.halved(), rgb_bytes(_halve(picture))
        colors, colored_edges, changes, edge_pairs, places = _color(rgb, fine, middle)
        blocks = [
            colors,
            colored_edges,
            changes,
            *_texture(fine, middle, coarse),
            *_shape(fine, middle, coarse),
            edge_pairs,
            places,
        ]
        counts = np.concatenate([block.ravel() for block in blocks], dtype=np.float32)
        lengths, starts, shares = _layout()
        counts *= (shares / np.maximum(np.add.reduceat(counts, starts), 1e-20)).repeat(lengths)
        return np.sqrt(counts, out=counts)[np.newaxis]


class _Level:
    def __init__(self, grey: Array, mask: Array | None) -> None:
        self.grey, self.mask, self.strength = grey, mask, _strength(grey)
        self.covered = np.ones_like(grey) if mask is None else mask.view(np.uint8)

    def halved(self) -> _Level:
        return _Level(cv2.pyrDown(self.grey), None if self.mask is None else _halve(self.covered * np.uint8(4)) > 0)

    def patterns(self) -> tuple[Array, Array]:
        """The counts of LBP(8, 1) codes × strength, and of ``riu2`` at radius 1 × radius 2."""
        counts = np.zeros((256, 6), np.uint32), np.zeros(100, np.uint32)
        near, far = (circle_coder(8, radius, 2)(self.grey)[0] for radius in (1, 2))
        kernels.count_patterns(near, far, self.strength, self.covered, *counts)
        return counts

    def orientations(self, cells: int, bins: int, signed: bool = False) -> Array:
        rows, columns = (cell_edges(side, cells) for side in self.grey.shape)
        return orientation_cells(self.grey[np.newaxis, np.newaxis], self.mask, rows, columns, bins, signed).squeeze(0)


def _color(rgb: Array, fine: _Level, middle: _Level) -> tuple[Array, ...]:
    hsv, strengths = cv2.cvtColor(rgb, cv2.COLOR_RGB2HSV_FULL), _strength(cv2.cvtColor(rgb, cv2.COLOR_RGB2YCrCb))
    colors, changes, places = (np.zeros(shape, np.uint32) for shape in ((16, 4, 4), (5, 5, 4), (4, 4, 4)))
    kernels.count_colors(hsv, strengths, fine.strength, middle.covered, colors, changes, places)
    magnitudes, degrees = cv2.cartToPolar(*gradient(middle.grey), angleInDegrees=True)
    kernels.weigh_edges(
        hsv, magnitudes, degrees, middle.covered, edges := np.zeros((36, 4)), pairs := np.zeros((2, 8, 8))
    )
    return colors, edges, changes, pairs, places


def _texture(fine: _Level, middle: _Level, coarse: _Level) -> Iterator[Array]:
    codes, pairs = fine.patterns()
    yield from (_pooling("u2") @ codes.sum(axis=1), _pooling("riu2") @ codes, pairs)
    codes, pairs = coarse.patterns()
    yield from (_pooling("u2") @ (codes[:, ::2] + codes[:, 1::2]), pairs)
    for finer, coarser in itertools.pairwise((fine, middle, coarse)):
        kernels.count_strengths(
            finer.strength, coarser.strength, coarser.covered, counts := np.zeros((6, 6), np.uint32)
        )
        yield counts
    mask = middle.mask if middle.mask is not None and middle.mask[2:-2, 2:-2].any() else None
    yield Dbc().compute(middle.grey, mask).reshape(128, 16).sum(axis=1)


def _shape(fine: _Level, middle: _Level, coarse: _Level) -> Iterator[Array]:
    signed = fine.orientations(4, 36, signed=True)
    cells = signed.reshape(4, 4, 2, 9, 2).sum(axis=(2, 4))
    energies = cells.sum(axis=2, keepdims=True)
    yield cells / (energies + energies.mean() / 2 + 1e-20)
    yield middle.orientations(6, 9)
    yield signed.sum(axis=(0, 1))
    yield coarse.orientations(1, 24)


def _standardise(image: Array, mask: Array | None) -> tuple[Array, Array | None]:
    """The picture and its mask at the fine level, whose sides are multiples of 4."""
    picture = isolated(image, mask)
    scale = (_AREA / picture.shape[0] / picture.shape[1]) ** 0.5
    height, width = (min(max(4 * round(side * scale / 4), _NARROWEST), 1024) for side in picture.shape[:2])
    # Whole boxes are quick to average, and leave less than a halving to interpolate.
    down, across = max(picture.shape[0] // height, 1), max(picture.shape[1] // width, 1)
    if down > 1 or across > 1:
        picture = _average_boxes(picture, down, across)
    picture = cv2.resize(picture, (width, height), interpolation=cv2.INTER_LINEAR_EXACT)
    if mask is None:
        return picture, None
    coverage = cv2.resize(mask.view(np.uint8) * np.uint8(255), (width, height), interpolation=cv2.INTER_AREA)
    return picture, coverage >= coverage.max() * 0.75


def _average_boxes(picture: Array, down: int, across: int) -> Array:
    """OpenCV uses one thread for a small result, however large the picture, so threads share its rows here."""
    rows, columns = picture.shape[0] // down, picture.shape[1] // across
    averaged, pixels = np.empty((rows, columns, *picture.shape[2:]), np.uint8), rows * down * columns * across
    step = _STRIP_PIXELS * rows // pixels + 1

    def average(firsts: Sequence[int]) -> None:
        for first in firsts:
            strip = averaged[first : first + step]
            boxes = picture[first * down : (first + len(strip)) * down, : columns * across]
            cv2.resize(boxes, (columns, len(strip)), strip, interpolation=cv2.INTER_AREA)

    list(in_shares(average, range(0, rows, step), pixels))
    return averaged


def _strength(picture: Array) -> Array:
    strength = np.empty_like(picture)
    kernels.measure_strength(picture.reshape(len(picture), -1), picture[0, 0].size, strength.reshape(len(picture), -1))
    return strength


def _halve(plane: Array) -> Array:
    return cv2.resize(plane, (plane.shape[1] // 2, plane.shape[0] // 2), interpolation=cv2.INTER_AREA)


@cache
def _pooling(mapping: MappingName) -> Array:
    return np.eye(byte_table(mapping).max() + 1)[:, byte_table(mapping)]


@cache
def _layout() -> tuple[Array, Array, Array]:
    lengths, shares = np.array(list(_BLOCKS.values())).T
    return lengths, lengths.cumsum() - lengths, (shares / shares.sum()).astype(np.float32)
