"""The local ternary pattern (LTP).

With d the differences of the samples from the centre, on a scale of 0 to 255, the upper code has the bits [d ≥ t] and
the lower one [d ≤ −t]. Their histograms follow each other, the upper first. The result depends on contrast.

Tan and Triggs, IEEE TIP 19(6), 2010. Their lighting normalisation for faces is a separate step, and is left out.
Some implementations use strict inequalities. The radius is our choice.
"""

from dataclasses import dataclass

import numpy as np

from spirula.aliases import Array
from spirula.baselines import rings
from spirula.descriptors.base import Histograms
from spirula.descriptors.histograms import as_frequencies
from spirula.descriptors.mappings import MappingName, bin_count, bin_names, to_bins
from spirula.descriptors.naming import product
from spirula.descriptors.topology import circle_coder
from spirula.images.regions import float_grey


@dataclass(frozen=True)
class Ltp(Histograms):
    name = "ltp"
    points: int = 8
    radius: float = 1
    threshold: float = 5
    mapping: MappingName = "u2"

    def __post_init__(self) -> None:
        self.require("points", 1, 24)
        self.require("radius", 0.5, 100)
        self.require("threshold", 0)
        self.require_room("use mapping=u2")

    @property
    def size(self) -> int:
        return 2 * bin_count(self.mapping, self.points)

    @property
    def feature_names(self) -> list[str]:
        return product(("upper", "lower"), bin_names(self.mapping, self.points))

    def compute(self, image: Array, mask: Array | None) -> Array:
        coder = circle_coder(self.points, self.radius)

        def code(strip: Array) -> Array:
            differences = rings.differences(coder, strip)
            both = np.stack([rings.at_least(side, self.threshold) for side in (differences, -differences)])
            return to_bins(both, self.mapping, self.points)

        return as_frequencies(rings.count(float_grey(image), mask, coder.margin[0], (2, self.size // 2), code, self))
