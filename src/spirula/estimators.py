"""Spirula in scikit-learn pipelines."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin, TransformerMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from spirula import defaults
from spirula.aliases import Array
from spirula.batch import describe
from spirula.classifiers.examples import Examples
from spirula.classifiers.lrc import Lrc
from spirula.classify.heads import fit_heads
from spirula.descriptors.catalogue import DescriptorLike
from spirula.descriptors.catalogue import descriptor as find_descriptor
from spirula.fitting import fitted
from spirula.images.sources import Images, list_images


class Describer(TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """Turns paths or arrays into a matrix of descriptors. `fit` matters only for a descriptor that learns.

    >>> Describer("lbp:mapping=riu2").fit_transform([np.eye(9), np.ones((7, 7))]).shape
    (2, 10)
    """

    def __init__(
        self, descriptor: DescriptorLike = defaults.CLASSIFYING, jobs: int | None = None, device: str = "cpu"
    ) -> None:
        self.descriptor = descriptor
        self.jobs = jobs
        self.device = device

    def fit(self, X: Images, y: Any = None) -> Self:
        self.descriptor_ = find_descriptor(self.descriptor)
        if self.descriptor_.needs_fit:
            self.descriptor_ = fitted(self.descriptor_, list_images(X), None if y is None else list(y))
        return self

    def transform(self, X: Images) -> Array:
        return describe(X, self._fitted(), self.jobs, self.device)

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        return np.array(self._fitted().feature_names, object)

    def _fitted(self) -> Any:
        check_is_fitted(self)
        return self.descriptor_ if hasattr(self, "descriptor_") else find_descriptor(self.descriptor)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "descriptor_") or not find_descriptor(self.descriptor).needs_fit

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array, tags.input_tags.three_d_array, tags.input_tags.string = False, True, True
        return tags


class LRC(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """Linear regression classification. The options are those of the classifier ``lrc``; None stands for ``auto``.

    >>> LRC(alpha=0).fit([[1, 0, 0], [0, 1, 0]], ["x", "y"]).predict([[5, 1, 1]]).tolist()
    ['x']
    """

    def __init__(self, alpha: float | None = None, joint: float | None = None) -> None:
        self.alpha = alpha
        self.joint = joint

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        rows, labels = validate_data(self, X, y, dtype=[np.float32, np.float64])
        check_classification_targets(labels)
        self.classes_, classes = np.unique(labels, return_inverse=True)
        examples = Examples(list(rows[:, np.newaxis]), classes, np.arange(len(rows)), len(self.classes_))
        alpha, joint = (None if value == "auto" else value for value in (self.alpha, self.joint))  # type: ignore[comparison-overlap]
        self.head_ = fit_heads(Lrc(alpha, joint), examples)[0][0]
        return self

    def decision_function(self, X: ArrayLike) -> Array:
        """Higher is likelier: a column for each class or, for two classes, the second one's lead."""
        costs = self._costs(X)
        return costs[:, 0] - costs[:, 1] if len(self.classes_) == 2 else -costs

    def predict(self, X: ArrayLike) -> Array:
        winners = self._costs(X).argmin(axis=1)
        return np.asarray(self.classes_[winners])

    def _costs(self, X: ArrayLike) -> Array:
        check_is_fitted(self)
        rows = validate_data(self, X, dtype=[np.float32, np.float64], reset=False)
        return self.head_.score(list(rows[:, np.newaxis])).costs

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        # Alone, LRC needs more values than examples: in a plane, every class rebuilds every point.
        tags.classifier_tags.poor_score = self.alpha is not None
        return tags
