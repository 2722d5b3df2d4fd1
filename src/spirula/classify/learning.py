"""Fit a model's classifiers to its samples, and calibrate each by cross-validation."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from spirula.aliases import Array, Progress
from spirula.classifiers.balance import subsampled_trials
from spirula.classifiers.base import Classifier, Scores
from spirula.classifiers.examples import Examples, assign_folds, groups_per_class
from spirula.classifiers.specimens import find_specimens
from spirula.classify import thresholds
from spirula.classify.calibrated_classifier import CalibratedClassifier
from spirula.classify.calibration import Calibration, Constants
from spirula.classify.evidence import Evidence, examine
from spirula.classify.fitted_classifier import FittedClassifier, fit_classifiers
from spirula.classify.misleading import without_misleading_copies
from spirula.classify.samples import COPIES, RESTAGED, Kind, Sample, as_examples
from spirula.descriptors.base import Descriptor

_FOLDS, _FEWEST_FOLDS = 5, 3
_MANY_ROWS = 8000  # with more views than this, the fewest folds are used, since a class then loses little by them
_RARE_CLASS = 6  # a class with up to this many images cannot estimate its own baseline
_LEAST_CROPS = 20  # that a side needs for a calibration of its own, unless no side has that many
_TOLERATED = Kind.JPEG, Kind.BLUR, Kind.NOISE  # tolerating two changes at once would let unknown textures pass
# For `_allow_for_folds`:
_TAIL_GAIN = 1.6  # the most novel images gain this many times what the average one does from more training data
_MOST_GAIN = 0.4  # in spreads
_LEAST_MEASURED = 15  # images that the first fold needs for the gain to be measured


class TrainingData(NamedTuple):
    """The samples, ready for fitting."""

    descriptor: Descriptor
    samples: list[Sample]
    examples: Examples  # the same samples, as classifiers take them
    is_fitted: Array  # a mask of those that the classifier is fitted to; the others serve only for calibration
    specimens: Array  # the number of specimens that were found in each class


def prepare_training(
    samples: Sequence[Sample], named_groups: set[int], descriptor: Descriptor, classifier: Classifier, class_count: int
) -> TrainingData:
    """Drop misleading copies, make a group of each specimen that is found, and choose the samples to fit.

    The first two steps are only for an adaptive classifier. `named_groups` are the groups that the user has named.
    """
    specimens = np.zeros(class_count, np.int64)
    fitted_kinds = {Kind.ORIGINAL, *COPIES}
    if classifier.is_adaptive:
        samples = without_misleading_copies(samples)
        originals = [each for each in samples if each.kind == Kind.ORIGINAL]
        examples = as_examples(originals, descriptor, class_count)
        found = find_specimens(examples, np.isin(examples.groups, list(named_groups)))
        np.maximum.at(specimens, examples.classes, found + 1)
        # Specimens are numbered after the existing groups. A group is never split: all of it joins one specimen.
        first = examples.groups.max() + 1 + specimens.cumsum() - specimens
        groups = {each.group: int(first[each.label] + n) for each, n in zip(originals, found, strict=True) if n >= 0}
        samples = [replace(each, group=groups[each.group]) if each.group in groups else each for each in samples]
        if descriptor.window_pixels:
            fitted_kinds.add(Kind.WINDOW)
    is_fitted = np.array([each.kind in fitted_kinds for each in samples])
    return TrainingData(descriptor, list(samples), as_examples(samples, descriptor, class_count), is_fitted, specimens)
    # Specimens are numbered after the existing groups. A group is never split: all of it joins one specimen.


def fit_and_calibrate(
    data: TrainingData, classifier: Classifier, rate: float, progress: Progress | None
) -> tuple[list[CalibratedClassifier], Array]:
    """Return the calibrated classifiers, and each sample's cross-validated probabilities.

    `rate` is the rate of false alarms. A sample's probabilities are NaN if it was not tested, or if holding out its
    fold leaves its class empty.
    """
    examples = data.examples
    constants = Constants(sorted({*thresholds.RATES, rate} - {0}))
    folds = _folds_of_groups(examples)
    fold_count = folds.max() + 1
    report = progress or (lambda *step: None)
    report("Learning", 0, fold_count + 1)
    fits = fit_classifiers(classifier, examples.take(data.is_fitted))
    steps = itertools.count(1)
    step_count = 1 + fold_count + (len(fits) - 1) * min(fold_count, _FEWEST_FOLDS)

    def tick() -> None:
        report("Learning", next(steps), step_count)

    tick()
    side = round(np.median([each.side for each in data.samples if each.kind == Kind.ORIGINAL]))
    classifiers: list[CalibratedClassifier] = []
    probabilities = np.full((len(examples), examples.class_count), np.nan, np.float32)
    for fitted, used in reversed(fits):  # the main classifier comes last, so its probabilities replace the fallback's
        is_main, takes_any_image = fitted is fits[0][0], fitted is fits[-1][0]
        usable = np.flatnonzero(fitted.is_complete(examples.views) | takes_any_image)
        training = examples.take(data.is_fitted).take(used).weighted(fitted.weights)
        numbers = [number for number in usable.tolist() if data.samples[number].kind not in RESTAGED]
        tested = [data.samples[number] for number in numbers]
        own_folds = folds if is_main else folds % _FEWEST_FOLDS  # the fallback is seldom used, so it gets fewer
        evidence = _cross_validate(fitted, training, tested, data.descriptor, own_folds, tick)
        had_class = np.isfinite(evidence.costs[np.arange(len(tested)), [each.label for each in tested]])
        tested, evidence = list(itertools.compress(tested, had_class)), evidence.take(had_class)
        calibrated = _calibrate(fitted, training, tested, evidence, side, constants)
        probabilities[np.array(numbers)[had_class]] = calibrated.whole.probabilities(evidence, 0)
        classifiers.insert(0, _allow_for_folds(calibrated, training, tested, evidence, own_folds))
        del evidence  # with many classes it is large
    return classifiers, probabilities


def _folds_of_groups(examples: Examples) -> Array:
    """Return the fold of each group. A copy or a crop has its original's group, and so its fold."""
    originals = examples.take(examples.originals)
    most = _FEWEST_FOLDS if originals.view_counts.sum() > _MANY_ROWS else _FOLDS
    # With no more folds than groups in a class, every fold takes a group from all the classes at once. So no class
    # competes with others that have kept all their images.
    count = int(np.clip(np.median(groups_per_class(originals.classes, originals.groups)), _FEWEST_FOLDS, most))
    folds = np.zeros(examples.groups.max() + 1, np.int64)
    folds[originals.groups] = assign_folds(originals.classes, originals.groups, count)
    return folds


