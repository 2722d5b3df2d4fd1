"""The multi-scale joint LBP (MSJLBP).

Each pixel has an 8-bit code at every radius from 1 to `radii`. For each ordered pair of radii there is a histogram
of the `pair_code` of the two, over the pixels that the largest radius can code.

After Qi, Qiao, Li and Guo, BMVC 2013. Three radii and ordered pairs are our way to the length of 3,540 that Kazak
and Koc list; the setting behind it is not known.
"""

import itertools
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from spirula.aliases import Array
from spirula.baselines import rings
from spirula.baselines.pair_code import PAIR_BINS, pair_names, pair_table
from spirula.descriptors.base import Histograms
from spirula.descriptors.histograms import as_frequencies
from spirula.descriptors.naming import numbered
from spirula.descriptors.topology import circle, coder_for
from spirula.images.arrays import to_grey
from spirula.kernels.lbp import Coder


@dataclass(frozen=True)
class Msjlbp(Histograms):
    name = "msjlbp"
    pixel_form = "exact"
    radii: int = 3

    def __post_init__(self) -> None:
        self.require("radii", 2, 16)

    @property
    def size(self) -> int:
        return self.radii * (self.radii - 1) * PAIR_BINS

    @property
    def feature_names(self) -> list[str]:
        pairs = itertools.permutations(numbered("r", self.radii, first=1), 2)
        return [name for pair in pairs for name in pair_names(*pair)]

    @cached_property
    def _coder(self) -> Coder:
        """Each radius is an arm of one topology, so that only one kernel is compiled for each type of pixel."""
        return coder_for(np.concatenate([circle(8, radius) for radius in range(1, self.radii + 1)]))

    def compute(self, image: Array, mask: Array | None) -> Array:
        def code(strip: Array) -> Array:
            codes = self._coder(strip).astype(np.uint16)
            return np.stack([pair_table().take(a << 8 | b) for a, b in itertools.permutations(codes, 2)])

        shape = self.size // PAIR_BINS, PAIR_BINS
        return as_frequencies(rings.count(to_grey(image), mask, self.radii, shape, code, self))
