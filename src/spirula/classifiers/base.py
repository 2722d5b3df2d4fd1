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
    """Both have the shape (images, classes), and are infinite for a class that has no examples."""

    costs: Array  # the lowest wins
    distances: Array  # logarithms; they say whether the winner is near at all


@dataclass(frozen=True)
class Classifier(Configurable, ABC):
    """A rule, with its options. What it learns is a `State` of plain arrays."""

    @abstractmethod
    def fit(self, examples: Examples) -> State:
        """Learn from examples of every class."""

    @abstractmethod
    def score(self, state: State, views: Sequence[Array], metric: Metric) -> Scores:
        """Set some images beside every class. `metric` is the descriptor's."""

    @property
    def is_adaptive(self) -> bool:
        """Whether it may learn from copies, and allow for rare classes. A rule that the user spelt out does not."""
        return False

    @property
    def for_trials(self) -> Classifier:
        """The rule that `try_on` fits: itself, or a quicker one whose scores are nearly the same."""
        return self

    def tune(self, examples: Examples) -> tuple[Classifier, dict[str, float]]:
        """The classifier with its open options settled, and a weight for each of the descriptor's parts."""
        return self, dict.fromkeys(examples.parts, 1.0) | examples.fixed_weights

    def ready(self, state: State) -> State:
        """The state in the form that scores most quickly, which may be larger than the one that is stored."""
        return state

    def try_on(self, seen: Examples, views: Sequence[Array]) -> Scores:
        """Learn from `seen`, which may lack some classes, and score `views`."""
        present, classes = np.unique(seen.classes, return_inverse=True)
        scores = np.full((2, len(views), seen.class_count), np.inf)
        if len(present) >= min(2, seen.class_count) and len(views):
            state = self.ready(self.for_trials.fit(replace(seen, classes=classes, class_count=len(present))))
            for batch in batches(views):
                scores[:, batch, present] = self.score(state, views[batch], seen.metric)
        return Scores(*scores)


def batches(views: Sequence[Array]) -> list[slice]:
    step = batch_length(views[0].size)
    return [slice(first, first + step) for first in range(0, len(views), step)]


def batch_length(values_an_image: int) -> int:
    return int(np.clip((1 << 21) // values_an_image, 32, 256))


def logarithm(distances: Array, floor: Array | float = 0.0) -> Array:
    """Finite for a distance of 0."""
    return np.asarray(np.log(np.maximum(distances, np.maximum(floor, 1e-30))))
