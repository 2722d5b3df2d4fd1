"""The dominant rotated LBP (DRLBP).

A code is rotated so that the sample that differs most from the centre has the weight 1; the first such sample, if
several do. Fitting ranks the codes by their counts in the training images, and keeps the shortest leading list whose
share exceeds `share`, or else the first `count`. The vector holds an image's frequencies of those codes.

Mehta and Egiazarian, Pattern Recognition Letters 71, 2016. Their equation 4, read literally, keeps one code more.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from spirula.aliases import Array, ImageSource, Label
from spirula.baselines import rings
from spirula.baselines.learning import Learner
from spirula.descriptors.base import Histograms
from spirula.descriptors.histograms import as_frequencies
from spirula.descriptors.naming import binary, numbered
from spirula.descriptors.topology import circle_coder
from spirula.images.regions import float_grey
from spirula.kernels.differences import dominant_codes


@dataclass(frozen=True)
class Drlbp(Learner, Histograms):
    name = "drlbp"
    points: int = 8
    radius: float = 1
    share: float = 0.9
    count: int = 0

    def __post_init__(self) -> None:
        self.require("points", 2, 16)
        self.require("radius", 0.5, 100)
        self.require("share", 0, 1)
        self.require("count", 0, 1 << self.points)

    @property
    def size(self) -> int:
        """The number of codes that `fit` has kept. Before fitting, it is the most that `fit` could keep."""
        return len(self.arrays["codes"]) if self.arrays else self.count or 1 << self.points

    @property
    def feature_names(self) -> list[str]:
        """Before fitting, the codes are known only by their ranks."""
        return binary(self.arrays["codes"].tolist(), self.points) if self.arrays else numbered("rank", self.size)

    def fit(self, images: Sequence[ImageSource], labels: Sequence[Label] | None = None) -> Self:
        totals = self.collect(images, lambda image: self._counts(image, None)).sum(axis=0, dtype=np.int64)
        ranked = np.argsort(-totals, kind="stable")
        enough = np.searchsorted(totals[ranked].cumsum(), self.share * totals.sum(), "right") + 1
        return self.with_state({"codes": ranked[: self.count or enough]})

    def compute(self, image: Array, mask: Array | None) -> Array:
        return as_frequencies(self._counts(image, mask)).take(self.learnt("codes"), axis=1)

    def _counts(self, image: Array, mask: Array | None) -> Array:
        coder = circle_coder(self.points, self.radius)

        def code(strip: Array) -> Array:
            found = rings.differences(coder, strip)
            codes = np.empty((1, len(found), found.shape[2]), coder.code_type)
            dominant_codes(found, rings.SLACK, codes[0])
            return codes

        return rings.count(float_grey(image), mask, coder.margin[0], (1, 1 << self.points), code, self)
