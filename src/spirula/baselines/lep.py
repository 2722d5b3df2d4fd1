"""The local energy pattern (LEP).

At each scale σ = 1, √2, 2, 2√2, Gaussian second derivatives are steered to six directions. Their squares, smoothed by
the same Gaussian, are divided by their sum. Each becomes a ternary digit, by thresholds that fitting sets at the
training images' terciles. The six digits are rotated to give the smallest number: 130 classes a scale.

After Zhang, Liang and Zhao, IEEE TIP 22(1), 2013. Six directions, three levels and four scales are inferred from the
length of 520 that Kazak and Koc list. The values of σ and the smoothing are our choices.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Self

import cv2
import numpy as np

from spirula.aliases import Array, ImageSource, Label
from spirula.baselines.learning import Learner
from spirula.descriptors.base import Histograms
from spirula.descriptors.histograms import as_frequencies, count_in_cells
from spirula.descriptors.naming import measured, product
from spirula.images.regions import float_grey, middle_of

_SIGMAS = (1, 2**0.5, 2, 2**1.5)
_DIRECTIONS, _LEVELS, _CLASSES = 6, 3, 130
_BORDER = 2 * math.ceil(3 * _SIGMAS[-1])  # the reach of two successive filters at the largest scale
_SAMPLE_SIDE, _SAMPLES = 256, 200_000


@dataclass(frozen=True)
class Lep(Learner, Histograms):
    name = "lep"

    @property
    def size(self) -> int:
        return len(_SIGMAS) * _CLASSES

    @property
    def feature_names(self) -> list[str]:
        smallest = np.unique(rotation_classes(), return_index=True)[1]
        codes = ["code" + np.base_repr(number, _LEVELS).zfill(_DIRECTIONS) for number in smallest.tolist()]
        return product(measured("sigma", _SIGMAS), codes)

    def fit(self, images: Sequence[ImageSource], labels: Sequence[Label] | None = None) -> Self:
        def pixels(image: Array) -> Array:
            centre = float_grey(middle_of(image, _SAMPLE_SIDE))
            return np.stack([energy_shares(centre, sigma).ravel() for sigma in _SIGMAS]).T

        quantiles = np.quantile(self.collect(images, pixels, _SAMPLES), np.arange(1, _LEVELS) / _LEVELS, axis=0)
        return self.with_state({"thresholds": np.ascontiguousarray(quantiles.T, np.float32)})

    def compute(self, image: Array, mask: Array | None) -> Array:
        grey, thresholds = float_grey(image), self.learnt("thresholds")

        def code(rows: slice) -> Array:
            top = max(rows.start - _BORDER, 0)
            strip = grey[top : rows.stop + _BORDER]
            planes = []
            for sigma, levels in zip(_SIGMAS, thresholds, strict=True):
                number = np.zeros((rows.stop - rows.start, grey.shape[1]), np.uint16)
                for shares in energy_shares(strip, sigma)[::-1, rows.start - top : rows.stop - top]:
                    number = number * np.uint16(_LEVELS) + sum((shares >= level).view(np.uint8) for level in levels)
                planes.append(rotation_classes().take(number))
            return np.stack(planes)

        return as_frequencies(count_in_cells(grey, mask, code, (0, 0, 0, 0), (len(_SIGMAS), 1, _CLASSES)))


def energy_shares(grey: Array, sigma: float) -> Array:
    """Return each direction's fraction of the local energy at one scale, with shape (directions, rows, columns)."""
    smooth, slope, curve = _gaussians(sigma)

    def apply(plane: Array, across: Array, down: Array) -> Array:
        return cv2.sepFilter2D(plane, -1, across, down, borderType=cv2.BORDER_REFLECT)

    xx, xy, yy = apply(grey, curve, smooth), apply(grey, slope, slope), apply(grey, smooth, curve)
    energies = np.empty((_DIRECTIONS, *grey.shape), np.float32)
    for number in range(_DIRECTIONS):
        cos, sin = math.cos(math.pi * number / _DIRECTIONS), math.sin(math.pi * number / _DIRECTIONS)
        response = cv2.scaleAdd(xy, 2 * cos * sin, cv2.addWeighted(xx, cos**2, yy, sin**2, 0))
        energies[number] = apply(response * response, smooth, smooth)
    energies /= energies.sum(axis=0) + np.float32(1e-6)  # the constant outweighs the rounding error of a flat area
    return energies


@cache
def rotation_classes() -> Array:
    """Return a table from each six-digit ternary number to its class, which its rotations share."""
    digits = np.arange(_LEVELS**_DIRECTIONS)[:, np.newaxis] // _LEVELS ** np.arange(_DIRECTIONS) % _LEVELS
    turns = [np.roll(digits, shift, axis=1) @ _LEVELS ** np.arange(_DIRECTIONS) for shift in range(_DIRECTIONS)]
    return np.unique(np.min(turns, axis=0), return_inverse=True)[1].astype(np.uint8)


@cache
def _gaussians(sigma: float) -> tuple[Array, Array, Array]:
    """Return the one-dimensional kernels of a Gaussian and of its first and second derivatives."""
    x = np.arange(-math.ceil(3 * sigma), math.ceil(3 * sigma) + 1)
    smooth = np.exp(-(x**2) / (2 * sigma**2))
    smooth /= smooth.sum()
    slope, curve = x * smooth, (x**2 - smooth @ x**2) * smooth
    return (
        smooth.astype(np.float32),
        np.asarray(slope / (slope @ x), np.float32),
        np.asarray(2 * curve / (curve @ x**2), np.float32),
    )
