"""A linear SVM and LDA. scikit-learn fits them, and they are stored and applied as plain weights.

Each feature is first divided by its standard deviation plus a tenth of the mean one, so that the noise in rarely used
bins is not amplified.
"""

import warnings
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from spirula.aliases import Array, Metric
from spirula.classifiers.algebra import inner_products, row_space
from spirula.classifiers.base import Classifier, Scores, State
from spirula.classifiers.examples import Examples, mean_views
from spirula.classifiers.neighbours import NearestMean
from spirula.errors import OptionError

# A decision boundary cannot tell that an image is far from every class, so the distances to the class means do that.
_DISTANCES = NearestMean("l2")


@dataclass(frozen=True)
class _Linear(Classifier):
    @abstractmethod
    def _solve(self, points: Array, classes: Array) -> Any:
        """Return a scikit-learn estimator that is fitted to the points, and has `coef_` and `intercept_`."""

    def fit(self, examples: Examples) -> State:
        if examples.class_count < 2:
            raise OptionError(f"{self.name} needs two classes or more: use lrc or nn for one")
        vectors = mean_views(examples.views)
        centre, spread = vectors.mean(axis=0, dtype=np.float64), vectors.std(axis=0, dtype=np.float64)
        if not spread.any():
            raise OptionError(f"{self.name} cannot learn from images that all give the same vector: add others")
        scale = 1 / (spread + 0.1 * spread.mean())
        scale /= np.linalg.norm(spread * scale)
        points = ((vectors - centre) * scale).astype(np.float32)
        # The solution lies in the span of the points, which is far smaller than a long histogram.
        axes, eigenvalues = row_space(points)
        axes /= np.sqrt(eigenvalues)[:, np.newaxis]
        with warnings.catch_warnings(action="ignore"):  # about classes of one image, and slow convergence
            solved = self._solve(inner_products(points, axes), examples.classes)
        weights = solved.coef_ @ axes * scale
        offsets = solved.intercept_ - weights @ centre
        if examples.class_count == 2:  # scikit-learn then gives only the second class's row
            weights, offsets = np.vstack([-weights, weights]), np.r_[-offsets, offsets]
        return {"weights": weights, "offsets": offsets, **_DISTANCES.fit(examples)}

    def score(self, state: State, views: Sequence[Array], metric: Metric) -> Scores:
        decisions = inner_products(mean_views(views), state["weights"]) + state["offsets"]
        return Scores(-decisions, _DISTANCES.score(state, views, metric).distances)


@dataclass(frozen=True)
class Svm(_Linear):
    """A linear SVM, one class against the rest. `c` is scikit-learn's `C`, the penalty for errors of margin."""

    name = "svm"
    c: float = 10

    def __post_init__(self) -> None:
        self.require("c", 1e-6)

    def _solve(self, points: Array, classes: Array) -> Any:
        from sklearn.svm import LinearSVC

        return LinearSVC(C=self.c, dual=True, tol=1e-2, random_state=0).fit(points, classes)


@dataclass(frozen=True)
class Lda(_Linear):
    """Linear discriminant analysis.

    `shrinkage` draws the shared covariance towards a multiple of the identity. Few images would leave it singular.
    """

    name = "lda"
    shrinkage: float = 0.05

    def __post_init__(self) -> None:
        self.require("shrinkage", 0, 1)

    def _solve(self, points: Array, classes: Array) -> Any:
        from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

        # Each point becomes two that lie very near it, so that the covariance is not 0 when each class has one image.
        jitter = 1e-4 * np.random.default_rng(0).standard_normal(points.shape)
        doubled = np.vstack([points + jitter, points - jitter]), np.tile(classes, 2)
        return LinearDiscriminantAnalysis("lsqr", self.shrinkage).fit(*doubled)
