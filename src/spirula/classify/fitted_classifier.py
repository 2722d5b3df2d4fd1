"""A fitted classifier, with the weights of its descriptor's parts.

A grey picture has zeros for its colour parts, which means "not known" and not "neutral". So where such optional parts
help, a model has two fitted classifiers: the main one, and a fallback without those parts for images that lack them.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from spirula.aliases import Array, Metric
from spirula.classifiers.base import Classifier, Scores, State, batches
from spirula.classifiers.examples import Examples, apply_weights, mean_views, members_of

# The names of the descriptor's parts that hold each.
BRIGHTNESS = ("brightness",)
COLOR = ("color", "color texture", "spectrum")
_TRIED_CLASSES = 4  # the likeliest classes, which `score_without` scores with their own mean values


@dataclass(frozen=True)
class FittedClassifier:
    """A tuned classifier with the arrays that it has learnt. A model's file calls it a "head"."""

    classifier: Classifier
    weights: dict[str, float]  # by the name of the part
    state: State
    # These come from the descriptor:
    parts: dict[str, slice]
    optional_parts: tuple[str, ...]
    metric: Metric
    size: int

    @classmethod
    def fit(cls, classifier: Classifier, examples: Examples, weights: dict[str, float]) -> Self:
        state = dict(classifier.fit(examples.weighted(weights)))
        # `score_without` needs each class's mean brightness and colour, if those have any weight.
        originals = examples.take(examples.originals)
        for part in filter(weights.get, BRIGHTNESS + COLOR):
            values = mean_views([views[:, examples.parts[part]] for views in originals.views])
            state[f"usual_{part}"] = np.stack([values[each].mean(axis=0) for each in members_of(originals.classes)])
        return cls(classifier, weights, state, examples.parts, examples.optional_parts, examples.metric, examples.size)

    def can_ignore(self, parts: Sequence[str]) -> bool:
        """Whether any of `parts` has weight, and `score_without` can ignore it. A model of format 1 cannot."""
        return any(f"usual_{part}" in self.state for part in parts)

    def score_without(self, parts: Sequence[str], views: Sequence[Array]) -> tuple[Scores, Scores]:
        """Score images whose values in `parts`, such as brightness, are not to be trusted. Return two sets of scores.

        In the first, each likely class is scored with its own mean in the place of those values, so that they favour
        no class. In the second, all classes are scored with the winner's mean there. That gives the winner the margin
        that it usually has, which the calibration expects.
        """
        class_means = {part: self.state[f"usual_{part}"] for part in parts if self.can_ignore([part])}
        images = np.arange(len(views))

        def score_as(classes: Array | None) -> Array:
            """Give each image the mean values of its entry in `classes`, or for None the mean of all classes."""
            changed = [each.copy() for each in views]
            for part, values in class_means.items():
                for image, each in enumerate(changed):
                    each[:, self.parts[part]] = values.mean(axis=0) if classes is None else values[classes[image]]
            return np.array(self.score(changed))

        scores = score_as(None)
        for classes in np.argsort(scores[0], axis=1).T[:_TRIED_CLASSES]:
            scores[:, images, classes] = score_as(classes)[:, images, classes]
        return Scores(*scores), Scores(*score_as(scores[0].argmin(axis=1)))

    def score(self, views: Sequence[Array]) -> Scores:
        found = [
            self.classifier.score(self._scoring_state, self.weighted(views[each]), self.metric)
            for each in batches(views)
        ]
        return Scores(*np.concatenate(found, axis=1))

    def weighted(self, views: Sequence[Array]) -> Sequence[Array]:
        return apply_weights(views, self.parts, self.weights)

    def is_complete(self, views: Sequence[Array]) -> Array:
        """Return a boolean mask of the images that have the optional parts."""
        return _is_complete(views, self.parts, self.optional_parts)

    def __getstate__(self) -> dict[str, object]:
        return {name: value for name, value in vars(self).items() if name != "_scoring_state"}  # a worker makes its own

    @cached_property
    def _scoring_state(self) -> State:
        return self.classifier.for_scoring(self.state)


def fit_classifiers(classifier: Classifier, examples: Examples) -> list[tuple[FittedClassifier, Array]]:
    """Tune and fit the main classifier and, if that uses the optional parts, a fallback that does not.

    Each comes with a boolean mask of the examples that it was fitted to.
    """
    optional = examples.optional_parts
    everything = np.ones(len(examples), bool)
    originals = examples.originals
    complete = _is_complete(examples.views, examples.parts, optional)
    # The share of images that have the optional parts, in the class where that is lowest.
    least_share = (np.bincount(examples.classes, complete & originals) / examples.class_sizes).min()
    # A class that is grey throughout, among others that are not, is probably grey in real life.
    grey_is_a_color = complete[originals].any() and least_share == 0
    classifiers = []
    if grey_is_a_color or least_share >= 0.5:
        used = everything if grey_is_a_color else complete
        tuned, weights = classifier.tune(examples.take(used))
        uses_optional = any(weights.get(part) for part in optional)
        if grey_is_a_color or (complete[originals].all() and not uses_optional):
            return [(FittedClassifier.fit(tuned, examples, weights), everything)]
        if uses_optional:
            classifiers.append((FittedClassifier.fit(tuned, examples.take(used), weights), used))
    ignored = dict.fromkeys(optional, 0.0)
    tuned, weights = classifier.tune(replace(examples, fixed_weights=examples.fixed_weights | ignored))
    return [*classifiers, (FittedClassifier.fit(tuned, examples, weights | ignored), everything)]


def route(classifiers: Sequence[FittedClassifier], views: Sequence[Array]) -> Iterator[tuple[int, Array]]:
    """Yield the index of each classifier that is needed, with the indices of the images that it must score."""
    needs_fallback = ~classifiers[0].is_complete(views) if len(classifiers) > 1 else np.zeros(len(views), bool)
    for choice in np.unique(needs_fallback):
        yield int(choice), np.flatnonzero(needs_fallback == choice)


def winners(classifiers: Sequence[FittedClassifier], views: Sequence[Array]) -> Array:
    """Return the index of each image's predicted class."""
    found = np.empty(len(views), np.int64)
    for number, images in route(classifiers, views):
        found[images] = classifiers[number].score([views[image] for image in images]).costs.argmin(axis=1)
    return found


def _is_complete(views: Sequence[Array], parts: dict[str, slice], optional: tuple[str, ...]) -> Array:
    return np.array([bool(optional) and each[0, parts[optional[0]]].any() for each in views], bool)
