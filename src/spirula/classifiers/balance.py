"""Correct for class imbalance, so that a rare class does as well as if every class had that few images.

A class with few images reconstructs new images of its own kind less well than a large class does, so its cost is
lowered by an *allowance* times its `scarcity`. Its own images are too few to show how large the allowance must be. So
the large classes are subsampled to the size of the rarest one, and their many unused images measure the effect.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from spirula.aliases import Array
from spirula.classifiers.base import Classifier, Scores
from spirula.classifiers.examples import Examples, assign_folds, rank_within

_ENOUGH_IMAGES = 100  # in a class; more add little
_IMBALANCE = 3  # a class is large if it has over this many times the images of the rarest
# The allowance makes up for this share of the margin that subsampling loses: by default, and at the most.
_USUAL_SHARE, _GREATEST_SHARE = 0.9, 1.5
_TESTS = 40  # held-out images of each large class in a trial
_MOST_TESTS = 1000  # of all the classes together


class Trial(NamedTuple):
    """The scores of held-out images, from a classifier that was fitted with some classes subsampled."""

    scores: Scores
    classes: Array  # the true class of each held-out image
    sizes: Array  # the number of training images in each class
    subsampled: Array  # for each class, whether it was cut down to the size of the rarest


def scarcity(sizes: Array) -> Array:
    """Return a measure of how short of images each class is, which falls to 0 at 100 images."""
    return np.asarray(np.clip(sizes, 1, _ENOUGH_IMAGES) ** (-1 / 3) - _ENOUGH_IMAGES ** (-1 / 3))


def large_classes(sizes: Array) -> Array:
    """Return the classes that have far more images than the rarest one. A balanced set has none."""
    return np.flatnonzero((sizes > _IMBALANCE * sizes.min()) & (2 * sizes.min() < _ENOUGH_IMAGES))


def subsampled_trials(classifier: Classifier, examples: Examples, together: bool = False) -> Iterator[Trial]:
    """Yield two trials, each with half of the large classes subsampled; or with `together`, one with all of them.

    The trials hold out the same images. A balanced set gives no trial.
    """
    sizes = examples.class_sizes
    large = large_classes(sizes)
    if not len(large):
        return
    examples = examples.take(np.random.default_rng(0).permutation(len(examples)))
    held_out = assign_folds(examples.classes, examples.groups, 3) == 0
    held_out &= np.isin(examples.classes, large)
    # Within each class, the held-out images and the others are counted apart, and so are originals and copies.
    ranks = rank_within(examples.classes * 4 + 2 * held_out + examples.originals)
    tests_per_class = max(min(_TESTS, _MOST_TESTS // len(large)), 1)
    tested = examples.take(held_out & examples.originals & (ranks < tests_per_class))
    for chosen in [large] if together else (large[::2], large[1::2]):
        subsampled = np.isin(np.arange(len(sizes)), chosen)
        limits = np.where(subsampled, sizes.min(), _ENOUGH_IMAGES)
        originals = ~held_out & examples.originals & (ranks < limits[examples.classes])
        # An augmented copy is kept only if an original of the same group and class is.
        pairs = examples.groups * len(sizes) + examples.classes
        training = examples.take(originals | (~examples.originals & np.isin(pairs, pairs[originals])))
        has_class = training.class_sizes[tested.classes] > 0
        scores = classifier.fit_and_score(training, tested.take(has_class).views)
        yield Trial(scores, tested.classes[has_class], training.class_sizes, subsampled)


def find_allowance(classifier: Classifier, examples: Examples) -> float:
    """Return the cost to subtract from a class for each unit of its scarcity. `classifier` must subtract none yet."""
    trials = list(subsampled_trials(classifier, examples))
    if not trials or not np.array_equal(trials[0].classes, trials[1].classes) or not len(trials[0].classes):
        return 0.0
    # Each image's class is subsampled in one trial and full in the other, so the two show how much margin it loses.
    # An allowance of much more than that would put the large classes at a disadvantage instead.
    signs = np.where(trials[0].subsampled[trials[0].classes], 1, -1)
    losses = signs * (_margins(trials[1]) - _margins(trials[0]))
    added_scarcity = signs * (scarcity(trials[0].sizes) - scarcity(trials[1].sizes))[trials[0].classes]
    if not np.isfinite(losses).any() or added_scarcity.mean() <= 0:
        return 0.0
    lost_margin = max(float(np.median(losses[np.isfinite(losses)]) / added_scarcity.mean()), 0)
    if not trials[1].subsampled.any():  # with one large class, no trial has a subsampled class beside a full one
        return _USUAL_SHARE * lost_margin
    # The aim is the accuracy that the classes have when all of them are rare.
    [equal] = subsampled_trials(classifier, examples, together=True)
    wanted = np.mean(equal.scores.costs.argmin(axis=1) == equal.classes)
    allowances = np.linspace(0, _GREATEST_SHARE * lost_margin, 100)
    recalls = np.array([[_recalls(trial, allowance) for allowance in allowances] for trial in trials])
    subsampled, others = np.ma.masked_invalid(recalls).mean(axis=0).filled(1).T
    # Of the allowances that serve both kinds of class about equally well, the middle one is the safest.
    sums = subsampled + others
    fair = np.median(allowances[sums >= sums.max() - 0.01])
    least_needed = allowances[np.argmax(subsampled >= min(wanted, subsampled.max()))]
    return float(max(fair, least_needed))


def _margins(trial: Trial) -> Array:
    """Return, for each image, how much lower the cost of its true class is than that of the best other class."""
    costs = trial.scores.costs
    is_own = np.arange(len(trial.sizes)) == trial.classes[:, np.newaxis]
    with np.errstate(invalid="ignore"):  # a trial with one class left has no costs
        return np.asarray(np.where(is_own, np.inf, costs).min(axis=1) - costs[is_own])


def _recalls(trial: Trial, allowance: float) -> list[float]:
    """Return the accuracy with this allowance on the subsampled classes, and that on the others."""
    right = (trial.scores.costs - allowance * scarcity(trial.sizes)).argmin(axis=1) == trial.classes
    subsampled = trial.subsampled[trial.classes]
    return [right[each].mean() if each.any() else np.nan for each in (subsampled, ~subsampled)]
