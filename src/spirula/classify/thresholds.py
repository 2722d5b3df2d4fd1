"""Fit a `Calibration` to the scores of held-out images.

Each class's baseline and spread are shrunk towards those of all the classes, and the more so the fewer images it has.
The thresholds are quantiles of the held-out images' novelty, so new images pass them at about the chosen rate.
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
from spirula.classify.samples import Kind

RATES = (1e-6, 1e-4, 0.001, 0.005, 0.01, 0.02, 0.03, 0.05, 0.075, 0.1, 0.15, 0.2, 0.3, 0.4, 0.5, 0.7, 0.9, 0.999)
# The mean of all the classes counts as this many images in a class's baseline (at most), and in its spread.
_SHRINKAGE = 3
_SPREAD_SHRINKAGE = 12
_LEAST_SPREAD = 0.02
_TOLERATED = 0.85  # the quantile of a class's degraded copies that passes; the rest are far worse than a real picture
_LEAST_COPIES = 4  # of one kind, that a class needs to be given a tolerance
_SHIFTED = 0.6  # the share of the threshold that their median novelty must also reach
_TAIL = 0.3  # the share of the held-out images to which the exponential tail is fitted
_MIXTURE_SHARE = 0.2  # of the false alarms, at most, that are for mixtures
_LEAST_MIXTURE_SCORE = 2.0  # in log odds
_LEAST_UNEVENNESS = 0.1  # the least standard deviation of the unevenness

# Each of these gives the x and the y of some points, between which `np.interp` interpolates.
_RARE_MARGIN = (1, 3, 5), (2.0, 1.3, 0.0)  # from a class's images to the spreads that are added to its baseline
_CAUTION = (25, 50), (1.5, 0.0)  # from the held-out images to the standard deviations that are added to a threshold
# From the spread of a fairly regular class to the weight of unevenness. Photographs of scenes are uneven, and that cue
# matters more where the classes are loose, since distances then say less.
_UNEVENNESS = (0.125, 0.16), (0.0, 1.0)


class Prior(NamedTuple):
    """How each class is expected to differ from the others: an offset to its baseline, and a factor of its spread."""

    baseline: Array
    spread: Array


def uncalibrated(constants: Constants, class_count: int) -> Calibration:
    """Return a calibration that marks nothing as unknown, for when no image could be held out."""
    zeros = np.zeros(class_count)
    never = np.full(len(constants.rates), np.inf)
    return Calibration(
        constants,
        sharpness=constants.usual_sharpness,
        max_novelty=math.inf,
        unevenness_weight=0.0,
        baseline=zeros,
        baseline_unevenness=zeros,
        spread=np.ones(class_count),
        tolerance=zeros,
        thresholds=never,
        mixture_thresholds=never,
    )


def fit_calibration(
    evidence: Evidence, classes: Array, constants: Constants, prior: Prior | None = None, is_whole: bool = True
) -> Calibration:
    """Return the calibration for held-out images with this evidence and these true `classes`.

    Each image's class must have been among those that scored it. `is_whole` is False for crops and windows.
    """
    count = evidence.costs.shape[1]
    found = uncalibrated(constants, count)
    if not len(classes):
        return found
    prior = prior or Prior(found.baseline, found.spread)
    found = replace(found, sharpness=_fit_sharpness(evidence.costs, classes))
    adjusted_distance = found.adjusted_distance(evidence) - prior.baseline[classes]
    baseline = _class_means(adjusted_distance, classes, count, _shrinkage(adjusted_distance, classes))
    found = replace(found, baseline=baseline + prior.baseline)
    # Each image has pulled its class's baseline towards itself, as a new image will not have. Inflating its deviation
    # makes up for that.
    sizes = np.bincount(classes, minlength=count)
    winners = evidence.costs.argmin(axis=1)
    inflation = 1 + 1 / (sizes[winners] + _SHRINKAGE - 1)
    errors = np.abs(found.adjusted_distance(evidence) - found.baseline[winners]) * inflation
    spread = prior.spread * _class_means(errors / prior.spread[winners], winners, count, _SPREAD_SHRINKAGE)
    spread = np.maximum(spread, _LEAST_SPREAD)
    found = _with_unevenness(replace(found, spread=spread), evidence.unevenness, classes)

    # Likewise, each image's novelty is measured in the spread that its class would have without it.
    weights = np.bincount(winners)[winners] + _SPREAD_SHRINKAGE
    own_spread = spread[winners]
    spread_without = (own_spread * weights - errors.clip(0, 4 * own_spread)) / (weights - 1)
    novelty = found.raw_novelty(evidence) * inflation / spread_without

    # Mixtures take a part of each rate of false alarms, and novelty gets what is left.
    rates = np.array(constants.rates)
    least = _LEAST_MIXTURE_SCORE / found.sharpness
    mixture_thresholds = np.array(
        [max(least, _quantile(evidence.mixture_score, _MIXTURE_SHARE * rate, 0)) for rate in rates]
    )
    rates_left = rates - (evidence.mixture_score > mixture_thresholds[:, np.newaxis]).mean(axis=1)
    thresholds = np.minimum.accumulate([_threshold(novelty, rate) for rate in rates_left])
    max_novelty = max(novelty.max(), np.interp(constants.mixture_rate, rates, thresholds))

    # The few images of a rare class may all happen to be alike, so its baseline gets a safety margin.
    margin = spread * np.interp(sizes if is_whole else np.inf, *_RARE_MARGIN)
    return replace(
        found,
        baseline=found.baseline + margin,
        thresholds=thresholds,
        mixture_thresholds=mixture_thresholds,
        max_novelty=float(max_novelty),
    )


def _with_unevenness(found: Calibration, unevenness: Array, classes: Array) -> Calibration:
    """Return the calibration with each class's usual unevenness, and the weight of unevenness in the novelty."""
    known = np.isfinite(unevenness)
    if known.sum() < 2:
        return found
    measured = unevenness[known], classes[known]
    baseline = _class_means(*measured, len(found.baseline), _shrinkage(*measured))
    weight = np.interp(np.quantile(found.spread[classes], 0.35), *_UNEVENNESS)
    deviation = max((unevenness - baseline[classes])[known].std(), _LEAST_UNEVENNESS)
    return replace(found, baseline_unevenness=baseline, unevenness_weight=float(weight / deviation))


