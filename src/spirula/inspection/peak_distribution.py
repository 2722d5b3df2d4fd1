"""The distribution of a good image's highest heat, which gives the scale of scores and the threshold for any rate.

The peaks are modelled by a Gumbel distribution, whose location grows with the logarithm of the image's area. A score
is a peak in that distribution's standard units, so a good image of any size passes s with a probability of about e^−s.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from spirula.aliases import Array

LEAST_EXCEEDANCES = 3  # good images that must be expected above a threshold, for it to be read off their scores

# These were chosen on the same surfaces as the detectors.
_QUARTERS_COUNT_AS = 6  # the scale that is estimated from the images' quarters has the weight of this many images
_LEAST_SCALE = 0.4
# Real tails are longer than Gumbel's, so the scale is multiplied by the first + the second / the number of images.
_WIDENING = 1.12
_SMALL_SAMPLE_WIDENING = 2.0
# Factors of the shift for an image that is smaller or larger than usual. Both err towards fewer alarms.
_SMALLER, _LARGER = 0.5, 1.3


class Peak(NamedTuple):
    """The highest heat of one image."""

    heat: float
    quarters: float  # the mean of the highest heat in each of its quarters
    area: float  # the number of cells that were inspected

    @classmethod
    def of(cls, heat: Array) -> Self:
        rows = np.array_split(heat, 2)
        peaks = np.array([part.max(initial=-np.inf) for row in rows for part in np.array_split(row, 2, axis=1)], float)
        return cls(peaks.max(), peaks[np.isfinite(peaks)].mean(), int(np.isfinite(heat).sum()))


class PeakDistribution(NamedTuple):
    location: float
    scale: float
    area: float  # of a usual good image
    scores: Array  # of the held-out good images, highest first

    @classmethod
    def fit(cls, peaks: Sequence[Peak]) -> Self:
        heat, quarters, areas = np.array(peaks).T
        count = len(peaks)
        area = float(np.median(areas))
        # In a Gumbel distribution, an image's peak lies above those of its quarters by the scale times log 4.
        from_quarters = max(float(np.mean(heat - quarters)) / math.log(4), _LEAST_SCALE)
        scale = from_quarters
        # The scale is also estimated from the images, by L-moments. That needs their peaks at one area, which in turn
        # needs the scale, so it is repeated.
        for _ in range(3):
            at_usual_area = np.sort(heat - scale * _area_shift(areas / area))
            from_images = at_usual_area @ np.linspace(-1, 1, count) / count / math.log(2) if count > 1 else 0
            blended = (count * from_images + _QUARTERS_COUNT_AS * from_quarters) / (count + _QUARTERS_COUNT_AS)
            scale = max(blended, from_quarters)
        location = float(at_usual_area.mean() - np.euler_gamma * scale)
        found = cls(location, float(scale * (_WIDENING + _SMALL_SAMPLE_WIDENING / count)), area, np.empty(0))
        return found._replace(scores=np.sort(found.score(heat, areas))[::-1])

    def score(self, heat: Array, area: Array | float) -> Array:
        """Return the scores for some heat, in an image of `area` cells."""
        return np.asarray((heat - self.location) / self.scale - _area_shift(np.asarray(area) / self.area), heat.dtype)

    def scored(self, heat: Array, least: float) -> Array:
        """Turn an image's heat into scores of at least `least`. It may be huge, so this is done in place, in parts."""
        parts = np.array_split(heat, heat.size // 2**20 + 1)
        area = sum(int(np.count_nonzero(np.isfinite(part))) for part in parts)
        for part in parts:
            part[:] = self.score(part.astype(np.float32), area).clip(least, 6e4)
        return heat

    def rate_at(self, threshold: float) -> float:
        """Return the rate of false alarms at a threshold. This is the inverse of `threshold`."""
        rates = np.geomspace(0.99, 1e-9, 200)
        return float(np.interp(threshold, [self.threshold(each) for each in rates], rates))

    def threshold(self, rate: float) -> float:
        """Return the score that about `rate` of good images pass.

        With few images this is the Gumbel quantile. With many it is read off their scores as far as those reach, and
        extrapolated from there.
        """
        count = len(self.scores)
        if count < 20 * LEAST_EXCEEDANCES:
            return _gumbel_quantile(rate)
        observed_rate = max(rate, LEAST_EXCEEDANCES / count)
        return float(
            np.interp(observed_rate * (count + 1) - 1, range(count), self.scores)
            + _gumbel_quantile(rate)
            - _gumbel_quantile(observed_rate)
        )


def _gumbel_quantile(rate: float) -> float:
    """Return the value that a standard Gumbel variable passes with the probability `rate`."""
    return -math.log(-math.log1p(-rate))


def _area_shift(ratio: Array) -> Array:
    """Return how much higher the peak of a good image is expected to score, for `ratio` times the usual area."""
    return np.asarray(np.log(ratio) * np.where(ratio < 1, _SMALLER, _LARGER))
