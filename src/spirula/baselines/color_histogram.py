"""A joint histogram of R, G and B, with `bins` equal bins along each, compared by L1.

For histograms that sum to 1, L1 gives the same ranking as the intersection of Swain and Ballard, IJCV 7(1), 1991.
Nagaraja and Prabhakar do not say which colour histogram they compare with; `color-emd` is the one that they cite.
"""

from dataclasses import dataclass

import cv2
import numpy as np

from spirula.aliases import Array
from spirula.descriptors.base import Descriptor
from spirula.descriptors.naming import RGB, numbered, product
from spirula.images.eight_bit import rgb_bytes


@dataclass(frozen=True)
class ColorHistogram(Descriptor):
    name = "color-histogram"
    pixel_form = "bytes"
    reads_outside_mask = False
    bins: int = 8

    def __post_init__(self) -> None:
        self.require("bins", 1, 64)

    @property
    def size(self) -> int:
        return self.bins**3

    @property
    def feature_names(self) -> list[str]:
        return product(*(numbered(channel, self.bins) for channel in RGB))

    @property
    def metric(self) -> str:
        return "l1"

    def compute(self, image: Array, mask: Array | None) -> Array:
        covered = None if mask is None else mask.view(np.uint8)
        counts = cv2.calcHist([rgb_bytes(image)], [0, 1, 2], covered, [self.bins] * 3, [0, 256] * 3)
        return np.asarray(counts / counts.sum(dtype=np.float64), np.float32).reshape(1, -1)
