"""`photo`, the default for searching: colour, texture and shape, compared by L2.

The image is brought to 8 bits and to about 224 × 224 pixels in its own proportions, so that a resized copy gives
nearly the same vector. That is the fine level; the middle and coarse ones halve it in turn. Each block of the vector
is the square root of a histogram that sums to 1, times the root of its share in `_BLOCKS`. "Strength" is the sum of
the absolute central differences, in a few bands.

A mask's bounding box is cut out, and the pixels that it leaves uncovered are never read.
"""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, cached_property

import cv2
import numpy as np

from spirula.aliases import Array
from spirula.descriptors.base import Descriptor
from spirula.descriptors.dbc import Dbc
from spirula.descriptors.histograms import cell_edges
from spirula.descriptors.lbp import Circle
from spirula.descriptors.mappings import MappingName, byte_table
from spirula.descriptors.orientations import gradient, orientation_cells
from spirula.images.display import isolated
from spirula.images.regions import cut_out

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
_NARROWEST = 48  # pixels of the fine level
_STRENGTHS = (3, 8, 16, 32, 64)
_FEW_STRENGTHS = (5, 14, 36)


@dataclass(frozen=True)
class Photo(Descriptor):
    name = "photo"
    reranks = True

    @property
    def size(self) -> int:
        return sum(length for length, _ in _BLOCKS.values())

    def compute(self, image: Array, mask: Array | None) -> Array:
        image, mask = cut_out(image, mask)
        self.require_size(image, _SMALLEST_SIDE, _SMALLEST_SIDE)
        picture, covered = _standardise(image, mask)
        fine = _Level(picture if picture.ndim == 2 else cv2.cvtColor(picture, cv2.COLOR_RGB2GRAY), covered)
        middle = fine.halved()
        rgb = _halve(picture) if picture.ndim == 3 else cv2.cvtColor(_halve(picture), cv2.COLOR_GRAY2RGB)
        hue, saturation, value = cv2.split(cv2.cvtColor(rgb, cv2.COLOR_RGB2HSV_FULL))
        coarse = middle.halved()
        blocks = [
            *_color(rgb, hue, saturation, value, fine, middle),
            *_texture(fine, middle, coarse),
            *_shape(value, fine, middle, coarse),
        ]
        counts = np.concatenate([block.ravel() for block in blocks], dtype=np.float32)
        lengths, starts, shares = _layout()
        counts *= (shares / np.maximum(np.add.reduceat(counts, starts), 1e-20)).repeat(lengths)
        return np.sqrt(counts, out=counts)[np.newaxis]


@dataclass
class _Level:
    grey: Array
    covered: Array | None  # 0 or 1

    def halved(self) -> "_Level":
        return _Level(cv2.pyrDown(self.grey), None if self.covered is None else _any_of_four(self.covered))

    @cached_property
    def strength(self) -> Array:
        return _strength(self.grey)

    @cached_property
    def edges(self) -> tuple[Array, Array]:
        """Each pixel's gradient: its magnitude, and its direction in 16ths of a half turn."""
        magnitude, degrees = cv2.cartToPolar(*gradient(self.grey), angleInDegrees=True)
        sixteenths = (degrees * np.float32(16 / 180) + np.float32(0.01)).astype(np.uint8) & 15
        return magnitude if self.covered is None else magnitude * self.covered, sixteenths

    @cached_property
    def rings(self) -> list[Array]:
        """The LBP codes at radii 1 and 2, without a margin of 2."""
        return [_ring(1).codes(self.grey)[0, 1:-1, 1:-1], _ring(2).codes(self.grey)[0]]

    def joint(self, *planes: tuple[Array, int]) -> Array:
        """The joint histogram of planes of bins, each with its number of bins. They may lack a margin."""
        arrays, sizes = zip(*planes, strict=True)
        margin = (len(self.grey) - len(arrays[0])) // 2
        mask = None if self.covered is None else _inner(self.covered, margin)
        return cv2.calcHist(arrays, range(len(arrays)), mask, sizes, [end for size in sizes for end in (0, size)])

    def orientations(self, cells: int, bins: int, signed: bool = False) -> Array:
        rows, columns = (cell_edges(side, cells) for side in self.grey.shape)
        mask = None if self.covered is None else self.covered.view(bool)
        return orientation_cells(self.grey[np.newaxis, np.newaxis], mask, rows, columns, bins, signed).squeeze(0)


def _color(rgb: Array, hue: Array, saturation: Array, value: Array, fine: _Level, middle: _Level) -> Iterator[Array]:
    yield middle.joint((hue >> 4, 16), (saturation >> 6, 4), (value >> 6, 4))
    chroma = cv2.multiply(saturation, value, scale=1 / 256)
    # Four greys, then eight hues in two strengths and two values.
    named = np.where(chroma < 16, value >> 6, 4 + (chroma > 56) * np.uint8(16) + ((hue + 16) >> 5 << 1) + (value >> 7))
    magnitude, sixteenths = middle.edges
    yield np.bincount((named * 4 + ((sixteenths + 2) >> 2 & 3)).ravel(), magnitude.ravel(), 144)
    _, red, blue = cv2.split(cv2.cvtColor(rgb, cv2.COLOR_RGB2YCrCb))
    changes = [_bands(_strength(plane), (2, 4, 8, 16)) for plane in (red, blue)]
    yield middle.joint(*changes, _bands(_halve(fine.strength), _FEW_STRENGTHS))


