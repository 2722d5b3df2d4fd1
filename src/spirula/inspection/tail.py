"""How high the heat of a good image goes. From that come the scale of scores, and the threshold for any rate of alarms.

The peaks of good images are taken to follow a Gumbel distribution, whose place grows with the logarithm of the area.
A score is a peak on that distribution's own scale, so a good image of any size passes s with a chance of about e^−s.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from spirula.aliases import Array

SEEN = 3  # images must be expected above a threshold, if it is to be read off their scores

# These were chosen on the same surfaces as the detectors.
_PARTS_COUNT_AS = 6  # images
_LEAST_WIDTH = 0.4
_WIDENING, _DOUBT = 1.12, 2.0  # real tails are longer; the second is divided by the number of images
_SMALLER, _LARGER = 0.5, 1.3  # times the allowance for area: an unusual size must not bring more alarms


class Peak(NamedTuple):
    heat: float
    quarters: float  # the mean of their own peaks
    area: float  # in cells

    @classmethod
    def of(cls, heat: Array) -> Self:
        rows = np.array_split(heat, 2)
        peaks = np.array([part.max(initial=-np.inf) for row in rows for part in np.array_split(row, 2, axis=1)], float)
        return cls(peaks.max(), peaks[np.isfinite(peaks)].mean(), int(np.isfinite(heat).sum()))


class Tail(NamedTuple):
    place: float
    width: float
    area: float  # of a usual good image
    scores: Array  # of the held-out good images, highest first

    @classmethod
    def fit(cls, peaks: Sequence[Peak]) -> Self:
        heat, quarters, areas = np.array(peaks).T
        count, area = len(peaks), float(np.median(areas))
        # An image's peak lies above those of its quarters by the width, times the logarithm of four.
        width = of_parts = max(float(np.mean(heat - quarters)) / math.log(4), _LEAST_WIDTH)
        for _ in range(3):
            alike = np.sort(heat - width * _allowance(areas / area))
            between = alike @ np.linspace(-1, 1, count) / count / math.log(2) if count > 1 else 0
            width = max((count * between + _PARTS_COUNT_AS * of_parts) / (count + _PARTS_COUNT_AS), of_parts)
        found = cls(
            float(alike.mean() - np.euler_gamma * width), float(width * (_WIDENING + _DOUBT / count)), area, np.empty(0)
        )
        return found._replace(scores=np.sort(found.score(heat, areas))[::-1])

    def score(self, heat: Array, area: Array | float) -> Array:
        return np.asarray((heat - self.place) / self.width - _allowance(np.asarray(area) / self.area), heat.dtype)

    def scored(self, heat: Array, least: float) -> Array:
        """An image's heat, on the scale of scores. It is changed in place, a part at a time, since it may be huge."""
        parts = np.array_split(heat, heat.size // 2**20 + 1)
        area = sum(int(np.count_nonzero(np.isfinite(part))) for part in parts)
        for part in parts:
            part[:] = self.score(part.astype(np.float32), area).clip(least, 6e4)
        return heat

    def rate_at(self, threshold: float) -> float:
        """The reverse of `threshold`."""
        rates = np.geomspace(0.99, 1e-9, 200)
        return float(np.interp(threshold, [self.threshold(each) for each in rates], rates))

    def threshold(self, rate: float) -> float:
        """The score that about `rate` of good images pass."""
        count = len(self.scores)
        if count < 20 * SEEN:
            return _level(rate)
        seen = max(rate, SEEN / count)
        return float(np.interp(seen * (count + 1) - 1, range(count), self.scores) + _level(rate) - _level(seen))


def _level(rate: float) -> float:
    return -math.log(-math.log1p(-rate))


def _allowance(ratio: Array) -> Array:
    return np.asarray(np.log(ratio) * np.where(ratio < 1, _SMALLER, _LARGER))
