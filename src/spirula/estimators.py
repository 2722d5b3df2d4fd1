"""Spirula in scikit-learn pipelines."""

from collections.abc import Iterable
from typing import Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from spirula import defaults
from spirula.aliases import Array, Label
from spirula.batch import describe
from spirula.classifiers.examples import Examples
from spirula.classifiers.lrc import Lrc
from spirula.classify.fitted_classifier import fit_classifiers
from spirula.descriptors.base import Descriptor
from spirula.descriptors.catalogue import DescriptorLike
from spirula.descriptors.catalogue import descriptor as find_descriptor
from spirula.fitting import fitted
from spirula.images.sources import Images, list_images


class Describer(TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """A transformer from images to a matrix of feature vectors.

    Parameters
    ----------
    descriptor : str, Descriptor or function
        A name with options, such as ``"lbp:radius=2"``, or a function from an image to a vector.
    jobs : int, optional
        The number of threads. By default there is one for each processor.
    device : {"cpu", "cuda"}
        Where the vectors are computed.

    Attributes
    ----------
    descriptor_ : Descriptor
        The descriptor after `fit`. Only a descriptor that learns from images must be fitted before `transform`.

    Examples
    --------
    >>> Describer("lbp:mapping=riu2").fit_transform([np.eye(9), np.ones((7, 7))]).shape
    (2, 10)
    """

    def __init__(
        self, descriptor: DescriptorLike = defaults.CLASSIFYING, jobs: int | None = None, device: str = "cpu"
    ) -> None:
        self.descriptor = descriptor
        self.jobs = jobs
        self.device = device

    def fit(self, X: Images, y: Iterable[Label] | None = None) -> Self:
        """Fit the descriptor, if it is one that learns from images.

        Parameters
        ----------
        X : list of paths or arrays
            The training images.
        y : list of labels, optional
            Their classes, which a supervised descriptor needs.

        Returns
        -------
        The transformer itself.

        Examples
        --------
        >>> Describer("lbp").fit([np.eye(9)]).descriptor_.size
        256
        """
        self.descriptor_ = find_descriptor(self.descriptor)
        if self.descriptor_.needs_fit:
            self.descriptor_ = fitted(self.descriptor_, list_images(X), None if y is None else list(y))
        return self

    def transform(self, X: Images) -> Array:
        """Compute a feature vector for each image.

        Parameters
        ----------
        X : list of paths or arrays
            The images, which may differ in size.

        Returns
        -------
        float32 array of shape (images, descriptor size).

        Examples
        --------
        >>> Describer("lbp").transform([np.eye(9)]).shape
        (1, 256)
        """
        return describe(X, self._fitted(), self.jobs, self.device)

    def get_feature_names_out(self, input_features: ArrayLike | None = None) -> Array:
        """Return the name of each column that `transform` gives.

        Parameters
        ----------
        input_features : list of str, optional
            Ignored, since images have no named features.

        Returns
        -------
        Array of str objects, of shape (descriptor size,).

        Examples
        --------
        >>> Describer("lbp:mapping=riu2").get_feature_names_out().shape
        (10,)
        """
        return np.array(self._fitted().feature_names, object)

    def _fitted(self) -> Descriptor:
        check_is_fitted(self)
        return self.descriptor_ if hasattr(self, "descriptor_") else find_descriptor(self.descriptor)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "descriptor_") or not find_descriptor(self.descriptor).needs_fit

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array = False
        tags.input_tags.three_d_array = True
        tags.input_tags.string = True
        return tags


class LRC(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """Linear regression classification: the class whose training vectors best reconstruct a query wins.

    The options are those of the classifier ``lrc``. None and ``"auto"`` both choose the default.

    Parameters
    ----------
    alpha : float, optional
        The ridge penalty, relative to the vectors' mean squared norm. Any number gives plain LRC on the whole vectors,
        and 0 is the published rule. By default, LRC works in up to 512 principal axes, damps those that vary within
        classes, and corrects for rare classes.
    joint : float, optional
        The weight of the vote of one kernel ridge regression over all the classes. By default it is 0.35, or 0 if
        `alpha` is given.

    Attributes
    ----------
    classes_ : array of shape (classes,)
        The labels, sorted.
    n_features_in_ : int
        The length of the vectors.

    Examples
    --------
    >>> LRC(alpha=0).fit([[1, 0, 0], [0, 1, 0]], ["x", "y"]).predict([[5, 1, 1]]).tolist()
    ['x']
    """

    def __init__(
        self, alpha: float | Literal["auto"] | None = None, joint: float | Literal["auto"] | None = None
    ) -> None:
        self.alpha = alpha
        self.joint = joint

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Fit a subspace to each class.

        Parameters
        ----------
        X : array of shape (samples, features)
            The training vectors.
        y : array of shape (samples,)
            Their labels.

        Returns
        -------
        The classifier itself.

        Examples
        --------
        >>> LRC(alpha=0).fit([[1, 0, 0], [0, 1, 0]], ["y", "x"]).classes_.tolist()
        ['x', 'y']
        """
        rows, labels = validate_data(self, X, y, dtype=[np.float32, np.float64])
        check_classification_targets(labels)
        self.classes_, classes = np.unique(labels, return_inverse=True)
        examples = Examples(list(rows[:, np.newaxis]), classes, np.arange(len(rows)), len(self.classes_))
        alpha = None if self.alpha == "auto" else self.alpha
        joint = None if self.joint == "auto" else self.joint
        self.classifier_ = fit_classifiers(Lrc(alpha, joint), examples)[0][0]
        return self

    def decision_function(self, X: ArrayLike) -> Array:
        """Score each sample against each class. A higher score means a likelier class.

        Parameters
        ----------
        X : array of shape (samples, features)
            The vectors to score.

        Returns
        -------
        Array of shape (samples, classes). With two classes the shape is (samples,), and a positive value favours the
        second class, as elsewhere in scikit-learn.

        Examples
        --------
        >>> model = LRC(alpha=0).fit([[1, 0, 0], [0, 1, 0]], ["x", "y"])
        >>> model.decision_function([[5, 1, 0], [1, 5, 0]]).round(2).tolist()
        [-1.61, 1.61]
        """
        costs = self._costs(X)
        return costs[:, 0] - costs[:, 1] if len(self.classes_) == 2 else -costs

    def predict(self, X: ArrayLike) -> Array:
        """Return the likeliest class of each sample.

        Parameters
        ----------
        X : array of shape (samples, features)
            The vectors to classify.

        Returns
        -------
        Array of shape (samples,), with labels from `classes_`.

        Examples
        --------
        >>> LRC(alpha=0).fit([[1, 0, 0], [0, 1, 0]], ["x", "y"]).predict([[1, 5, 0]]).tolist()
        ['y']
        """
        winners = self._costs(X).argmin(axis=1)
        return np.asarray(self.classes_[winners])

    def _costs(self, X: ArrayLike) -> Array:
        check_is_fitted(self)
        rows = validate_data(self, X, dtype=[np.float32, np.float64], reset=False)
        return self.classifier_.score(list(rows[:, np.newaxis])).costs

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        # Plain LRC needs more features than samples. scikit-learn's check uses two features, with which every class
        # reconstructs every point.
        tags.classifier_tags.poor_score = self.alpha is not None
        return tags