def with_tolerance(found: Calibration, evidence: Evidence, classes: Array, kinds: Array) -> Calibration:
    """Return the calibration with a tolerance that lets most of each class's degraded copies pass, of every kind.

    `evidence` is that of the held-out copies. A very regular class has too small a spread to pass them otherwise.
    """
    right = evidence.costs.argmin(axis=1) == classes
    novelties = found.raw_novelty(evidence)[right]
    classes = classes[right]
    tolerance = found.tolerance.copy()
    limits = found.spread * np.interp(found.constants.mixture_rate, found.constants.rates, found.thresholds)
    for copies in members_of(classes * len(Kind) + kinds[right]):
        number = classes[copies[0]] if len(copies) else 0
        # A tolerance also lets unknown textures pass. A few bad copies do not justify that, so the median copy must be
        # well on its way to an alarm.
        if len(copies) >= _LEAST_COPIES and np.median(novelties[copies]) > _SHIFTED * limits[number]:
            tolerance[number] = max(tolerance[number], np.quantile(novelties[copies], _TOLERATED))
    return replace(found, tolerance=tolerance)


def prior_for_rare(draft: Calibration, trials: Iterable[Trial], sizes: Array) -> Prior | None:
    """Return a prior for the rare classes, or None if the trials show none.

    A rare class's images lie farther from it than usual, and vary more. The trials measure by how much, on large
    classes that were subsampled, and `sizes` scales that to each class's own scarcity.
    """
    shifts, scaled, added_scarcity = [], [], []
    for trial in trials:
        subsampled = trial.subsampled[trial.classes]
        classes = trial.classes[subsampled]
        shifts += list(draft.adjusted_distance(Evidence.plain(trial.scores).take(subsampled)) - draft.baseline[classes])
        scaled += list(draft.spread[classes])
        added_scarcity += list((scarcity(trial.sizes) - scarcity(sizes))[classes])
    if not added_scarcity or np.mean(added_scarcity) <= 0:
        return None
    shift = np.mean(shifts)
    lack = scarcity(sizes) / np.mean(added_scarcity)
    ratio = np.abs(np.subtract(shifts, shift)).mean() / np.mean(scaled)
    return Prior(max(shift, 0) * lack, max(ratio, 1) ** lack)


def prior_for_parts(whole: Calibration) -> Prior:
    """Return the prior for crops and windows. Their own noise hides some of the differences between the spreads."""
    return Prior(whole.baseline, np.sqrt(whole.spread))


