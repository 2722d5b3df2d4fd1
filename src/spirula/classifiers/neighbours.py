"""The nearest neighbour and the nearest class mean, under any metric."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from spirula.aliases import Array, Metric
from spirula.classifiers.base import Classifier, Scores, State, logarithm
from spirula.classifiers.examples import Examples, mean_views, members_of
from spirula.metrics import pairwise


@dataclass(frozen=True)
class NearestNeighbour(Classifier):
    """The class of the nearest training image wins. ``metric=auto`` stands for the descriptor's own distance."""

    name = "nn"
    metric: Literal["auto", "l1", "l2", "canberra", "chi2"] = "auto"

    def fit(self, examples: Examples) -> State:
        by_class = examples.take(np.argsort(examples.classes, kind="stable"))
        return {"vectors": mean_views(by_class.views), "counts": np.bincount(examples.classes)}

    def score(self, state: State, views: Sequence[Array], metric: Metric) -> Scores:
        distances = pairwise(mean_views(views), state["vectors"], metric if self.metric == "auto" else self.metric)
        logs = logarithm(np.minimum.reduceat(distances, state["counts"].cumsum() - state["counts"], axis=1))
        return Scores(logs, logs)


@dataclass(frozen=True)
class NearestMean(NearestNeighbour):
    """The class with the nearest mean vector wins."""

    name = "mean"

    def fit(self, examples: Examples) -> State:
        means = [mean_views(examples.take(members).views).mean(axis=0) for members in members_of(examples.classes)]
        return {"vectors": np.stack(means), "counts": np.ones(len(means), np.int64)}
