"""The nearest neighbour and the nearest class mean, under any metric."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from spirula.aliases import Array, Metric
from spirula.classifiers.base import Classifier, Scores, State, logarithm
from spirula.classifiers.examples import Examples, mean_views, members_of
from spirula.metrics import pairwise

_BATCH = 256


@dataclass(frozen=True)
class NearestNeighbour(Classifier):
    """``metric=auto`` is the descriptor's own."""

    name = "nn"
    metric: Literal["auto", "l1", "l2", "canberra", "chi2"] = "auto"

    def fit(self, examples: Examples) -> State:
        by_class = examples.take(np.argsort(examples.classes, kind="stable"))
        return {"vectors": mean_views(by_class.views), "counts": np.bincount(examples.classes)}

    def score(self, state: State, views: Sequence[Array], metric: Metric) -> Scores:
        return _least(self._distances(state, views, metric), state["counts"])

    def held_out(self, examples: Examples, queries: Examples) -> Scores:
        state, groups = self.fit(examples), examples.groups[np.argsort(examples.classes, kind="stable")]
        found = []
        for batch in np.array_split(np.arange(len(queries)), len(queries) // _BATCH + 1):
            distances = self._distances(state, queries.take(batch).views, examples.metric)
            distances[queries.groups[batch, np.newaxis] == groups] = np.inf
            found.append(_least(distances, state["counts"]))
        return Scores(*np.concatenate(found, axis=1))

    def _distances(self, state: State, views: Sequence[Array], metric: Metric) -> Array:
        return pairwise(mean_views(views), state["vectors"], metric if self.metric == "auto" else self.metric)


@dataclass(frozen=True)
class NearestMean(NearestNeighbour):
    name = "mean"

    def fit(self, examples: Examples) -> State:
        means = [mean_views(examples.take(members).views).mean(axis=0) for members in members_of(examples.classes)]
        return {"vectors": np.stack(means), "counts": np.ones(len(means), np.int64)}

    def held_out(self, examples: Examples, queries: Examples) -> Scores:
        return Classifier.held_out(self, examples, queries)


def _least(distances: Array, counts: Array) -> Scores:
    logs = logarithm(np.minimum.reduceat(distances, counts.cumsum() - counts, axis=1))
    return Scores(logs, logs)
