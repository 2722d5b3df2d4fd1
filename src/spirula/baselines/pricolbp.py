"""The pairwise rotation-invariant co-occurrence LBP (PRICoLBP).

A pixel A with the unit gradient u, and its quarter turn n, has the partner B = A + a·u + b·n, rounded, for each
template (a, b). The `pair_code` of their LBP(8, 1) codes gets the sum of their gradient magnitudes. The templates are
(d, 0) and (0, d) for d = 2, 4, … up to `reach`, with a histogram each. A flat image gives zeros.

After Qi, Xiao, Li, Qiao, Guo and Tang, IEEE TPAMI 36(11), 2014. The templates, the radius and the sum are our choices.
"""

from dataclasses import dataclass

import numpy as np

from spirula.aliases import Array
from spirula.baselines.pair_code import PAIR_BINS, pair_names, pair_table
from spirula.descriptors.base import Histograms
from spirula.descriptors.naming import product
from spirula.descriptors.topology import circle_coder
from spirula.images.regions import float_grey
from spirula.kernels.partners import count_partners


@dataclass(frozen=True)
class Pricolbp(Histograms):
    name = "pricolbp"
    reach: int = 6

    def __post_init__(self) -> None:
        self.require("reach", 2, 100)

    @property
    def size(self) -> int:
        return self.reach // 2 * 2 * PAIR_BINS

    @property
    def feature_names(self) -> list[str]:
        templates = [f"{way}{step}" for step in range(2, self.reach + 1, 2) for way in ("along", "across")]
        return product(templates, pair_names("own", "partner"))

    def compute(self, image: Array, mask: Array | None) -> Array:
        self.require_size(image, self.reach + 3, self.reach + 3)
        grey = float_grey(image)
        templates = np.kron(np.arange(2.0, self.reach + 1, 2)[:, np.newaxis], np.eye(2))
        weights = np.zeros((len(templates), PAIR_BINS))
        count_partners(grey, circle_coder(8, 1)(grey)[0], mask, templates, pair_table(), weights)
        weights /= np.maximum(weights.sum(axis=1, keepdims=True), 1e-30)
        return weights.astype(np.float32).reshape(1, -1)