def _cross_validate(
    fitted: FittedClassifier,
    training: Examples,
    tested: list[Sample],
    descriptor: Descriptor,
    folds: Array,
    tick: Callable[[], None],
) -> Evidence:
    """Return the evidence for each `tested` sample, from a classifier that was fitted without the sample's fold.

    `folds` has the fold of each group. `tick` is called after each fold.
    """
    tested_folds = folds[[each.group for each in tested]]
    found = Evidence.plain(Scores(*np.full((2, len(tested), training.class_count), np.inf, np.float32)))

    def score(examples: Examples, views: Sequence[Array]) -> Scores:
        return fitted.classifier.fit_and_score(examples, fitted.weighted(views))

    for fold in range(folds.max() + 1):
        indices = np.flatnonzero(tested_folds == fold)
        if len(indices):
            views, quarters = [tested[n].views for n in indices], [tested[n].quarters for n in indices]
            other_folds = training.take(folds[training.groups] != fold)
            for whole, part in zip(
                found, examine(partial(score, other_folds), views, quarters, descriptor), strict=True
            ):
                whole[indices] = part
        tick()
    return found


def _calibrate(
    fitted: FittedClassifier,
    training: Examples,
    tested: list[Sample],
    evidence: Evidence,
    usual_side: int,
    constants: Constants,
) -> CalibratedClassifier:
    """Fit a calibration to the original images, and one to the crops and to the windows of each side."""
    classes, kinds = np.array([(each.label, each.kind) for each in tested], np.int64).reshape(-1, 2).T
    sides = np.array([round(each.side) for each in tested], np.int64)

    def fit_to(chosen: Array, prior: thresholds.Prior | None, is_whole: bool) -> Calibration:
        return thresholds.fit_calibration(evidence.take(chosen), classes[chosen], constants, prior, is_whole)

    originals = (kinds == Kind.ORIGINAL) & np.array([each.is_whole for each in tested], bool)
    whole = fit_to(originals, None, is_whole=True)
    if not originals.any():
        return CalibratedClassifier(fitted, {usual_side: whole}, {})
    trials = subsampled_trials(fitted.classifier, training) if training.class_sizes.min() <= _RARE_CLASS else ()
    if prior := thresholds.prior_for_rare(whole, trials, training.class_sizes):
        whole = fit_to(originals, prior, is_whole=True)

    def by_side(chosen: Array) -> dict[int, Calibration]:
        found, counts = np.unique(sides[chosen], return_counts=True)
        enough = found[counts >= min(_LEAST_CROPS, int(counts.max(initial=0)))].tolist()
        prior = thresholds.prior_for_parts(whole)
        return {side: fit_to(chosen & (sides == side), prior, is_whole=False) for side in enough}

    crops = by_side((kinds == Kind.CROP) & (sides < usual_side))
    windows = by_side(kinds == Kind.WINDOW)

    def with_tolerance(found: Calibration, copies: Array) -> Calibration:
        return thresholds.with_tolerance(found, evidence.take(copies), classes[copies], kinds[copies])

    # A shrunken copy is scored as a small image, so it is the crops' calibrations that must tolerate it.
    shrunken = kinds == Kind.RESOLUTION
    if shrunken.any():
        between = CalibratedClassifier(fitted, crops | {usual_side: whole}, {}).for_side(np.median(sides[shrunken]))
        tolerance = with_tolerance(between, shrunken).tolerance
        crops = {side: replace(each, tolerance=tolerance) for side, each in crops.items()}
    whole = with_tolerance(whole, np.isin(kinds, _TOLERATED))
    return CalibratedClassifier(fitted, crops | {usual_side: whole}, windows)


