"""Turn the scores of images of one size into probabilities, and decide which images are unknown.

The probabilities are a softmax of the negated costs. An image is unknown for either of two reasons:

- Its *novelty* passes a threshold. The novelty is the log distance from the winning class, minus the winner's margin
  over the next three classes, plus a penalty if the image's quarters differ more than is usual. It is measured from the
  winning class's baseline, in units of that class's spread.
- Its *mixture score* passes another threshold, because two sides of it show different classes.

`thresholds` fits a calibration.
"""

from dataclasses import dataclass, fields
from typing import NamedTuple, Self

import numpy as np

from spirula.aliases import Array
from spirula.classify.evidence import Evidence


class Constants(NamedTuple):
    """The constants of scoring. A model stores them by name, so that it keeps its answers if the defaults change."""

    rates: list[float]  # the rates of false alarms for which there are thresholds, in rising order
    rivals: int = 3  # the number of runners-up over which the winner's margin is averaged
    lead: float = 0.8  # the greatest weight of that margin in the novelty
    usual_sharpness: float = 7.0  # the sharpness where none can be fitted
    doubt: float = 0.1  # the sharpness falls by a factor of e for each such step of raw novelty past `max_novelty`
    flatness: float | None = 0.1  # the log of the greatest ratio between two probabilities of an unknown image
    window_margin: float = 0.12  # added to the threshold in a map, which marks only what clearly fits no class
    tolerant_rate: float = 0.1  # up to this rate of false alarms, `Calibration.tolerance` applies
    mixture_rate: float = 0.05  # a mixture at this rate has flat probabilities, even if a lower rate leaves it unmarked


@dataclass(frozen=True)
class Calibration:
    """The fitted numbers. A model's file stores them in this order, as `as_row` gives them."""

    constants: Constants
    sharpness: float  # the inverse temperature of the softmax
    max_novelty: float  # about the highest among the held-out images; past it, the probabilities flatten
    unevenness_weight: float
    # For each class:
    baseline: Array  # the usual adjusted distance of its images
    baseline_unevenness: Array
    spread: Array  # the mean absolute deviation of the adjusted distance from the baseline
    tolerance: Array  # the raw novelty that a worse camera brings, which raises no alarm
    # For each of `constants.rates`:
    thresholds: Array  # of the novelty
    mixture_thresholds: Array

    @classmethod
    def from_row(cls, row: Array, constants: Constants) -> Self:
        """Return the calibration that `as_row` gave `row` for."""
        rate_count = len(constants.rates)
        scalars = row[:3].tolist()
        by_class = row[3 : -2 * rate_count].reshape(4, -1)
        by_rate = row[-2 * rate_count :].reshape(2, -1)
        return cls(constants, *scalars, *by_class, *by_rate)

    def as_row(self) -> Array:
        """Return every field but `constants`, as one vector."""
        return np.hstack([getattr(self, each.name) for each in fields(self)[1:]])

    def towards(self, other: Self, share: float) -> Self:
        """Interpolate linearly between this calibration, at a `share` of 0, and the `other`, at 1."""
        if not share:
            return self
        return self.from_row((1 - share) * self.as_row() + share * other.as_row(), self.constants)

    def adjusted_distance(self, evidence: Evidence) -> Array:
        """Return each image's log distance from the winning class, minus the winner's weighted margin."""
        ranked = np.sort(evidence.costs, axis=1)
        margins = ranked[:, 1 : 1 + self.constants.rivals] - ranked[:, :1]
        is_finite = np.isfinite(margins)
        margin = np.where(is_finite, margins, 0).sum(axis=1) / np.maximum(is_finite.sum(axis=1), 1)
        distance = evidence.distances[np.arange(len(ranked)), evidence.costs.argmin(axis=1)]
        # The costs of an SVM or of LDA are on a larger scale, which shows as a low sharpness, so they get less weight.
        weight = min(self.constants.lead, self.sharpness / self.constants.usual_sharpness)
        return np.asarray(distance - margin * weight)

    def raw_novelty(self, evidence: Evidence) -> Array:
        """Return each image's novelty, before it is divided by the winning class's spread."""
        winners = evidence.costs.argmin(axis=1)
        uneven = np.fmax(evidence.unevenness - self.baseline_unevenness[winners], 0)
        uneven *= self.unevenness_weight * self.spread[winners]
        return np.asarray(self.adjusted_distance(evidence) - self.baseline[winners] + uneven)

    def excess(self, evidence: Evidence, rate: float) -> Array:
        """Return how far each image's raw novelty lies above the limit for this rate of false alarms."""
        limits = self.spread * self._threshold_at(rate, self.thresholds)
        # A user who asks for many alarms wants to see the poor pictures too, so a high rate has no tolerance.
        if rate <= self.constants.tolerant_rate:
            limits = np.maximum(limits, self.tolerance)
        return np.asarray(self.raw_novelty(evidence) - limits[evidence.costs.argmin(axis=1)])

    def is_mixed(self, evidence: Evidence, rate: float) -> Array:
        return np.asarray(evidence.mixture_score > self._threshold_at(rate, self.mixture_thresholds))

    def is_unknown(self, evidence: Evidence, rate: float) -> Array:
        return np.asarray((self.excess(evidence, rate) > 0) | self.is_mixed(evidence, rate))

    def probabilities(self, evidence: Evidence, rate: float) -> Array:
        """Return each class's probability for each image. They are nearly equal for an image that is unknown."""
        costs, constants = evidence.costs, self.constants
        beyond = np.maximum(self.raw_novelty(evidence) - self.max_novelty * self.spread[costs.argmin(axis=1)], 0)
        sharpness = self.sharpness * np.exp(-np.minimum(beyond / constants.doubt, 20))
        if constants.flatness is not None:
            is_flat = self.is_unknown(evidence, rate) | self.is_mixed(evidence, constants.mixture_rate)
            widest = costs.max(axis=1, initial=-np.inf, where=np.isfinite(costs)) - costs.min(axis=1)
            sharpness = np.where(is_flat, np.minimum(sharpness, constants.flatness / (widest + 1e-12)), sharpness)
        return np.asarray(np.exp(log_softmax(costs * sharpness[:, np.newaxis])))

    def _threshold_at(self, rate: float, limits: Array) -> float:
        """Interpolate between `limits`, of which there is one for each stored rate. A rate of 0 gives infinity."""
        if not rate or np.isinf(limits).any():
            return np.inf
        return float(np.interp(np.log(rate), np.log(self.constants.rates), limits))


def log_softmax(costs: Array) -> Array:
    """Return the log probabilities of a softmax over each row's negated costs."""
    excess = costs - costs.min(axis=1, keepdims=True)
    return np.asarray(-excess - np.log(np.exp(-excess).sum(axis=1, keepdims=True)))
