"""What a head makes of an image and of its quarters, before any calibration."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, Self

import numpy as np

from spirula.aliases import Array
from spirula.classifiers.base import Scores
from spirula.descriptors.base import Descriptor

# The quarters on each side of an upright, a level and the two diagonal borders.
_SIDES = np.array([[[0, 2], [1, 3]], [[0, 1], [2, 3]], [[0, 0], [3, 3]], [[1, 1], [2, 2]]])
_SIDE_WEIGHTS = np.array([1, 1, 0.7, 0.7])  # one quarter is noisier than two


class Evidence(NamedTuple):
    costs: Array  # as in `Scores`
    distances: Array
    unevenness: Array  # the log of the quarters' spread, or NaN for an image without them
    division: Array  # the margin by which two sides of the image each prefer a class of their own, or 0

    @classmethod
    def plain(cls, scores: Scores) -> Self:
        return cls(*scores, np.full(len(scores.costs), np.nan), np.zeros(len(scores.costs)))

    def take(self, chosen: Array) -> Evidence:
        return Evidence(*(each[chosen] for each in self))


def examine(
    score: Callable[[Sequence[Array]], Scores],
    views: Sequence[Array],
    quarters: Sequence[Array | None],
    descriptor: Descriptor,
) -> Evidence:
    """`score` is called once, for the images and their quarters together."""
    quartered = {number: each for number, each in enumerate(quarters) if each is not None}
    scores = score([*views, *(row for each in quartered.values() for row in each[:, np.newaxis])])
    found = Evidence.plain(Scores(*(each[: len(views)] for each in scores)))
    if quartered:
        numbers = list(quartered)
        found.unevenness[numbers] = descriptor.unevenness(np.array(list(quartered.values())))
        found.division[numbers] = _division(scores.costs[len(views) :].reshape(len(numbers), 4, -1).clip(None, 1e6))
    return found


def _division(costs: Array) -> Array:
    sides = costs[:, _SIDES].mean(axis=3)  # (images, borders, 2, classes)
    best = sides.argmin(axis=3)[..., np.newaxis]
    margins = np.take_along_axis(sides, best[:, :, ::-1], 3) - np.take_along_axis(sides, best, 3)
    return np.asarray((margins.min(axis=(2, 3)) * _SIDE_WEIGHTS).max(axis=1))
