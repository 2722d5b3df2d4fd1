"""The one interface that every classifier has."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from spirula.aliases import Array, Metric
from spirula.classifiers.examples import Examples
from spirula.specs import Configurable

type State = Mapping[str, Array]


class Scores(NamedTuple):
    """How well each image fits each class.

    Both arrays have the shape (images, classes), and are infinite for a class that had no training examples.
    """

    costs: Array  # the class with the lowest cost wins
    distances: Array  # log distances, which tell whether the image is near the winning class at all


@dataclass(frozen=True)
class Classifier(Configurable, ABC):
    """A method of classifying, with its options. It is immutable: `fit` returns what it learns, as plain arrays."""

    @abstractmethod
    def fit(self, examples: Examples) -> State:
        """Return the arrays that `score` needs. Every class must have some examples."""

    @abstractmethod
    def score(self, state: State, views: Sequence[Array], metric: Metric) -> Scores:
        """Score some images, each given as its views, against every class. `metric` is the descriptor's distance."""

    @property
    def is_adaptive(self) -> bool:
        """Whether training may add augmented copies, correct for rare classes and look for specimens.

        That is so only for the default classifier. One that the user has specified is fitted exactly as specified.
        """
        return False

    @property
    def for_validation(self) -> Classifier:
        """The classifier that `fit_and_score` fits: this one, or a quicker one whose scores are nearly the same."""
        return self

    def tune(self, examples: Examples) -> tuple[Classifier, dict[str, float]]:
        """Return a classifier whose automatic options are chosen, and a weight for each of the descriptor's parts."""
        return self, dict.fromkeys(examples.parts, 1.0) | examples.fixed_weights

    def for_scoring(self, state: State) -> State:
        """Return the state in the form that scores most quickly, which may be larger than the form that is stored."""
        return state

    def fit_and_score(self, training: Examples, views: Sequence[Array]) -> Scores:
        """Fit to the `training` examples, which may lack some classes, and score `views`, as in cross-validation."""
        present, classes = np.unique(training.classes, return_inverse=True)
        scores = np.full((2, len(views), training.class_count), np.inf)
        if len(present) >= min(2, training.class_count) and len(views):
            renumbered = replace(training, classes=classes, class_count=len(present))
            state = self.for_scoring(self.for_validation.fit(renumbered))
            for batch in batches(views):
                scores[:, batch, present] = self.score(state, views[batch], training.metric)
        return Scores(*scores)


def batches(views: Sequence[Array]) -> list[slice]:
    """Return slices that split some images into batches for scoring."""
    step = batch_length(views[0].size)
    return [slice(first, first + step) for first in range(0, len(views), step)]


def batch_length(values_per_image: int) -> int:
    """Return the number of images in a batch of about two million values."""
    return int(np.clip((1 << 21) // values_per_image, 32, 256))


def logarithm(distances: Array, floor: Array | float = 0.0) -> Array:
    """Return the log of the distances, which are first raised to `floor`. It is finite even for a distance of 0."""
    return np.asarray(np.log(np.maximum(distances, np.maximum(floor, 1e-30))))
