"""The extended local graph structure (ELGS).

An edge X → Y gives the bit [I(X) ≥ I(Y)]. From the top bit down, the horizontal graph goes from the centre to its
left neighbour and round the triangle of that pixel, (−1, −2) and (1, −2); then the same on the right. The vertical
graph exchanges rows and columns. Both codes are counted in one histogram or, with `separate`, in two.

After Bashier, Hoe, Hui and others, Optik 127(2), 2016, known here only at second hand: the bit order is our choice,
and so is the pooling, which gives the length of 256 that Kazak and Koc list.
"""

from dataclasses import dataclass

import numpy as np

from spirula.aliases import Array
from spirula.baselines import rings
from spirula.descriptors.base import Histograms
from spirula.descriptors.histograms import as_frequencies
from spirula.descriptors.naming import binary, product
from spirula.images.arrays import to_grey

_WALKS = [[(0, 0), (0, side), (-1, 2 * side), (1, 2 * side), (0, side)] for side in (-1, 1)]


@dataclass(frozen=True)
class Elgs(Histograms):
    name = "elgs"
    pixel_form = "exact"
    separate: bool = False

    @property
    def size(self) -> int:
        return 512 if self.separate else 256

    @property
    def feature_names(self) -> list[str]:
        return product(("horizontal", "vertical") if self.separate else ["both"], binary(range(256), 8))

    def compute(self, image: Array, mask: Array | None) -> Array:
        counts = rings.count(to_grey(image), mask, 2, (2, 256), _codes, self)
        return as_frequencies(counts if self.separate else counts.sum(axis=0, dtype=counts.dtype))


def _codes(strip: Array) -> Array:
    height, width = strip.shape[0] - 4, strip.shape[1] - 4
    codes = np.zeros((2, height, width), np.uint8)
    for code, order in zip(codes, (1, -1), strict=True):  # the vertical graph swaps rows and columns
        for walk in _WALKS:
            nodes = [strip[2 + row :, 2 + column :][:height, :width] for row, column in (at[::order] for at in walk)]
            for step in range(4):
                code += code  # shift the bits left
                code += nodes[step] >= nodes[step + 1]
    return codes
