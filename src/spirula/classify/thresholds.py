"""Learn a `Calibration` from held-out images.

What is usual in a class, and its spread, are drawn towards those of all classes, the more the fewer images it has. The
thresholds are quantiles of the held-out images' strangeness, so new images pass them at about the chosen rate.
"""

import math
from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from spirula.aliases import Array
from spirula.classifiers.balance import Trial, scarcity
from spirula.classify.calibration import Calibration, Constants, log_softmax
from spirula.classify.evidence import Evidence

RATES = (1e-6, 1e-4, 0.001, 0.005, 0.01, 0.02, 0.03, 0.05, 0.075, 0.1, 0.15, 0.2, 0.3, 0.4, 0.5, 0.7, 0.9, 0.999)
_SHRINKAGE, _SPREAD_SHRINKAGE = 3, 12  # images' worth of the common value in each class's own
_LEAST_SPREAD = 0.02
_FEW = 20, 50  # held-out images
_TAIL = 0.3  # of the held-out images
_MIXTURE_SHARE = 0.2  # of the false alarms, at most
_LEAST_DIVISION = 2.0  # in log odds
# Photographs are uneven. That counts for more where the classes are loosely known, and their distances say less.
_UNEVENNESS = (0.175, 0.225), (0.0, 0.8)  # from the spread of the remoteness to the weight, both in their own spreads


class Prior(NamedTuple):
    """How each class is expected to differ from the others, before its own images are seen."""

    usual: Array
    spread: Array


def untested(constants: Constants, class_count: int) -> Calibration:
    zeros, never = np.zeros(class_count), np.full(len(constants.rates), np.inf)
    return Calibration(constants, constants.usual_sharpness, math.inf, 0.0, zeros, zeros, zeros + 1, never, never)


def learn(evidence: Evidence, classes: Array, constants: Constants, prior: Prior | None = None) -> Calibration:
    """From held-out images whose own class was there to be found."""
    count = evidence.costs.shape[1]
    found = untested(constants, count)
    if not len(classes):
        return found
    prior = prior or Prior(found.usual, found.spread)
    found = replace(found, sharpness=_fit_sharpness(evidence.costs, classes))
    remoteness = found.remoteness(evidence) - prior.usual[classes]
    usual = _class_means(remoteness, classes, count, _SHRINKAGE)
    found = replace(found, usual=usual + prior.usual)
    if (known := np.isfinite(evidence.unevenness)).sum() > 1:
        even = _class_means(evidence.unevenness[known], classes[known], count, _SHRINKAGE)
        spread, own = (remoteness - usual[classes]).std(), (evidence.unevenness - even[classes])[known].std()
        weight = np.interp(spread, *_UNEVENNESS) * spread / max(own, 0.1)
        found = replace(found, usual_unevenness=even, unevenness_weight=float(weight))
    # An image has drawn its class's mean towards itself, as a new one will not have.
    sizes, winners = np.bincount(classes, minlength=count), evidence.costs.argmin(axis=1)
    inflation = 1 + 1 / (sizes[winners] + _SHRINKAGE - 1)
    errors = np.abs(found.remoteness(evidence) - found.usual[winners]) * inflation
    spread = prior.spread * _class_means(errors / prior.spread[winners], winners, count, _SPREAD_SHRINKAGE)
    spread = np.maximum(spread, _LEAST_SPREAD)
    weights, own = np.bincount(winners)[winners] + _SPREAD_SHRINKAGE, spread[winners]
    others = (own * weights - errors.clip(0, 4 * own)) / (weights - 1)  # each image's spread, without it
    strangeness, rates = found.departure(evidence) * inflation / others, np.array(constants.rates)
    least = _LEAST_DIVISION / found.sharpness
    bars = np.array([max(least, _quantile(evidence.division, _MIXTURE_SHARE * rate, 0)) for rate in rates])
    shares = rates - (evidence.division > bars[:, np.newaxis]).mean(axis=1)
    thresholds = np.minimum.accumulate([_threshold(strangeness, share) for share in shares])
    strangest = max(strangeness.max(), np.interp(constants.mixture_rate, rates, thresholds))
    return replace(found, spread=spread, thresholds=thresholds, bars=bars, strangest=float(strangest))


