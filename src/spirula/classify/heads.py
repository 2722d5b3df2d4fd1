"""A trained classifier with the weights of its descriptor's parts, and the choice between two such heads.

A grey picture has zeros for its colour parts, which means "not known" and not "neutral". Where such optional parts
help, a second head without them therefore answers for the images that lack them.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from spirula.aliases import Array, Metric
from spirula.classifiers.base import Classifier, Scores, State, batches
from spirula.classifiers.examples import Examples, mean_views, members_of, weigh

BRIGHTNESS, COLOR = ("brightness",), ("color", "color texture", "spectrum")
_TRIED_CLASSES = 4  # that are each given their own usual values of the parts that are ignored


@dataclass(frozen=True)
class Head:
    classifier: Classifier
    weights: dict[str, float]
    state: State
    parts: dict[str, slice]
    optional_parts: tuple[str, ...]
    metric: Metric
    size: int

    @classmethod
    def fit(cls, classifier: Classifier, examples: Examples, weights: dict[str, float]) -> Self:
        state, originals = dict(classifier.fit(examples.weighed(weights))), examples.take(examples.originals)
        for part in filter(weights.get, BRIGHTNESS + COLOR):
            values = mean_views([views[:, examples.parts[part]] for views in originals.views])
            state[f"usual_{part}"] = np.stack([values[each].mean(axis=0) for each in members_of(originals.classes)])
        return cls(classifier, weights, state, examples.parts, examples.optional_parts, examples.metric, examples.size)

    def can_ignore(self, parts: Sequence[str]) -> bool:
        """Whether `score_without` is needed and possible. A model of format 1 lacks what it needs."""
        return any(f"usual_{part}" in self.state for part in parts)

    def score_without(self, parts: Sequence[str], views: Sequence[Array]) -> tuple[Scores, Scores]:
        """Each likely class judges the image as if it had that class's usual `parts`, which then favour none.

        The second scores are all those of the image with the winner's usual parts, and so have its usual lead.
        """
        usual = {part: self.state[f"usual_{part}"] for part in parts if self.can_ignore([part])}
        images = np.arange(len(views))

        def score_as(classes: Array | None) -> Array:
            changed = [each.copy() for each in views]
            for part, values in usual.items():
                for image, each in enumerate(changed):
                    each[:, self.parts[part]] = values.mean(axis=0) if classes is None else values[classes[image]]
            return np.array(self.score(changed))

        scores = score_as(None)
        for classes in np.argsort(scores[0], axis=1).T[:_TRIED_CLASSES]:
            scores[:, images, classes] = score_as(classes)[:, images, classes]
        return Scores(*scores), Scores(*score_as(scores[0].argmin(axis=1)))

    def score(self, views: Sequence[Array]) -> Scores:
        found = [self.classifier.score(self._ready, self.weigh(views[each]), self.metric) for each in batches(views)]
        return Scores(*np.concatenate(found, axis=1))

    def weigh(self, views: Sequence[Array]) -> Sequence[Array]:
        return weigh(views, self.parts, self.weights)

    def is_complete(self, views: Sequence[Array]) -> Array:
        return _is_complete(views, self.parts, self.optional_parts)

    def __getstate__(self) -> dict[str, object]:
        return {name: value for name, value in vars(self).items() if name != "_ready"}  # a worker makes its own

    @cached_property
    def _ready(self) -> State:
        return self.classifier.ready(self.state)


def fit_heads(classifier: Classifier, examples: Examples) -> list[tuple[Head, Array]]:
    """The main head and, if it needs the optional parts, one without them; each with the examples that it has seen."""
    optional, everything = examples.optional_parts, np.ones(len(examples), bool)
    complete, originals = _is_complete(examples.views, examples.parts, optional), examples.originals
    least_share = (np.bincount(examples.classes, complete & originals) / examples.class_sizes).min()
    # A class that is grey throughout, among others that are not, may well be grey in life.
    grey_is_a_color = complete[originals].any() and least_share == 0
    heads = []
    if grey_is_a_color or least_share >= 0.5:
        seen = everything if grey_is_a_color else complete
        tuned, weights = classifier.tune(examples.take(seen))
        if grey_is_a_color or (complete[originals].all() and not any(map(weights.get, optional))):
            return [(Head.fit(tuned, examples, weights), everything)]
        if any(map(weights.get, optional)):
            heads.append((Head.fit(tuned, examples.take(seen), weights), seen))
    blind = dict.fromkeys(optional, 0.0)
    tuned, weights = classifier.tune(replace(examples, fixed_weights=examples.fixed_weights | blind))
    return [*heads, (Head.fit(tuned, examples, weights | blind), everything)]


def route(heads: Sequence[Head], views: Sequence[Array]) -> Iterator[tuple[int, Array]]:
    """The number of each head that is needed, with the numbers of the images that it answers for."""
    choices = ~heads[0].is_complete(views) if len(heads) > 1 else np.zeros(len(views), bool)
    for number in np.unique(choices):
        yield int(number), np.flatnonzero(choices == number)


def winners(heads: Sequence[Head], views: Sequence[Array]) -> Array:
    """Each image's class."""
    found = np.empty(len(views), np.int64)
    for number, images in route(heads, views):
        found[images] = heads[number].score([views[image] for image in images]).costs.argmin(axis=1)
    return found


def _is_complete(views: Sequence[Array], parts: dict[str, slice], optional: tuple[str, ...]) -> Array:
    return np.array([bool(optional) and each[0, parts[optional[0]]].any() for each in views], bool)
