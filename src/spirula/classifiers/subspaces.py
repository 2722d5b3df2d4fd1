"""What `lrc` becomes when its options are left open: LRC and its joint vote, in an `embedding`.

Each class has a subspace for its images and another for their degraded copies, and a view takes the nearer. A class
with few images rebuilds its own kind less well than one with many does, so its costs are lowered: see `balance`.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from spirula.aliases import Array, Metric
from spirula.classifiers import embedding, joint
from spirula.classifiers.algebra import row_space
from spirula.classifiers.balance import scarcity
from spirula.classifiers.base import Classifier, Scores, State
from spirula.classifiers.examples import Examples, count_views, members_of
from spirula.classifiers.residuals import pool_views

_AXES = 512
_TRIAL_ANCHORS = 500  # more gain a little accuracy, but hardly move the distances that a trial measures
_RANK = 96
_RIDGE = 3e-4  # over the variance of the views
_RESOLUTION = 1e-6  # of `pool_views`
_PRODUCTS = 1 << 23  # at a time


@dataclass(frozen=True)
class Subspaces(Classifier):
    name = "subspaces"
    joint: float = 0.0  # the vote's weight
    sharpness: float = 6.0  # with which an image's best views outweigh its others
    allowance: float = 0.0  # the cost that a class is spared for each unit of scarcity
    anchors: int = 1600  # of the vote

    def fit(self, examples: Examples) -> State:
        state, rows = embedding.fit(examples, _AXES)
        kinds = 2 * examples.classes + examples.degraded
        bases, ridge = [], _RIDGE * embedding.variance(state)
        # A subspace with most of the dimensions would rebuild everything.
        rank = min(_RANK, len(state["columns"]) // 4 + 1)
        for members in members_of(kinds.repeat(examples.view_counts)):
            axes, powers = (each[-rank:] for each in row_space(rows[members] / np.float32(len(members) ** 0.5)))
            bases.append((axes / np.sqrt(powers + ridge)[:, np.newaxis]).astype(np.float32))
        state |= {"basis": np.vstack(bases), "ranks": np.array([len(each) for each in bases])}
        state |= {"subspaces": np.bincount(np.unique(kinds) // 2), "pooling": np.array([self.sharpness, _RESOLUTION])}
        state["spared"] = self.allowance * scarcity(examples.class_sizes)
        return state | (joint.fit(examples, rows[:, :-1], self.anchors) if self.joint else {})

    @property
    def for_trials(self) -> Classifier:
        return replace(self, anchors=_TRIAL_ANCHORS)

    def ready(self, state: State) -> State:
        return {**state, "axes": state["axes"].astype(np.float32)}

    def score(self, state: State, views: Sequence[Array], metric: Metric) -> Scores:
        (rows, outside), counts = embedding.apply(state, views), count_views(views)
        starts, firsts = (each.cumsum() - each for each in (state["ranks"], state["subspaces"]))
        rebuilt = []
        for some in np.array_split(rows, len(rows) * len(state["basis"]) // _PRODUCTS + 1):
            products = some @ state["basis"].T
            rebuilt.append(
                np.maximum.reduceat(np.add.reduceat(np.square(products, out=products), starts, 1), firsts, 1)
            )
        norms = np.vecdot(rows, rows, dtype=np.float64) + outside
        residuals = norms[:, np.newaxis] - np.vstack(rebuilt)
        distances = costs = pool_views(residuals, norms, counts, state["pooling"])
        if self.joint:
            # Each view has its own vote, so that the views which fit no class do not drown those that do.
            votes = joint.votes(state, rows[:, :-1], np.vecdot(rows[:, :-1], rows[:, :-1]))
            costs = pool_views(residuals, norms, counts, state["pooling"], self.joint * votes)
        return Scores(costs - state["spared"], distances)
