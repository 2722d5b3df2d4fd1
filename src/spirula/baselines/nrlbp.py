"""The noise-resistant LBP (NRLBP).

On a scale of 0 to 255, a bit is 1 if its difference is at least t, 0 if it is at most −t, and otherwise undecided.
A pixel shares its one vote equally among the uniform codes that agree with its decided bits; if there is none, the
vote goes to the non-uniform bin. There is a histogram for each radius from 1 to `radii`.

Ren, Jiang and Yuan, IEEE TIP 22(10), 2013. The five radii are inferred from the length of 50 that Kazak and Koc list.
"""

from dataclasses import dataclass
from functools import cache
from typing import Literal

import numpy as np

from spirula.aliases import Array
from spirula.baselines import rings
from spirula.descriptors.base import Histograms
from spirula.descriptors.histograms import as_frequencies
from spirula.descriptors.mappings import MappingName, bin_count, bin_names, byte_table
from spirula.descriptors.naming import numbered, product
from spirula.descriptors.topology import circle_coder
from spirula.images.regions import float_grey

_STATES = 3**8  # each of the eight bits is undecided, 1 or 0
# For each byte, the number that has the same digits in base 3.
_TERNARY = ((np.arange(256)[:, np.newaxis] >> np.arange(8) & 1) @ 3 ** np.arange(8)).astype(np.uint16)


@dataclass(frozen=True)
class Nrlbp(Histograms):
    name = "nrlbp"
    threshold: float = 2
    radii: int = 5
    mapping: Literal["riu2", "u2"] = "riu2"

    def __post_init__(self) -> None:
        self.require("threshold", 0)
        self.require("radii", 1, 100)

    @property
    def size(self) -> int:
        return self.radii * bin_count(self.mapping, 8)

    @property
    def feature_names(self) -> list[str]:
        return product(numbered("r", self.radii, first=1), bin_names(self.mapping, 8))

    def compute(self, image: Array, mask: Array | None) -> Array:
        grey = float_grey(image)
        self.require_size(grey, 2 * self.radii + 1, 2 * self.radii + 1)
        states = np.vstack([self._states(grey, mask, radius) for radius in range(1, self.radii + 1)])
        return (as_frequencies(states).reshape(self.radii, -1) @ _votes(self.mapping)).reshape(1, -1)

    def _states(self, grey: Array, mask: Array | None, radius: int) -> Array:
        """Count the pixels in each state: a ternary number whose digits are 0 for undecided, 1 for 1, and 2 for 0."""

        def code(strip: Array) -> Array:
            differences = rings.differences(circle_coder(8, radius), strip)
            ones, zeros = (rings.at_least(side, self.threshold) for side in (differences, -differences))
            return np.asarray(_TERNARY.take(ones) + 2 * _TERNARY.take(zeros & ~ones))[np.newaxis]

        return rings.count(grey, mask, radius, (1, _STATES), code, self)


@cache
def _votes(mapping: MappingName) -> Array:
    """Return the fraction of its vote that each state gives to each bin, with shape (states, bins)."""
    bins = byte_table(mapping)
    uniform = np.flatnonzero(bins < bins.max())
    digits = np.arange(_STATES)[:, np.newaxis] // 3 ** np.arange(8) % 3
    ones, zeros = ((digits == digit) @ 2 ** np.arange(8) for digit in (1, 2))
    agrees = ((ones[:, np.newaxis] & ~uniform) | (zeros[:, np.newaxis] & uniform)) == 0
    votes = agrees @ np.eye(bins.max() + 1)[bins[uniform]]
    votes[:, -1] = ~agrees.any(axis=1)
    return np.asarray(votes / votes.sum(axis=1, keepdims=True), np.float32)
