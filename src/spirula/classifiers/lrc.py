"""Linear regression classification (LRC): the class whose training vectors best rebuild the query wins.

With a class's vectors as the rows of X, a query y is left with the residual min ‖y − Xᵀβ‖² + λ‖β‖². That equals
‖y‖² − ‖By‖² for a basis B that is computed once. λ is `alpha` times the vectors' mean squared norm, and ``alpha=0``
is the rule of Naseem, Togneri and Bennamoun, IEEE TPAMI 32(11), 2010, which the texture paper uses.

X holds every view of the class's images. A query's views are pooled by a soft minimum of their log residuals.

With ``alpha=auto``, held-out training images choose λ and the weights of the descriptor's parts. `joint` then adds
the vote of one regression over all classes, which sees what tells them apart; it is 0 if `alpha` is given.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from spirula.aliases import Array, Metric
from spirula.classifiers import joint
from spirula.classifiers.algebra import inner_products, row_space, squared_norms, used_columns
from spirula.classifiers.base import Classifier, Scores, State
from spirula.classifiers.examples import Examples, members_of
from spirula.classifiers.residuals import held_out_residuals, pool_views, pooling_constants
from spirula.classifiers.tuning import choose_settings

_JOINT = 1.0
_CLOSED_FORM_ROWS = 2500  # in one class; past this, folds are quicker


@dataclass(frozen=True)
class Lrc(Classifier):
    name = "lrc"
    alpha: float | None = None
    joint: float | None = None

    def __post_init__(self) -> None:
        self.require("alpha", 0)
        self.require("joint", 0)

    def tune(self, examples: Examples) -> tuple[Self, dict[str, float]]:
        alpha, weights = choose_settings(examples, self.alpha)
        vote = _JOINT if self.alpha is None and self.joint is None else self.joint or 0.0
        return replace(self, alpha=alpha, joint=vote if examples.class_count > 1 else 0.0), weights

    def fit(self, examples: Examples) -> State:
        columns, ridge = used_columns(examples.views), self._ridge(examples)
        bases = []
        for members in members_of(examples.classes):
            axes, powers = row_space(np.vstack([examples.views[number].take(columns, 1) for number in members]))
            bases.append((axes / np.sqrt(powers + ridge)[:, np.newaxis]).astype(np.float32))
        state = {"columns": columns, "basis": np.vstack(bases), "ranks": np.array([len(each) for each in bases])}
        return state | {"pooling": pooling_constants()} | (joint.fit(examples, columns) if self.joint else {})

    def score(self, state: State, views: Sequence[Array], metric: Metric) -> Scores:
        rows, counts = np.vstack(views), np.array([len(each) for each in views])
        norms, rows = squared_norms(rows), rows.take(state["columns"], 1)
        rebuilt = np.zeros((len(rows), len(state["basis"]) + 1))
        np.cumsum(inner_products(rows, state["basis"]) ** 2, axis=1, out=rebuilt[:, 1:])
        residuals = norms[:, np.newaxis] - np.diff(rebuilt[:, np.r_[0, state["ranks"].cumsum()]])
        votes = joint.votes(state, rows, norms) if self.joint else None
        return self._scores(pool_views(residuals, norms, counts, state["pooling"]), votes, counts)

    def held_out(self, examples: Examples, queries: Examples) -> Scores:
        if np.bincount(examples.classes, examples.view_counts).max() > _CLOSED_FORM_ROWS:
            return super().held_out(examples, queries)
        columns, ridge, counts = used_columns(examples.views), self._ridge(examples), queries.view_counts
        norms = np.concatenate([squared_norms(each) for each in queries.views])
        rows, groups = np.vstack([each.take(columns, 1) for each in queries.views]), queries.groups.repeat(counts)
        residuals = np.empty((len(rows), examples.class_count))
        for number, members in enumerate(members_of(examples.classes)):
            own = examples.take(members)
            basis = np.vstack([each.take(columns, 1) for each in own.views])
            products = inner_products(basis, basis), inner_products(rows, basis)
            residuals[:, number] = held_out_residuals(
                *products, norms, ridge, own.groups.repeat(own.view_counts), groups
            )
        votes = joint.held_out_votes(examples, columns, rows, norms, groups) if self.joint else None
        return self._scores(pool_views(residuals, norms, counts), votes, counts)

    def _scores(self, distances: Array, votes: Array | None, counts: Array) -> Scores:
        if votes is None or self.joint is None:
            return Scores(distances, distances)
        mean_votes = np.add.reduceat(votes, counts.cumsum() - counts) / counts[:, np.newaxis]
        return Scores(distances - self.joint * mean_votes, distances)

    def _ridge(self, examples: Examples) -> float:
        return (self.alpha or 0.0) * float(np.concatenate([squared_norms(each) for each in examples.views]).mean())
