"""A classifier's scores for some images and for their quarters, before any calibration."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, Self

import numpy as np

from spirula.aliases import Array
from spirula.classifiers.base import Scores
from spirula.descriptors.base import Descriptor

# Four ways to split an image in two: left and right, top and bottom, and the two pairs of opposite corners. The numbers
# are those of the quarters, row by row.
_SIDES = np.array([[[0, 2], [1, 3]], [[0, 1], [2, 3]], [[0, 0], [3, 3]], [[1, 1], [2, 2]]])
_SIDE_WEIGHTS = np.array([1, 1, 0.7, 0.7])  # one quarter is noisier than two


class Evidence(NamedTuple):
    """Each array has a row for each image."""

    costs: Array  # as in `Scores`
    distances: Array  # likewise
    unevenness: Array  # the log of how much the quarters differ, or NaN for an image without quarters
    mixture_score: Array  # the margin by which two sides of the image each prefer a different class, or 0

    @classmethod
    def plain(cls, scores: Scores) -> Self:
        """Return the evidence for images that have no quarters."""
        return cls(*scores, np.full(len(scores.costs), np.nan), np.zeros(len(scores.costs)))

    def take(self, chosen: Array) -> Evidence:
        return Evidence(*(each[chosen] for each in self))


def examine(
    score: Callable[[Sequence[Array]], Scores],
    views: Sequence[Array],
    quarters: Sequence[Array | None],
    descriptor: Descriptor,
) -> Evidence:
    """Return the evidence for some images. `score` is called once, for the images and their quarters together."""
    quartered = {number: each for number, each in enumerate(quarters) if each is not None}
    scores = score([*views, *(row for each in quartered.values() for row in each[:, np.newaxis])])
    found = Evidence.plain(Scores(*(each[: len(views)] for each in scores)))
    if quartered:
        numbers = list(quartered)
        found.unevenness[numbers] = descriptor.unevenness(np.array(list(quartered.values())))
        quarter_costs = scores.costs[len(views) :].reshape(len(numbers), 4, -1)
        found.mixture_score[numbers] = _mixture_score(quarter_costs.clip(None, 1e6))
    return found


def _mixture_score(costs: Array) -> Array:
    """Return each image's mixture score, from costs of the shape (images, 4 quarters, classes).

    Each side of a split prefers its own best class to the other side's by some margin. A split scores the smaller of
    its two margins, and an image scores as its best split does.
    """
    sides = costs[:, _SIDES].mean(axis=3)  # (images, splits, 2, classes)
    best = sides.argmin(axis=3)[..., np.newaxis]
    margins = np.take_along_axis(sides, best[:, :, ::-1], 3) - np.take_along_axis(sides, best, 3)
    return np.asarray((margins.min(axis=(2, 3)) * _SIDE_WEIGHTS).max(axis=1))
