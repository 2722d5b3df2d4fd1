"""The median robust extended LBP (MRELBP).

Ring r = 2, 4, 6, 8 has eight samples of the image after a median filter of side r + 1. NI compares them with their
own mean, and RD with those of ring r − 2; ring 0 is the pixel itself after a 3 × 3 median. CI compares that pixel with
its mean over the coded region. NI and RD are mapped by ``riu2``, and the joint bin is NI + 10·RD + 100·CI. The four
rings' counts follow each other, and the whole sums to 1.

Liu, Lao, Fieguth, Guo, Wang and Pietikäinen, IEEE TIP 25(3), 2016. The grey image is rounded to 8 bits, for which
median filters are fast. Their standardisation changes no code, and is left out.
"""

from dataclasses import dataclass

import cv2
import numpy as np

from spirula.aliases import Array
from spirula.baselines import rings
from spirula.descriptors.base import Histograms
from spirula.descriptors.histograms import as_frequencies
from spirula.descriptors.mappings import bin_names, ones_if_uniform
from spirula.descriptors.naming import measured, product
from spirula.descriptors.topology import circle_coder
from spirula.images.eight_bit import grey_bytes

_RADII = (2, 4, 6, 8)


@dataclass(frozen=True)
class Mrelbp(Histograms):
    name = "mrelbp"
    pixel_form = "bytes"

    @property
    def size(self) -> int:
        return 200 * len(_RADII)

    @property
    def feature_names(self) -> list[str]:
        ones = bin_names("riu2", 8)
        return product(measured("r", _RADII), ("dark", "bright"), "rd", ones, "ni", ones)

    def compute(self, image: Array, mask: Array | None) -> Array:
        self.require_size(image, 2 * _RADII[-1] + 1, 2 * _RADII[-1] + 1)
        padded = np.pad(grey_bytes(image), 4, "symmetric")
        filtered = np.dstack([cv2.medianBlur(padded, radius + 1)[4:-4, 4:-4] for radius in _RADII])
        return as_frequencies(np.hstack([self._counts(filtered, mask, number) for number in range(len(_RADII))]))

    def _counts(self, filtered: Array, mask: Array | None, number: int) -> Array:
        """Count the joint codes of ring `number`. `filtered` has a median-filtered channel for each ring."""
        radius = _RADII[number]
        inner = np.s_[radius:-radius, radius:-radius]
        brightness = rings.covered_mean(filtered[inner][..., 0], None if mask is None else mask[inner]) - rings.SLACK

        def samples(strip: Array, ring: int) -> Array:
            # Ring −1 is the centre pixel itself, after the same filter as ring 0.
            plane = strip[..., max(ring, 0)].astype(np.float32)
            offsets = rings.differences(circle_coder(8, _RADII[ring], radius), plane) if ring >= 0 else 0
            return np.asarray(plane[inner][:, np.newaxis] + offsets)

        def code(strip: Array) -> Array:
            outer = samples(strip, number)
            bounds = outer.mean(axis=1, keepdims=True), samples(strip, number - 1)
            around, radial = (ones_if_uniform(rings.at_least(outer, bound), 8) for bound in bounds)
            return np.asarray(around + 10 * radial + np.uint8(100) * (strip[inner][..., 0] >= brightness))[np.newaxis]

        return rings.count(filtered, mask, radius, (1, 200), code, self)
