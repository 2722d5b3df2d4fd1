"""Linear regression classification (LRC): the class whose training vectors best reconstruct the query wins.

With a class's vectors as the rows of X, a query y has the residual min ‖y − Xᵀβ‖² + λ‖β‖². That equals
‖y‖² − ‖By‖² for a basis B that is computed once. λ is `alpha` times the vectors' mean squared norm, and ``alpha=0``
is the rule of Naseem, Togneri and Bennamoun, IEEE TPAMI 32(11), 2010, which the texture paper uses.

X holds every view of the class's images. A query's views are pooled by a soft minimum of their log residuals.

`joint` is the weight of a vote by one regression over all the classes, which, unlike a class's own subspace, can learn
what tells them apart. With ``alpha=auto``, `tune` returns a `Subspaces` classifier, which votes unless `joint` is 0.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from spirula.aliases import Array, Metric
from spirula.classifiers import joint
from spirula.classifiers.algebra import inner_products, row_space, squared_norms, used_columns
from spirula.classifiers.balance import find_allowance
from spirula.classifiers.base import Classifier, Scores, State
from spirula.classifiers.examples import Examples, count_views, members_of
from spirula.classifiers.residuals import pool_views, pooling_constants
from spirula.classifiers.subspaces import Subspaces
from spirula.classifiers.tuning import choose_weights

_JOINT = 0.35  # the vote's weight with ``alpha=auto``
_ANCHORS = 800  # of the vote in plain LRC: fewer than `Subspaces` has, since these rows are not shortened
# The sharpness of the soft minimum is interpolated from the median class size: 6 up to 20 images, and 2 from 40.
# A few images cover few scales, so only a query's best views can match. With many images, all its views should count.
_SHARPNESS = (20, 40), (6.0, 2.0)
_WIDENED_VALUES = 1 << 25  # an array up to this size is converted to float64 once, and not for every batch


@dataclass(frozen=True)
class Lrc(Classifier):
    name = "lrc"
    alpha: float | None = None
    joint: float | None = None

    def __post_init__(self) -> None:
        self.require("alpha", 0)
        self.require("joint", 0)

    @property
    def is_adaptive(self) -> bool:
        return self.alpha is None

    def tune(self, examples: Examples) -> tuple[Classifier, dict[str, float]]:
        weights = choose_weights(examples.take(examples.originals), self.alpha)
        if examples.class_count == 1:
            vote = 0.0
        elif self.joint is not None:
            vote = self.joint
        else:
            vote = _JOINT if self.is_adaptive else 0.0
        if not self.is_adaptive:
            return replace(self, joint=vote), weights
        sharpness = round(float(np.interp(np.median(examples.class_sizes), *_SHARPNESS)), 2)
        tuned = Subspaces(vote, sharpness)
        return replace(tuned, allowance=find_allowance(tuned, examples.weighted(weights))), weights

    def fit(self, examples: Examples) -> State:
        columns = used_columns(examples.views)
        ridge = (self.alpha or 0.0) * float(np.concatenate([squared_norms(each) for each in examples.views]).mean())
        bases = []
        for members in members_of(examples.classes):
            axes, eigenvalues = row_space(np.vstack([examples.views[number].take(columns, 1) for number in members]))
            bases.append((axes / np.sqrt(eigenvalues + ridge)[:, np.newaxis]).astype(np.float32))
        state = {"columns": columns, "basis": np.vstack(bases), "ranks": np.array([len(each) for each in bases])}
        if self.joint:
            rows = np.vstack([each.take(columns, 1) for each in examples.views], dtype=np.float64)
            state |= joint.fit(examples, rows, _ANCHORS)
        return state | {"pooling": pooling_constants()}

    def for_scoring(self, state: State) -> State:
        wide = (name for name in ("basis", "anchors") if name in state and state[name].size <= _WIDENED_VALUES)
        return {**state, **{name: state[name].astype(np.float64) for name in wide}}

    def score(self, state: State, views: Sequence[Array], metric: Metric) -> Scores:
        counts = count_views(views)
        rows = np.vstack(list(views))
        norms = squared_norms(rows)
        rows = rows.take(state["columns"], 1)
        # The classes' bases are stacked, so ‖By‖² for each class is a difference between two cumulative sums.
        explained = np.zeros((len(rows), len(state["basis"]) + 1))
        np.cumsum(inner_products(rows, state["basis"]) ** 2, axis=1, out=explained[:, 1:])
        residuals = norms[:, np.newaxis] - np.diff(explained[:, np.r_[0, state["ranks"].cumsum()]])
        distances = pool_views(residuals, norms, counts, state["pooling"])
        if not self.joint:
            return Scores(distances, distances)
        votes = np.add.reduceat(joint.votes(state, rows.astype(np.float64), norms), counts.cumsum() - counts)
        return Scores(distances - self.joint * votes / counts[:, np.newaxis], distances)