def prior_for_rare(draft: Calibration, trials: Iterable[Trial], sizes: Array) -> Prior | None:
    """A rare class's images lie farther from it, and vary more, as those of the starved classes did."""
    shifts, scaled, lacks = [], [], []
    for trial in trials:
        starved = trial.starved[trial.classes]
        classes = trial.classes[starved]
        shifts += list(draft.remoteness(Evidence.plain(trial.scores).take(starved)) - draft.usual[classes])
        scaled += list(draft.spread[classes])
        lacks += list((scarcity(trial.sizes) - scarcity(sizes))[classes])
    if not lacks or np.mean(lacks) <= 0:
        return None
    shift, lack = np.mean(shifts), scarcity(sizes) / np.mean(lacks)
    ratio = np.abs(np.subtract(shifts, shift)).mean() / np.mean(scaled)
    return Prior(max(shift, 0) * lack, max(ratio, 1) ** lack)


def prior_for_parts(whole: Calibration) -> Prior:
    """For crops and windows, whose own noise hides some of the differences between the classes' spreads."""
    return Prior(whole.usual, np.sqrt(whole.spread))


def enough_for(false_alarms: float) -> int:
    """The held-out images that a threshold for this rate needs."""
    return math.ceil(1 / false_alarms - 1 - 1e-9) if false_alarms else 0


def _class_means(values: Array, classes: Array, count: int, shrinkage: float) -> Array:
    """A mislabelled image must not move its class far, so values are clipped to a few spreads from the median."""
    centre = np.median(values)
    reach = 5 * np.abs(values - centre).mean()
    values = values.clip(centre - reach, centre + reach)
    sums, sizes = np.bincount(classes, values, count), np.bincount(classes, minlength=count)
    return np.asarray((sums + shrinkage * values.mean()) / (sizes + shrinkage))


def _threshold(strangeness: Array, rate: float) -> float:
    """A quantile that rests on a few images is noisy, so an exponential curve through the upper tail stands in."""
    exact, above = _quantile(strangeness, rate, max(strangeness.std(), 1)), (len(strangeness) + 1) * rate
    start = np.quantile(strangeness, 1 - _TAIL)
    excesses = strangeness[strangeness > start] - start
    if above < 1 or rate >= _TAIL or not len(excesses):
        return exact
    fitted = start + excesses.clip(0, 8 * np.median(excesses)).mean() * math.log(_TAIL / rate)
    # A handful of images may all happen to be alike, so they get the benefit of the doubt.
    caution = np.interp(len(strangeness), _FEW, (1, 0)) * strangeness.std() * (1 - rate / _TAIL)
    return float(np.interp(above, (15, 40), (fitted, exact)) + caution)


def _quantile(values: Array, rate: float, margin: float) -> float:
    """What a new value passes at `rate`. Past what so few values can show, it is the greatest plus some `margin`s."""
    rank = math.ceil((len(values) + 1) * (1 - rate) - 1e-9)
    if rank <= len(values):
        return float(np.sort(values)[max(rank, 1) - 1])
    return float(values.max() + margin * (0.5 + 4 / len(values) - math.log((len(values) + 1) * rate) / 2))


def _fit_sharpness(costs: Array, classes: Array) -> float:
    """By likelihood. The closest right call counts as half a mistake too, or a clean record would mean certainty."""
    from scipy.optimize import minimize_scalar

    ranked = np.sort(costs, axis=1)
    margins = ranked[:, 1] - ranked[:, 0] if costs.shape[1] > 1 else np.zeros(len(costs))
    contested = np.isfinite(margins) & (margins > 0)
    if not contested.any():
        return Constants([]).usual_sharpness
    right = margins[contested & (costs.argmin(axis=1) == classes)]
    closest, scale = right.min() if len(right) else 0.0, np.median(margins[contested])

    def loss(log_sharpness: float) -> float:
        sharpness = math.exp(log_sharpness) / scale
        likelihoods = log_softmax(costs * sharpness)[np.arange(len(costs)), classes]
        # A mislabelled image must not blunt every other prediction.
        robust = np.logaddexp(likelihoods, math.log(0.002 / costs.shape[1]))
        return float(np.logaddexp(0, closest * sharpness) / 2 - robust.sum())

    grid = np.linspace(-4, 6, 21)
    start = grid[np.argmin([loss(point) for point in grid])]
    return float(math.exp(minimize_scalar(loss, bounds=(start - 0.5, start + 0.5)).x) / scale)
