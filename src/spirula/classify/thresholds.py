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
from spirula.classifiers.examples import members_of
from spirula.classify.calibration import Calibration, Constants, log_softmax
from spirula.classify.evidence import Evidence
from spirula.classify.lessons import Kind

RATES = (1e-6, 1e-4, 0.001, 0.005, 0.01, 0.02, 0.03, 0.05, 0.075, 0.1, 0.15, 0.2, 0.3, 0.4, 0.5, 0.7, 0.9, 0.999)
_SHRINKAGE, _SPREAD_SHRINKAGE = 3, 12  # images' worth of the common value in each class's own
_LEAST_SPREAD = 0.02
_RARE_MARGIN = (1, 3, 5), (2.0, 1.3, 0.0)  # from a class's images to spreads
_TOLERATED = 0.85  # of a class's degraded copies, some of which are far worse than an ordinary picture
_LEAST_COPIES, _SHIFTED = 4, 0.6  # the latter is a share of the threshold
_CAUTION = (25, 50), (1.5, 0.0)  # from the held-out images to deviations
_TAIL = 0.3  # of the held-out images
_MIXTURE_SHARE = 0.2  # of the false alarms, at most
_LEAST_DIVISION = 2.0  # in log odds
# Photographs are uneven. That counts for more where the classes are loosely known, and their distances say less.
_UNEVENNESS = (0.125, 0.16), (0.0, 1.0)  # from a fairly regular class's spread to the weight
_LEAST_UNEVENNESS = 0.1  # of its deviation


class Prior(NamedTuple):
    """How each class is expected to differ from the others, before its own images are seen."""

    usual: Array
    spread: Array


def untested(constants: Constants, class_count: int) -> Calibration:
    zeros, never = np.zeros(class_count), np.full(len(constants.rates), np.inf)
    return Calibration(
        constants, constants.usual_sharpness, math.inf, 0.0, zeros, zeros, zeros + 1, zeros, never, never
    )


def learn(
    evidence: Evidence, classes: Array, constants: Constants, prior: Prior | None = None, is_whole: bool = True
) -> Calibration:
    """From held-out images whose own class was there to be found. Crops are not `is_whole`."""
    count = evidence.costs.shape[1]
    found = untested(constants, count)
    if not len(classes):
        return found
    prior = prior or Prior(found.usual, found.spread)
    found = replace(found, sharpness=_fit_sharpness(evidence.costs, classes))
    remoteness = found.remoteness(evidence) - prior.usual[classes]
    usual = _class_means(remoteness, classes, count, _shrinkage(remoteness, classes))
    found = replace(found, usual=usual + prior.usual)
    # An image has drawn its class's mean towards itself, as a new one will not have.
    sizes, winners = np.bincount(classes, minlength=count), evidence.costs.argmin(axis=1)
    inflation = 1 + 1 / (sizes[winners] + _SHRINKAGE - 1)
    errors = np.abs(found.remoteness(evidence) - found.usual[winners]) * inflation
    spread = prior.spread * _class_means(errors / prior.spread[winners], winners, count, _SPREAD_SHRINKAGE)
    spread = np.maximum(spread, _LEAST_SPREAD)
    found = _with_unevenness(replace(found, spread=spread), evidence.unevenness, classes)
    weights, own = np.bincount(winners)[winners] + _SPREAD_SHRINKAGE, spread[winners]
    others = (own * weights - errors.clip(0, 4 * own)) / (weights - 1)  # each image's spread, without it
    strangeness, rates = found.departure(evidence) * inflation / others, np.array(constants.rates)
    least = _LEAST_DIVISION / found.sharpness
    bars = np.array([max(least, _quantile(evidence.division, _MIXTURE_SHARE * rate, 0)) for rate in rates])
    shares = rates - (evidence.division > bars[:, np.newaxis]).mean(axis=1)
    thresholds = np.minimum.accumulate([_threshold(strangeness, share) for share in shares])
    strangest = max(strangeness.max(), np.interp(constants.mixture_rate, rates, thresholds))
    # A few images may all happen to be alike, and then say little of what is usual.
    found = replace(found, usual=found.usual + spread * np.interp(sizes if is_whole else np.inf, *_RARE_MARGIN))
    return replace(found, thresholds=thresholds, bars=bars, strangest=float(strangest))


def _with_unevenness(found: Calibration, unevenness: Array, classes: Array) -> Calibration:
    if (known := np.isfinite(unevenness)).sum() < 2:
        return found
    measured = unevenness[known], classes[known]
    usual = _class_means(*measured, len(found.usual), _shrinkage(*measured))
    weight = np.interp(np.quantile(found.spread[classes], 0.35), *_UNEVENNESS)
    deviation = max((unevenness - usual[classes])[known].std(), _LEAST_UNEVENNESS)
    return replace(found, usual_unevenness=usual, unevenness_weight=float(weight / deviation))


def tolerating(found: Calibration, evidence: Evidence, classes: Array, kinds: Array) -> Calibration:
    """With room for most of each class's held-out degraded copies of each kind. A very regular class has none."""
    right = evidence.costs.argmin(axis=1) == classes
    departures, classes, tolerance = found.departure(evidence)[right], classes[right], found.tolerance.copy()
    limits = found.spread * np.interp(found.constants.mixture_rate, found.constants.rates, found.thresholds)
    for copies in members_of(classes * len(Kind) + kinds[right]):
        number = classes[copies[0]] if len(copies) else 0
        # A few bad copies are no reason to let strangers in, so the typical one must be well on its way to an alarm.
        if len(copies) >= _LEAST_COPIES and np.median(departures[copies]) > _SHIFTED * limits[number]:
            tolerance[number] = max(tolerance[number], np.quantile(departures[copies], _TOLERATED))
    return replace(found, tolerance=tolerance)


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


def _shrinkage(values: Array, classes: Array) -> float:
    """Classes that plainly differ have little to lend each other."""
    _, classes, sizes = np.unique(classes, return_inverse=True, return_counts=True)
    means = np.bincount(classes, values) / sizes
    within = np.square(values - means[classes]).sum() / max(len(values) - len(sizes), 1)
    return float(np.clip(2 * within / (means.var() + 1e-12), 0.3, _SHRINKAGE))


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
    caution = np.interp(len(strangeness), *_CAUTION) * strangeness.std() * (1 - rate / _TAIL)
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
