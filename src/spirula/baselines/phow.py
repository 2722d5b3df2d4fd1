"""The pyramid histogram of visual words (PHOW), grey and colour.

On a grid `step` pixels apart, upright SIFT vectors are taken with cells of 4, 6, 8 and 10 pixels, each after a blur of
a sixth of that. A vector of too little contrast is all zeros. The colour form joins those of H, S and V. Each is given
the nearest of `words` k-means centres, and the words are counted in a 2 × 2 and a 4 × 4 grid, which each sum to 1/2.

Bosch, Zisserman and Muñoz, ICCV 2007, with VLFeat's parameters, except that its step is 2. OpenCV has no dense SIFT,
and its keypoint SIFT is far too slow on a grid, so the cells come from its filters: as in VLFeat's fast mode, the
Gaussian window weighs each cell as a whole. An image is shrunk to at most 640 pixels a side.
"""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import ClassVar, Self

import cv2
import numpy as np

from spirula.aliases import Array, ImageSource, Label
from spirula.baselines.learning import Learner
from spirula.baselines.words import SAMPLES, learn_words, nearest_words, unit_rows
from spirula.descriptors import naming
from spirula.descriptors.base import Histograms, mask_on_border_error
from spirula.descriptors.orientations import gradient
from spirula.images.eight_bit import grey_bytes, rgb_bytes, shrunk

_CELLS = (4, 6, 8, 10)
_MARGIN = 3 * _CELLS[-1] // 2  # from a point to its outermost cells' centres
_GRIDS = (2, 4)
_LONGEST_SIDE = 640
_LEAST_CONTRAST = 0.005
_CELL_OFFSETS = np.arange(4) - 1.5


@dataclass(frozen=True)
class PhowGray(Learner, Histograms):
    name = "phow-gray"
    pixel_form = "bytes"
    sees_layout = True
    drift = 0.2  # rounding may change the word of a point that lies between two
    color: ClassVar[bool] = False
    words: int = 600
    step: int = 4

    def __post_init__(self) -> None:
        self.require("words", 2, 100_000)
        self.require("step", 1)

    @property
    def size(self) -> int:
        return self.words * sum(grid**2 for grid in _GRIDS)

    @property
    def feature_names(self) -> list[str]:
        cells = [cell for side in _GRIDS for cell in naming.product(f"grid{side}", naming.grid(side))]
        return naming.product(cells, naming.numbered("word", self.words))

    def fit(self, images: Sequence[ImageSource], labels: Sequence[Label] | None = None) -> Self:
        def sample(image: Array) -> Array:
            planes = self._planes(image)
            step = max(self.step, int((planes[0].size * len(images) / SAMPLES) ** 0.5))
            return np.vstack(list(self._vectors(planes, *_grid(planes[0], step))))

        return self.with_state({"words": learn_words(self.collect(images, sample, SAMPLES), self.words)})

    def compute(self, image: Array, mask: Array | None) -> Array:
        planes = self._planes(image)
        height, width = planes[0].shape
        rows, columns = _grid(planes[0], self.step)
        words = np.stack([nearest_words(each, self.learnt("words")) for each in self._vectors(planes, rows, columns)])
        if mask is None:
            covered = np.ones(words.shape[1], bool)
        else:
            covered = shrunk(mask.view(np.uint8), _LONGEST_SIDE)[np.ix_(rows, columns)].ravel() > 0
            if not covered.any():
                raise mask_on_border_error()
        histograms = []
        for grid in _GRIDS:
            cells = np.add.outer(rows * grid // height * grid, columns * grid // width).ravel()
            counts = np.bincount((cells * self.words + words)[:, covered].ravel(), minlength=grid**2 * self.words)
            histograms.append(counts / counts.sum() / len(_GRIDS))
        return np.concatenate(histograms, dtype=np.float32)[np.newaxis]

    def _planes(self, image: Array) -> Sequence[Array]:
        """Return the channels to describe, from 0 to 1. The last is the brightness, on which contrast is tested."""
        picture = shrunk(rgb_bytes(image) if self.color else grey_bytes(image), _LONGEST_SIDE) / np.float32(255)
        self.require_size(picture, 2 * _MARGIN + 1, 2 * _MARGIN + 1)
        if not self.color:
            return [picture]
        hue, saturation, value = cv2.split(cv2.cvtColor(picture, cv2.COLOR_RGB2HSV))
        return [hue / np.float32(360), saturation, value]

    def _vectors(self, planes: Sequence[Array], rows: Array, columns: Array) -> Iterator[Array]:
        for cell in _CELLS:
            raw = [dense_sift(plane, cell, rows, columns) for plane in planes]
            vectors = np.hstack([unit_rows(np.minimum(unit_rows(each), 0.2)) for each in raw])
            yield vectors * (raw[-1].sum(axis=1, keepdims=True) >= _LEAST_CONTRAST * (3 * cell + 1) ** 2)


@dataclass(frozen=True)
class PhowColor(PhowGray):
    name = "phow-color"
    color = True


def dense_sift(plane: Array, cell: int, rows: Array, columns: Array) -> Array:
    """Return an unnormalised SIFT vector for each point of the grid `rows` × `columns`, with shape (points, 128).

    Each gradient's magnitude is shared linearly among the nearest of 4 × 4 cells and of 8 directions.
    """
    smooth = cv2.GaussianBlur(plane, (0, 0), cell / 6)
    magnitude, angle = cv2.cartToPolar(*gradient(smooth))
    away = np.abs(angle * np.float32(4 / np.pi) - np.arange(8, dtype=np.float32)[:, np.newaxis, np.newaxis])
    directions = magnitude * np.maximum(1 - np.minimum(away, 8 - away), 0)
    triangle = 1 - np.abs(np.arange(1 - cell, cell, dtype=np.float32)) / cell
    pooled = cv2.merge(
        [cv2.sepFilter2D(each, -1, triangle, triangle, borderType=cv2.BORDER_REPLICATE) for each in directions]
    )
    vectors = np.empty((len(rows), len(columns), 16, 8), np.float32)
    for number, (down, across) in enumerate(itertools.product(_CELL_OFFSETS, repeat=2)):
        weight = np.float32(np.exp(-(down**2 + across**2) / (2 * 1.5**2)))
        vectors[:, :, number] = weight * pooled[rows + int(down * cell)][:, columns + int(across * cell)]
    return vectors.reshape(-1, 128)


def _grid(plane: Array, step: int) -> tuple[Array, Array]:
    return np.arange(_MARGIN, plane.shape[0] - _MARGIN, step), np.arange(_MARGIN, plane.shape[1] - _MARGIN, step)
