"""From scores to probabilities, and to the verdict "unknown". Both are learnt from held-out training images.

The probabilities are a softmax of the costs, as sharp as fits those images best. An image's *strangeness* is its log
distance from the winning class, less that class's usual one, less the winner's lead over the next three classes.
The threshold on it is a conformal quantile, raised by its own standard error: new images of the known classes pass it
at the chosen rate or a little less.
"""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from spirula.aliases import Array
from spirula.classifiers.base import Scores

_RIVALS = 3
_LEAD = 0.8
_UNTESTED_SHARPNESS = 7.0
_SHRINKAGE = 3  # images' worth of the common median in each class's own
_DOUBT = 0.1  # of strangeness, over which the sharpness falls by a factor of e
_LEAST_SPREAD = 0.05


class Constants(NamedTuple):
    """A model stores these, so that it keeps its answers when the values above are changed."""

    rivals: int  # the classes over which the winner's lead is measured
    lead: float  # that lead's greatest weight in the strangeness
    usual_sharpness: float
    doubt: float


@dataclass(frozen=True)
class Calibration:
    constants: Constants
    sharpness: float
    usual: Array  # each class's log distance from its own held-out images
    threshold: float
    strangest: float  # of the held-out images; past it, the probabilities flatten

    @classmethod
    def learn(cls, scores: Scores, classes: Array, false_alarms: float) -> Self:
        """From the scores of held-out images whose own class was there to be found."""
        count, constants = scores.costs.shape[1], Constants(_RIVALS, _LEAD, _UNTESTED_SHARPNESS, _DOUBT)
        if not len(classes):
            return cls(constants, _UNTESTED_SHARPNESS, np.zeros(count), math.inf, math.inf)
        own = scores.distances[np.arange(len(classes)), classes]
        usual, common = np.full(count, np.median(own)), np.median(own)
        for number, images in enumerate(np.bincount(classes)):
            if images:
                usual[number] += (np.median(own[classes == number]) - common) * images / (images + _SHRINKAGE)
        draft = cls(constants, _fit_sharpness(scores.costs, classes), usual, math.inf, math.inf)
        known = np.sort(draft.strangeness(scores))
        rank = math.ceil((len(known) + 1) * (1 - false_alarms) - 1e-9)
        padded = known[-1] + max(known.std(), _LEAST_SPREAD) * (1 + 4 / len(known))
        safer = min(rank + int((len(known) * false_alarms * (1 - false_alarms)) ** 0.5), len(known))
        threshold = math.inf if not false_alarms else known[safer - 1] if rank <= len(known) else padded
        return replace(draft, threshold=float(threshold), strangest=float(max(known[-1], threshold)))

    def strangeness(self, scores: Scores) -> Array:
        winners = scores.costs.argmin(axis=1)
        ranked = np.sort(scores.costs, axis=1)
        leads = ranked[:, 1 : 1 + self.constants.rivals] - ranked[:, :1]
        there = np.isfinite(leads)
        nearest = scores.distances[np.arange(len(winners)), winners]
        lead = np.where(there, leads, 0).sum(axis=1) / np.maximum(there.sum(axis=1), 1)
        # The costs of an SVM or of LDA have larger units, which a low sharpness reveals.
        lead *= min(self.constants.lead, self.sharpness / self.constants.usual_sharpness)
        return np.asarray(nearest - self.usual[winners] - lead)

    def probabilities(self, scores: Scores) -> Array:
        doubt = np.maximum(self.strangeness(scores) - self.strangest, 0)
        sharpness = self.sharpness * np.exp(-np.minimum(doubt / self.constants.doubt, 20))
        return np.asarray(np.exp(_log_softmax(scores.costs * sharpness[:, np.newaxis])))


def enough_for(false_alarms: float) -> int:
    """The held-out images that a threshold for this rate needs."""
    return math.ceil(1 / false_alarms - 1 - 1e-9) if false_alarms else 0


def _log_softmax(costs: Array) -> Array:
    excess = costs - costs.min(axis=1, keepdims=True)
    return np.asarray(-excess - np.log(np.exp(-excess).sum(axis=1, keepdims=True)))


def _fit_sharpness(costs: Array, classes: Array) -> float:
    """By likelihood. The closest right call counts as half a mistake too, or a clean record would mean certainty."""
    from scipy.optimize import minimize_scalar

    ranked = np.sort(costs, axis=1)
    margins = ranked[:, 1] - ranked[:, 0] if costs.shape[1] > 1 else np.zeros(len(costs))
    contested = np.isfinite(margins) & (margins > 0)
    if not contested.any():
        return _UNTESTED_SHARPNESS
    right = margins[contested & (costs.argmin(axis=1) == classes)]
    closest, scale = right.min() if len(right) else 0.0, np.median(margins[contested])

    def loss(log_sharpness: float) -> float:
        sharpness = math.exp(log_sharpness) / scale
        likelihoods = _log_softmax(costs * sharpness)[np.arange(len(costs)), classes]
        # A mislabelled image must not blunt every other prediction.
        robust = np.logaddexp(likelihoods, math.log(0.002 / costs.shape[1]))
        return float(np.logaddexp(0, closest * sharpness) / 2 - robust.sum())

    grid = np.linspace(-4, 6, 21)
    start = grid[np.argmin([loss(point) for point in grid])]
    return float(math.exp(minimize_scalar(loss, bounds=(start - 0.5, start + 0.5)).x) / scale)
