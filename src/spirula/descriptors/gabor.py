"""`gabor`: the mean and the deviation of the response's magnitude, for a bank of Gabor filters.

After Manjunath and Ma, IEEE TPAMI 18(8), 1996. There are `orientations` directions at each of `scales` frequencies,
which halve from `frequency`. The filters are those of the function `gabor`, one octave wide. Each lower frequency is
measured with the first filter on a halved image, as in a Gaussian pyramid.

The luma is first brought to a mean of 0 and a deviation of 1, so neither exposure nor contrast matters. With a mask,
the pixels outside take that mean, and only the responses inside count.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from spirula.aliases import Array
from spirula.descriptors import naming
from spirula.descriptors.base import Descriptor
from spirula.descriptors.gabor_filter import GaborFilter, sigma_for
from spirula.errors import TooSmallError
from spirula.images.regions import cut_out, float_grey

_STRIP_PIXELS = 1 << 16  # a strip's responses are pooled while they are still in the cache
_FLAT = 1e-3  # a standard deviation below this, on a scale of 0 to 255, is only rounding error


@dataclass(frozen=True)
class Gabor(Descriptor):
    name = "gabor"
    frequency: float = 0.35
    scales: int = 4
    orientations: int = 6

    def __post_init__(self) -> None:
        self.require("frequency", 0.01, 0.5)
        self.require("scales", 1, 8)
        self.require("orientations", 1, 36)

    @property
    def size(self) -> int:
        return 2 * self.scales * self.orientations

    @property
    def feature_names(self) -> list[str]:
        scales, angles = naming.numbered("scale", self.scales), naming.directions(self.orientations)
        return naming.product(scales, angles, ["mean", "std"])

    @property
    def metric(self) -> str:
        return "canberra"

    def compute(self, image: Array, mask: Array | None) -> Array:
        side = 1 << self.scales
        self.require_size(image, side, side)
        image, mask = cut_out(image, mask)
        if min(image.shape[:2]) < side:
            raise TooSmallError(f"the mask is too small for gabor: it must span {side} pixels each way")
        grey = float_grey(image, mask)
        covered: Array | None = None if mask is None else mask.view(np.uint8)
        mean, deviation = (float(each.item()) for each in cv2.meanStdDev(grey, mask=covered))
        grey -= mean
        grey *= 1 / deviation if deviation > _FLAT else 0
        statistics = []
        gain = 1.0  # how much of the filter's wave survives the blurs of the pyramid so far
        for scale in range(self.scales):
            if scale:
                grey = cv2.pyrDown(grey)
                gain *= math.cos(math.pi * self.frequency / 2**scale) ** 4
                covered = None if covered is None else cv2.dilate(covered, np.ones((3, 3), np.uint8))[::2, ::2].copy()
            statistics.append(self._pool(grey, covered) / gain)
        return np.array(statistics, np.float32).reshape(1, -1)

    @cached_property
    def _bank(self) -> list[GaborFilter]:
        sigma, step = sigma_for(self.frequency), math.pi / self.orientations
        return [GaborFilter(self.frequency, turn * step, sigma, sigma) for turn in range(self.orientations)]

    def _pool(self, grey: Array, covered: Array | None) -> Array:
        """Return the mean and the standard deviation of each filter's response magnitude, with shape (filters, 2)."""
        border = max(max(each.reach) for each in self._bank)
        padded = cv2.copyMakeBorder(grey, border, border, border, border, cv2.BORDER_REFLECT)
        sums = np.zeros((len(self._bank), 2))
        step = _STRIP_PIXELS // grey.shape[1] + 1
        for top in range(0, len(grey), step):
            strip = padded[top : top + step + 2 * border]
            counted = None if covered is None else covered[top : top + step]
            for total, each in zip(sums, self._bank, strict=True):
                rows, columns = border - each.reach[0], border - each.reach[1]
                inner = strip[rows : len(strip) - rows, columns : strip.shape[1] - columns]
                magnitudes = cv2.magnitude(*each(np.ascontiguousarray(inner)))
                total += [cv2.norm(magnitudes, kind, counted) for kind in (cv2.NORM_L1, cv2.NORM_L2SQR)]
        means, squares = sums.T / (grey.size if covered is None else np.count_nonzero(covered))
        return np.stack([means, np.sqrt((squares - means**2).clip(0))], axis=1)
