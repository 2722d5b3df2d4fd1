"""The completed LBP (CLBP).

The sign code S is the plain LBP. The magnitude code M has the bits [|d| ≥ μ], where μ is the mean |d| of all coded
pixels. The centre bit C says that the centre is at least the image's mean. With S and M mapped by ``riu2`` to K values,
the joint bin is S + K·M + K²·C. There is a histogram for each of (8, 1), (16, 2), (24, 3), up to `scales`.

Guo, Zhang and Zhang, IEEE TIP 19(6), 2010. With a mask, both means are those of the covered pixels.
"""

from dataclasses import dataclass

import numpy as np

from spirula.aliases import Array
from spirula.baselines import rings
from spirula.descriptors.base import Histograms
from spirula.descriptors.histograms import as_frequencies
from spirula.descriptors.mappings import completed_names, ones_if_uniform
from spirula.descriptors.naming import product
from spirula.descriptors.topology import circle_coder
from spirula.images.regions import float_grey

_STRIP_SAMPLES = 1 << 21


@dataclass(frozen=True)
class Clbp(Histograms):
    name = "clbp"
    scales: int = 3

    def __post_init__(self) -> None:
        self.require("scales", 1, 3)

    @property
    def size(self) -> int:
        return sum(2 * (8 * radius + 2) ** 2 for radius in range(1, self.scales + 1))

    @property
    def feature_names(self) -> list[str]:
        return [
            name for radius in range(1, self.scales + 1) for name in product(f"r{radius}", completed_names(8 * radius))
        ]

    def compute(self, image: Array, mask: Array | None) -> Array:
        self.require_size(image, 2 * self.scales + 1, 2 * self.scales + 1)
        grey = float_grey(image)
        # The codes do not depend on contrast. Stretching the image makes the same true of `rings.SLACK`.
        grey *= 255 / max(np.ptp(grey), 1e-30)
        return np.hstack([self._histogram(grey, mask, radius) for radius in range(1, self.scales + 1)])

    def _histogram(self, grey: Array, mask: Array | None, radius: int) -> Array:
        coder = circle_coder(8 * radius, radius)
        inner = np.s_[radius:-radius, radius:-radius]
        labels = coder.points + 2  # K in the definition
        step = _STRIP_SAMPLES // (coder.points * grey.shape[1]) + 1
        strips = (grey[first : first + step + 2 * radius] for first in range(0, len(grey) - 2 * radius, step))
        energies = np.vstack([np.abs(rings.differences(coder, strip)).mean(axis=1) for strip in strips])
        mean_magnitude = rings.covered_mean(energies, None if mask is None else mask[inner])
        brightness = rings.covered_mean(grey, mask) - rings.SLACK

        def code(strip: Array) -> Array:
            differences = rings.differences(coder, strip)
            codes = rings.at_least(differences, 0), rings.at_least(np.abs(differences), mean_magnitude)
            signs, magnitudes = (ones_if_uniform(each, coder.points).astype(np.uint16) for each in codes)
            is_bright = strip[inner] >= brightness
            return np.asarray(signs + labels * magnitudes + np.uint16(labels**2) * is_bright)[np.newaxis]

        return as_frequencies(rings.count(grey, mask, radius, (1, 2 * labels**2), code, self))
