"""Let a class with few images do as well as if every class had that few.

Its own images are too few to show what it needs. So the large classes are starved in turn, down to the sizes of the
rare ones, and their many unused images measure it.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from spirula.aliases import Array
from spirula.classifiers.base import Classifier, Scores
from spirula.classifiers.examples import Examples, assign_folds, rank_within

_PLENTY = 100  # images, past which more add little
_LOPSIDED = 3  # the ratio of sizes from which it is worth allowing for
_USUAL_SHARE, _GREATEST_SHARE = 0.9, 1.5  # of the lost lead, that is made up for
_TESTS = 40  # images of each class in a trial
_MOST_TESTS = 1000


class Trial(NamedTuple):
    """Held-out images, scored by a classifier that had `sizes` images of the classes."""

    scores: Scores
    classes: Array
    sizes: Array
    starved: Array  # for each class


def scarcity(sizes: Array) -> Array:
    return np.asarray(np.clip(sizes, 1, _PLENTY) ** (-1 / 3) - _PLENTY ** (-1 / 3))


def large_classes(sizes: Array) -> Array:
    """Those with clearly more images than the rarest. A balanced set has none."""
    return np.flatnonzero((sizes > _LOPSIDED * sizes.min()) & (2 * sizes.min() < _PLENTY))


def starved_trials(classifier: Classifier, examples: Examples, together: bool = False) -> Iterator[Trial]:
    """Two trials that each starve half of the large classes; or one that starves all `together`."""
    sizes, random = examples.class_sizes, np.random.default_rng(0)
    large = large_classes(sizes)
    if not len(large):
        return
    order = random.permutation(len(examples))
    examples = examples.take(order)
    asked = assign_folds(examples.classes, examples.groups, 3) == 0
    asked &= np.isin(examples.classes, large)
    ranks = rank_within(examples.classes * 4 + 2 * asked + examples.originals)
    tested = examples.take(asked & examples.originals & (ranks < max(min(_TESTS, _MOST_TESTS // len(large)), 1)))
    for chosen in [large] if together else (large[::2], large[1::2]):
        kept, starved = np.full(len(sizes), _PLENTY), np.isin(np.arange(len(sizes)), chosen)
        kept[starved] = sizes.min()
        # Copies stay with the group that they were made from.
        originals = ~asked & examples.originals & (ranks < kept[examples.classes])
        pairs = examples.groups * len(sizes) + examples.classes
        seen = examples.take(originals | (~examples.originals & np.isin(pairs, pairs[originals])))
        there = seen.class_sizes[tested.classes] > 0
        scores = classifier.try_on(seen, tested.take(there).views)
        yield Trial(scores, tested.classes[there], seen.class_sizes, starved)


def find_allowance(classifier: Classifier, examples: Examples) -> float:
    """The cost to spare a class for each unit of scarcity, for a classifier that as yet spares none."""
    trials = list(starved_trials(classifier, examples))
    if not trials or not np.array_equal(trials[0].classes, trials[1].classes) or not len(trials[0].classes):
        return 0.0
    # To make up for much more than the lead that starving takes would turn the tables on the large classes.
    signs = np.where(trials[0].starved[trials[0].classes], 1, -1)
    losses = signs * (_leads(trials[1]) - _leads(trials[0]))
    lacks = signs * (scarcity(trials[0].sizes) - scarcity(trials[1].sizes))[trials[0].classes]
    if not np.isfinite(losses).any() or lacks.mean() <= 0:
        return 0.0
    most = max(float(np.median(losses[np.isfinite(losses)]) / lacks.mean()), 0)
    if not trials[1].starved.any():  # with one large class, no trial has a starved class beside a full one
        return _USUAL_SHARE * most
    [equal] = starved_trials(classifier, examples, together=True)
    wanted = np.mean(equal.scores.costs.argmin(axis=1) == equal.classes)
    allowances = np.linspace(0, _GREATEST_SHARE * most, 100)
    recalls = np.array([[_recalls(trial, allowance) for allowance in allowances] for trial in trials])
    starved, others = np.ma.masked_invalid(recalls).mean(axis=0).filled(1).T
    # Of the allowances that serve both kinds of class about equally well, the middle one is the safest.
    sums = starved + others
    fair = np.median(allowances[sums >= sums.max() - 0.01])
    return float(max(fair, allowances[np.argmax(starved >= min(wanted, starved.max()))]))


def _leads(trial: Trial) -> Array:
    """Of each image's own class over its nearest rival."""
    costs, is_own = trial.scores.costs, np.arange(len(trial.sizes)) == trial.classes[:, np.newaxis]
    with np.errstate(invalid="ignore"):  # a trial with one class left has no costs
        return np.asarray(np.where(is_own, np.inf, costs).min(axis=1) - costs[is_own])


def _recalls(trial: Trial, allowance: float) -> list[float]:
    """The share of images that come out right in the starved classes, and in the others."""
    right = (trial.scores.costs - allowance * scarcity(trial.sizes)).argmin(axis=1) == trial.classes
    starved = trial.starved[trial.classes]
    return [right[each].mean() if each.any() else np.nan for each in (starved, ~starved)]