def _texture(fine: _Level, middle: _Level, coarse: _Level) -> Iterator[Array]:
    yield fine.joint(_mapped(fine.rings[0], "u2"))
    yield fine.joint(_mapped(fine.rings[0], "riu2"), _bands(_inner(fine.strength, 2), _STRENGTHS))
    yield fine.joint(*(_mapped(codes, "riu2") for codes in fine.rings))
    yield coarse.joint(_mapped(coarse.rings[0], "u2"), _bands(_inner(coarse.strength, 2), (8, 32)))
    yield coarse.joint(*(_mapped(codes, "riu2") for codes in coarse.rings))
    for finer, coarser in itertools.pairwise((fine, middle, coarse)):
        yield coarser.joint(_bands(_halve(finer.strength), _STRENGTHS), _bands(coarser.strength, _STRENGTHS))
    mask = middle.covered.view(bool) if middle.covered is not None and _inner(middle.covered, 2).any() else None
    yield Dbc().compute(middle.grey, mask).reshape(128, 16).sum(axis=1)


def _shape(value: Array, fine: _Level, middle: _Level, coarse: _Level) -> Iterator[Array]:
    signed = fine.orientations(4, 36, signed=True)
    cells = signed.reshape(4, 4, 2, 9, 2).sum(axis=(2, 4))
    energies = cells.sum(axis=2, keepdims=True)
    yield cells / (energies + energies.mean() / 2 + 1e-20)
    yield middle.orientations(6, 9)
    yield signed.sum(axis=(0, 1))
    yield coarse.orientations(1, 24)
    magnitude, eighths = middle.edges[0], (middle.edges[1] + 1) >> 1 & 7
    pairs = (np.s_[3:], np.s_[:-3]), (np.s_[:, 3:], np.s_[:, :-3])
    yield np.concatenate(
        [
            np.bincount((eighths[a] * 8 + eighths[b]).ravel(), np.minimum(magnitude[a], magnitude[b]).ravel(), 64)
            for a, b in pairs
        ]
    )
    places = cv2.resize(np.arange(16, dtype=np.uint8).reshape(4, 4), value.shape[::-1], interpolation=cv2.INTER_NEAREST)
    yield middle.joint((places, 16), (value >> 6, 4))


def _standardise(image: Array, mask: Array | None) -> tuple[Array, Array | None]:
    """The picture and its mask at the fine level, whose sides are multiples of 4."""
    picture = isolated(image, mask)
    scale = (_AREA / picture.shape[0] / picture.shape[1]) ** 0.5
    height, width = (int(np.clip(4 * round(side * scale / 4), _NARROWEST, 1024)) for side in picture.shape[:2])
    # Whole boxes are quick to average, and leave less than a halving to interpolate.
    down, across = max(picture.shape[0] // height, 1), max(picture.shape[1] // width, 1)
    rows, columns = picture.shape[0] // down, picture.shape[1] // across
    if down > 1 or across > 1:
        picture = cv2.resize(picture[: rows * down, : columns * across], (columns, rows), interpolation=cv2.INTER_AREA)
    picture = cv2.resize(picture, (width, height))
    if mask is None:
        return picture, None
    coverage = cv2.resize(mask.view(np.uint8) * np.uint8(255), (width, height), interpolation=cv2.INTER_AREA)
    return picture, (coverage >= coverage.max() * 0.75).view(np.uint8)


def _strength(plane: Array) -> Array:
    padded = cv2.copyMakeBorder(plane, 1, 1, 1, 1, cv2.BORDER_REFLECT_101)
    return cv2.add(cv2.absdiff(padded[2:, 1:-1], padded[:-2, 1:-1]), cv2.absdiff(padded[1:-1, 2:], padded[1:-1, :-2]))


def _halve(plane: Array) -> Array:
    return cv2.resize(plane, (plane.shape[1] // 2, plane.shape[0] // 2), interpolation=cv2.INTER_AREA)


def _any_of_four(covered: Array) -> Array:
    return (_halve(covered * np.uint8(4)) > 0).view(np.uint8)


def _inner(plane: Array, margin: int) -> Array:
    return plane[margin : plane.shape[0] - margin, margin : plane.shape[1] - margin]


def _bands(levels: Array, edges: tuple[int, ...]) -> tuple[Array, int]:
    return cv2.LUT(levels, _band_table(edges)), len(edges) + 1


def _mapped(codes: Array, mapping: MappingName) -> tuple[Array, int]:
    table = byte_table(mapping)
    return cv2.LUT(codes, table), int(table.max()) + 1


@cache
def _band_table(edges: tuple[int, ...]) -> Array:
    return np.digitize(np.arange(256), edges).astype(np.uint8)


@cache
def _ring(radius: int) -> Circle:
    return Circle(radius=radius)


@cache
def _layout() -> tuple[Array, Array, Array]:
    lengths, shares = np.array(list(_BLOCKS.values())).T
    return lengths, lengths.cumsum() - lengths, (shares / shares.sum()).astype(np.float32)
