"""The default classifier, which ``lrc:alpha=auto`` stands for: LRC and its joint vote, in an `embedding`.

Each class has one subspace for its images and another for their degraded copies, and a view is measured against the
nearer one. The costs of a class with few images are lowered, for the reason that `balance` gives.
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

_AXES = 512  # of the embedding
_VALIDATION_ANCHORS = 500  # more gain a little accuracy, but hardly move the distances that cross-validation measures
_RANK = 96  # the most dimensions of a subspace
_RIDGE = 3e-4  # times the variance of the views
_RESOLUTION = 1e-6  # the least residual in `pool_views`, as a share of the squared norm
_PRODUCTS = 1 << 23  # inner products that are computed at a time


@dataclass(frozen=True)
class Subspaces(Classifier):
    name = "subspaces"
    joint: float = 0.0  # the vote's weight
    sharpness: float = 6.0  # of the soft minimum; the higher it is, the more an image's best views count
    allowance: float = 0.0  # subtracted from a class's cost for each unit of its scarcity
    anchors: int = 1600  # the number of basis functions in the vote

    def fit(self, examples: Examples) -> State:
        state, rows = embedding.fit(examples, _AXES)
        subspaces = 2 * examples.classes + examples.degraded  # each image's
        ridge = _RIDGE * embedding.variance(state)
        # A subspace with most of the dimensions would reconstruct every image.
        rank = min(_RANK, len(state["columns"]) // 4 + 1)
        bases = []
        for members in members_of(subspaces.repeat(examples.view_counts)):
            axes, eigenvalues = row_space(rows[members] / np.float32(len(members) ** 0.5))
            axes, eigenvalues = axes[-rank:], eigenvalues[-rank:]
            bases.append((axes / np.sqrt(eigenvalues + ridge)[:, np.newaxis]).astype(np.float32))
        state["basis"] = np.vstack(bases)
        state["ranks"] = np.array([len(each) for each in bases])  # of each subspace
        state["subspaces"] = np.bincount(np.unique(subspaces) // 2)  # how many each class has
        state["pooling"] = np.array([self.sharpness, _RESOLUTION])
        state["spared"] = self.allowance * scarcity(examples.class_sizes)  # subtracted from each class's cost
        if self.joint:
            state |= joint.fit(examples, rows[:, :-1], self.anchors)
        return state

    @property
    def for_validation(self) -> Classifier:
        return replace(self, anchors=_VALIDATION_ANCHORS)

    def for_scoring(self, state: State) -> State:
        return {**state, "axes": state["axes"].astype(np.float32)}

    def score(self, state: State, views: Sequence[Array], metric: Metric) -> Scores:
        rows, outside = embedding.apply(state, views)
        counts = count_views(views)
        first_axes = state["ranks"].cumsum() - state["ranks"]
        first_subspaces = state["subspaces"].cumsum() - state["subspaces"]
        explained = []  # the squared norm that each class's nearer subspace accounts for
        for some in np.array_split(rows, len(rows) * len(state["basis"]) // _PRODUCTS + 1):
            products = some @ state["basis"].T
            by_subspace = np.add.reduceat(np.square(products, out=products), first_axes, 1)
            explained.append(np.maximum.reduceat(by_subspace, first_subspaces, 1))
        norms = np.vecdot(rows, rows, dtype=np.float64) + outside
        residuals = norms[:, np.newaxis] - np.vstack(explained)
        distances = costs = pool_views(residuals, norms, counts, state["pooling"])
        if self.joint:
            # The votes are added before pooling, so that the views which fit no class do not drown those that do.
            votes = joint.votes(state, rows[:, :-1], np.vecdot(rows[:, :-1], rows[:, :-1]))
            costs = pool_views(residuals, norms, counts, state["pooling"], self.joint * votes)
        return Scores(costs - state["spared"], distances)
