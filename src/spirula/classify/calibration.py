"""From evidence to probabilities, and to the verdict "unknown", for images of one size. `thresholds` learns it.

The probabilities are a softmax of the costs. An image's *strangeness* is its log distance from the winning class, less
the winner's lead over the next three classes, plus some of its unevenness; all measured from what is usual in that
class, and in units of that class's spread. It is unknown if that passes a threshold, or if its division passes a bar.
"""

from dataclasses import dataclass, fields
from typing import NamedTuple, Self

import numpy as np

from spirula.aliases import Array
from spirula.classify.evidence import Evidence


class Constants(NamedTuple):
    """A model stores these, so that it keeps its answers when the defaults are changed."""

    rates: list[float]  # of false alarms, for which there are thresholds
    rivals: int = 3  # the classes over which the winner's lead is measured
    lead: float = 0.8  # that lead's greatest weight in the strangeness
    usual_sharpness: float = 7.0
    doubt: float = 0.1  # of strangeness, over which the sharpness falls by a factor of e
    flatness: float | None = 0.1  # the log of the greatest ratio between an unknown image's scores
    window_margin: float = 0.12  # of strangeness: a map keeps "unknown" for what plainly fits no class
    tolerant_rate: float = 0.1
    mixture_rate: float = 0.05  # a mixture has flat scores at this rate, even if a lower one leaves it unmarked


@dataclass(frozen=True)
class Calibration:
    constants: Constants
    sharpness: float
    strangest: float  # of the held-out images; past it, the probabilities flatten
    unevenness_weight: float
    # For each class:
    usual: Array
    usual_unevenness: Array
    spread: Array
    tolerance: Array  # the departure that a worse camera brings, which is no cause for alarm
    # For each rate:
    thresholds: Array
    bars: Array

    @classmethod
    def from_row(cls, row: Array, constants: Constants) -> Self:
        rates = len(constants.rates)
        return cls(constants, *row[:3].tolist(), *row[3 : -2 * rates].reshape(4, -1), *row[-2 * rates :].reshape(2, -1))

    def as_row(self) -> Array:
        return np.hstack([getattr(self, each.name) for each in fields(self)[1:]])

    def towards(self, other: Self, share: float) -> Self:
        return self.from_row((1 - share) * self.as_row() + share * other.as_row(), self.constants) if share else self

    def remoteness(self, evidence: Evidence) -> Array:
        """The log distance from the winner, less its lead."""
        ranked = np.sort(evidence.costs, axis=1)
        leads = ranked[:, 1 : 1 + self.constants.rivals] - ranked[:, :1]
        there = np.isfinite(leads)
        nearest = evidence.distances[np.arange(len(ranked)), evidence.costs.argmin(axis=1)]
        lead = np.where(there, leads, 0).sum(axis=1) / np.maximum(there.sum(axis=1), 1)
        # The costs of an SVM or of LDA have larger units, which a low sharpness reveals.
        return np.asarray(nearest - lead * min(self.constants.lead, self.sharpness / self.constants.usual_sharpness))

    def departure(self, evidence: Evidence) -> Array:
        """The strangeness, before it is divided by the spread."""
        winners = evidence.costs.argmin(axis=1)
        uneven = np.fmax(evidence.unevenness - self.usual_unevenness[winners], 0)
        uneven *= self.unevenness_weight * self.spread[winners]
        return np.asarray(self.remoteness(evidence) - self.usual[winners] + uneven)

    def excess(self, evidence: Evidence, rate: float) -> Array:
        """Above 0 for an image that is too strange, at that rate of false alarms."""
        limits = self.spread * self._at(rate, self.thresholds)
        # Someone who asks for many alarms wants to see the poor pictures too.
        if rate <= self.constants.tolerant_rate:
            limits = np.maximum(limits, self.tolerance)
        return np.asarray(self.departure(evidence) - limits[evidence.costs.argmin(axis=1)])

    def is_mixed(self, evidence: Evidence, rate: float) -> Array:
        return np.asarray(evidence.division > self._at(rate, self.bars))

    def is_unknown(self, evidence: Evidence, rate: float) -> Array:
        return np.asarray((self.excess(evidence, rate) > 0) | self.is_mixed(evidence, rate))

    def probabilities(self, evidence: Evidence, rate: float) -> Array:
        costs, constants = evidence.costs, self.constants
        doubt = np.maximum(self.departure(evidence) - self.strangest * self.spread[costs.argmin(axis=1)], 0)
        sharpness = self.sharpness * np.exp(-np.minimum(doubt / constants.doubt, 20))
        if constants.flatness is not None:
            is_flat = self.is_unknown(evidence, rate) | self.is_mixed(evidence, constants.mixture_rate)
            widest = costs.max(axis=1, initial=-np.inf, where=np.isfinite(costs)) - costs.min(axis=1)
            sharpness = np.where(is_flat, np.minimum(sharpness, constants.flatness / (widest + 1e-12)), sharpness)
        return np.asarray(np.exp(log_softmax(costs * sharpness[:, np.newaxis])))

    def _at(self, rate: float, limits: Array) -> float:
        if not rate or np.isinf(limits).any():
            return np.inf
        return float(np.interp(np.log(rate), np.log(self.constants.rates), limits))


def log_softmax(costs: Array) -> Array:
    excess = costs - costs.min(axis=1, keepdims=True)
    return np.asarray(-excess - np.log(np.exp(-excess).sum(axis=1, keepdims=True)))
