"""The one interface that every classifier has."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self, TypeAlias

import numpy as np

from spirula.aliases import Array, Metric
from spirula.classifiers.examples import Examples, assign_folds
from spirula.specs import Configurable

State: TypeAlias = Mapping[str, Array]

_FOLDS = 5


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

    def tune(self, examples: Examples) -> tuple[Self, dict[str, float]]:
        """The classifier with its open options settled, and a weight for each of the descriptor's parts."""
        return self, dict.fromkeys(examples.parts, 1.0)

    def held_out(self, examples: Examples, queries: Examples) -> Scores:
        """Score each of `queries` as a classifier would that had never seen its group."""
        folds = np.zeros(max(examples.groups.max(), queries.groups.max()) + 1, np.int64)
        folds[examples.groups] = assign_folds(examples.classes, examples.groups, _FOLDS)
        scores = np.full((2, len(queries), examples.class_count), np.inf)
        for fold in np.unique(folds[queries.groups]):
            seen, asked = examples.take(folds[examples.groups] != fold), folds[queries.groups] == fold
            present, classes = np.unique(seen.classes, return_inverse=True)
            if len(present) >= min(2, examples.class_count):
                state = self.fit(replace(seen, classes=classes, class_count=len(present)))
                rows, columns = np.ix_(asked, present)
                scores[:, rows, columns] = self.score(state, queries.take(asked).views, examples.metric)
        return Scores(*scores)


def logarithm(distances: Array, floor: Array | float = 0.0) -> Array:
    """Finite for a distance of 0."""
    return np.asarray(np.log(np.maximum(distances, np.maximum(floor, 1e-30))))