def _allow_for_folds(
    calibrated: CalibratedClassifier, training: Examples, tested: list[Sample], evidence: Evidence, folds: Array
) -> CalibratedClassifier:
    """Lower the thresholds, because the final classifier is fitted to more images than that of any fold was.

    New images therefore lie nearer to it than the held-out ones did. How much nearer is extrapolated from how much
    farther the first fold's images lie when the classifier is fitted to only half as many.
    """
    in_first = np.array([each.kind == Kind.ORIGINAL and folds[each.group] == 0 for each in tested], bool)
    if folds.max() + 1 < _FOLDS or in_first.sum() < _LEAST_MEASURED:
        return calibrated
    fitted, whole = calibrated.fitted, calibrated.whole
    samples = list(itertools.compress(tested, in_first))
    labels = np.array([each.label for each in samples])
    half = training.take(folds[training.groups] > _FOLDS // 2)
    scores = fitted.classifier.fit_and_score(half, fitted.weighted([each.views for each in samples]))
    had_class = np.isfinite(scores.costs[np.arange(len(samples)), labels])
    if not had_class.any():
        return calibrated
    before = whole.adjusted_distance(evidence.take(in_first).take(had_class))
    after = whole.adjusted_distance(Evidence.plain(scores).take(had_class))
    losses = (after - before) / whole.spread[labels[had_class]]
    gain = np.clip(_TAIL_GAIN * losses.clip(-3, 3).mean() * np.log2(_FOLDS / (_FOLDS - 1)), 0, _MOST_GAIN)
    gain *= np.interp(whole.constants.rates, (0.05, 0.3), (1, 0.4))  # at a high rate, ordinary images set the threshold

    def lowered(calibrations: dict[int, Calibration]) -> dict[int, Calibration]:
        return {side: replace(each, thresholds=each.thresholds - gain) for side, each in calibrations.items()}

    return CalibratedClassifier(fitted, lowered(calibrated.sizes), lowered(calibrated.windows))