def enough_for(false_alarms: float) -> int:
    """Return the number of held-out images that a threshold for this rate needs.

    >>> enough_for(0.05), enough_for(0.01)
    (19, 99)
    """
    return math.ceil(1 / false_alarms - 1 - 1e-9) if false_alarms else 0


def _shrinkage(values: Array, classes: Array) -> float:
    """Return how many images the overall mean should count as in each class's mean.

    It follows the ratio of the variance within classes to that between them, so distinct classes share little.
    """
    _, classes, sizes = np.unique(classes, return_inverse=True, return_counts=True)
    means = np.bincount(classes, values) / sizes
    within = np.square(values - means[classes]).sum() / max(len(values) - len(sizes), 1)
    return float(np.clip(2 * within / (means.var() + 1e-12), 0.3, _SHRINKAGE))


def _class_means(values: Array, classes: Array, count: int, shrinkage: float) -> Array:
    """Return each class's mean, with the overall mean counted in as `shrinkage` more values.

    Values are first clipped to five mean deviations from the median, to limit the pull of a mislabelled image.
    """
    centre = np.median(values)
    reach = 5 * np.abs(values - centre).mean()
    values = values.clip(centre - reach, centre + reach)
    sums, sizes = np.bincount(classes, values, count), np.bincount(classes, minlength=count)
    return np.asarray((sums + shrinkage * values.mean()) / (sizes + shrinkage))


def _threshold(novelty: Array, rate: float) -> float:
    """Return the novelty that about `rate` of new images will pass.

    A quantile that rests on a few images is noisy, so there it is replaced by that of an exponential distribution which
    is fitted to the upper tail. The two are blended where 15 to 40 images are expected above the threshold.
    """
    exact = _quantile(novelty, rate, max(novelty.std(), 1))
    above = (len(novelty) + 1) * rate
    start = np.quantile(novelty, 1 - _TAIL)
    excesses = novelty[novelty > start] - start
    if above < 1 or rate >= _TAIL or not len(excesses):
        return exact
    fitted = start + excesses.clip(0, 8 * np.median(excesses)).mean() * math.log(_TAIL / rate)
    # A handful of images may all happen to be alike, so their threshold is raised.
    caution = np.interp(len(novelty), *_CAUTION) * novelty.std() * (1 - rate / _TAIL)
    return float(np.interp(above, (15, 40), (fitted, exact)) + caution)


def _quantile(values: Array, rate: float, margin: float) -> float:
    """Return the conformal quantile of `values` that a new value passes with the probability `rate`.

    If there are too few values for that rate, the result is the greatest of them plus a multiple of `margin`.
    """
    rank = math.ceil((len(values) + 1) * (1 - rate) - 1e-9)
    if rank <= len(values):
        return float(np.sort(values)[max(rank, 1) - 1])
    return float(values.max() + margin * (0.5 + 4 / len(values) - math.log((len(values) + 1) * rate) / 2))


def _fit_sharpness(costs: Array, classes: Array) -> float:
    """Return the softmax's inverse temperature, by maximum likelihood, as in temperature scaling.

    If every image is predicted rightly, the likelihood keeps rising with the sharpness, and the fit would claim
    certainty. So the loss also counts the right prediction with the smallest margin as half a mistake.
    """
    from scipy.optimize import minimize_scalar

    ranked = np.sort(costs, axis=1)
    margins = ranked[:, 1] - ranked[:, 0] if costs.shape[1] > 1 else np.zeros(len(costs))
    contested = np.isfinite(margins) & (margins > 0)
    if not contested.any():
        return Constants([]).usual_sharpness
    right = margins[contested & (costs.argmin(axis=1) == classes)]
    closest = right.min() if len(right) else 0.0
    scale = np.median(margins[contested])

    def loss(log_sharpness: float) -> float:
        sharpness = math.exp(log_sharpness) / scale
        likelihoods = log_softmax(costs * sharpness)[np.arange(len(costs)), classes]
        # A floor under each likelihood stops one mislabelled image from lowering every confidence.
        robust = np.logaddexp(likelihoods, math.log(0.002 / costs.shape[1]))
        return float(np.logaddexp(0, closest * sharpness) / 2 - robust.sum())

    grid = np.linspace(-4, 6, 21)
    start = grid[np.argmin([loss(point) for point in grid])]
    return float(math.exp(minimize_scalar(loss, bounds=(start - 0.5, start + 0.5)).x) / scale)
