"""A trained classifier with the weights of its descriptor's parts, and the choice between two such heads.

A grey picture has zeros for its ``color`` part, which means "not known" and not "neutral". Where colour helps, a
second head without it therefore answers for grey pictures.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from spirula.aliases import Array, Metric
from spirula.classifiers.base import Classifier, Scores, State
from spirula.classifiers.examples import Examples, mean_views, members_of

COLOR, BRIGHTNESS = "color", "brightness"
_TRIED_CLASSES = 4  # that are each given their own brightness, where an image's is not known
_BATCH_VALUES = 1 << 22
_BATCH_IMAGES = 256
_WIDENED_VALUES = 1 << 25  # a smaller array is converted to float64 once, and not for every batch


@dataclass(frozen=True)
class Head:
    classifier: Classifier
    weights: dict[str, float]
    state: State
    parts: dict[str, slice]
    metric: Metric
    size: int

    @classmethod
    def fit(cls, classifier: Classifier, examples: Examples, weights: dict[str, float]) -> Self:
        head = cls(classifier, weights, {}, examples.parts, examples.metric, examples.size)
        state = dict(classifier.fit(head._weighted(examples)))
        if weights.get(BRIGHTNESS):
            levels = mean_views([views[:, examples.parts[BRIGHTNESS]] for views in examples.views])
            state["usual_brightness"] = np.stack([levels[each].mean(axis=0) for each in members_of(examples.classes)])
        return replace(head, state=state)

    @property
    def can_ignore_brightness(self) -> bool:
        """Whether `score_without_brightness` is needed and possible. A model of format 1 lacks what it needs."""
        return "usual_brightness" in self.state

    def score_without_brightness(self, views: Sequence[Array]) -> Scores:
        """Each likely class judges the image as if it had that class's usual brightness, which then favours none."""
        usual, images = self.state["usual_brightness"], np.arange(len(views))

        def score_with(levels: Array) -> Array:
            changed = [each.copy() for each in views]
            for each, level in zip(changed, levels, strict=True):
                each[:, self.parts[BRIGHTNESS]] = level
            return np.array(self.score(changed))

        scores = score_with(np.broadcast_to(usual.mean(axis=0), (len(views), usual.shape[1])))
        for classes in np.argsort(scores[0], axis=1).T[:_TRIED_CLASSES]:
            scores[:, images, classes] = score_with(usual[classes])[:, images, classes]
        return Scores(*scores)

    def score(self, views: Sequence[Array]) -> Scores:
        step = batch_length(views[0].size)
        found = [
            self.classifier.score(
                self._ready, _weigh(views[first : first + step], self.parts, self.weights), self.metric
            )
            for first in range(0, len(views), step)
        ]
        return Scores(*np.concatenate(found, axis=1))

    def held_out(self, examples: Examples, queries: Examples) -> Scores:
        return self.classifier.held_out(self._weighted(examples), self._weighted(queries))

    @cached_property
    def _ready(self) -> State:
        wide = {"basis", "anchors"}
        return {
            name: array.astype(np.float64) if name in wide and array.size <= _WIDENED_VALUES else array
            for name, array in self.state.items()
        }

    def _weighted(self, examples: Examples) -> Examples:
        return replace(examples, views=_weigh(examples.views, self.parts, self.weights))


def fit_heads(classifier: Classifier, examples: Examples) -> list[tuple[Head, Array]]:
    """The main head and, if it needs colour, one for grey pictures; each with the numbers of its examples."""
    colored, everything = has_color(examples.views, examples.parts), np.arange(len(examples))
    least_share = (np.bincount(examples.classes, colored) / np.bincount(examples.classes)).min()
    # A class that is grey throughout, among others that are not, may well be grey in life.
    grey_is_a_color = colored.any() and least_share == 0
    heads = []
    if grey_is_a_color or least_share >= 0.5:
        seen = everything if grey_is_a_color else everything[colored]
        tuned, weights = classifier.tune(examples.take(seen))
        if grey_is_a_color or (colored.all() and not weights[COLOR]):
            return [(Head.fit(tuned, examples, weights), everything)]
        if weights[COLOR]:
            heads.append((Head.fit(tuned, examples.take(seen), weights), seen))
    blind = {COLOR: 0.0} if COLOR in examples.parts else {}
    tuned, weights = classifier.tune(replace(examples, views=_weigh(examples.views, examples.parts, blind)))
    return [*heads, (Head.fit(tuned, examples, weights | blind), everything)]


def route(heads: Sequence[Head], views: Sequence[Array]) -> Iterator[tuple[int, Array]]:
    """The number of each head that is needed, with the numbers of the images that it answers for."""
    choices = ~has_color(views, heads[0].parts) if len(heads) > 1 else np.zeros(len(views), bool)
    for number in np.unique(choices):
        yield int(number), np.flatnonzero(choices == number)


def winners(heads: Sequence[Head], views: Sequence[Array]) -> Array:
    """Each image's class."""
    found = np.empty(len(views), np.int64)
    for number, images in route(heads, views):
        found[images] = heads[number].score([views[image] for image in images]).costs.argmin(axis=1)
    return found


def has_color(views: Sequence[Array], parts: dict[str, slice]) -> Array:
    return np.array([COLOR in parts and each[0, parts[COLOR]].any() for each in views], bool)


def _weigh(views: Sequence[Array], parts: dict[str, slice], weights: dict[str, float]) -> Sequence[Array]:
    if all(weight == 1 for weight in weights.values()):
        return views
    scale = np.ones(views[0].shape[1], np.float32)
    for part, weight in weights.items():
        scale[parts[part]] = weight
    return [each * scale for each in views]


def batch_length(values_an_image: int) -> int:
    return int(np.clip(_BATCH_VALUES // values_an_image, 32, _BATCH_IMAGES))
