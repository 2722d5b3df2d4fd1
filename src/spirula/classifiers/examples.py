"""Vectors with their classes and groups, as classifiers take them."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from enum import IntEnum
from typing import Any, Self

import numpy as np

from spirula.aliases import Array, Metric
from spirula.descriptors.base import mean_view

_DEGRADED_WEIGHT = 0.45  # of a degraded copy, where any other image has 1


class Origin(IntEnum):
    """Whether an example is one of the user's images or an augmented copy of one."""

    USER = 0
    RESTAGED = 1  # a copy from another angle or in another light, which is as good a picture as its original
    DEGRADED = 2  # a blurred, noisy, compressed or shrunken copy


@dataclass(frozen=True)
class _WeightedViews(Sequence[Array]):
    """Views that are multiplied by `scale` as they are read, since a scaled copy of all would double the memory."""

    plain: Sequence[Array]
    scale: Array

    def __len__(self) -> int:
        return len(self.plain)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return _WeightedViews(self.plain[index], self.scale)
        return self.plain[index] * self.scale


@dataclass(frozen=True)
class Examples:
    """Training images, as their feature vectors, classes and groups."""

    views: Sequence[Array]  # for each image, an array of shape (views, size)
    classes: Array  # each image's class, numbered from 0
    groups: Array  # each image's group, numbered from 0; cross-validation never splits a group
    class_count: int
    parts: dict[str, slice] = field(default_factory=dict)  # named ranges of columns, such as colour, that get weights
    metric: Metric = "l2"
    optional_parts: tuple[str, ...] = ()  # parts that are all 0 where unknown, as colour is in a grey image
    origins: Array | None = None  # each image's `Origin`; None if there are no copies
    fixed_weights: dict[str, float] = field(default_factory=dict)  # the weights of parts that tuning must not change

    def __len__(self) -> int:
        return len(self.views)

    @property
    def size(self) -> int:
        return int(self.views[0].shape[1])

    @property
    def view_counts(self) -> Array:
        return count_views(self.views)

    def take(self, chosen: Array) -> Self:
        """Return the images that a boolean mask or an array of indices selects."""
        numbers = np.arange(len(self))[chosen]
        plain = _unweighted(self.views)
        views: Sequence[Array] = [plain[number] for number in numbers]
        if isinstance(self.views, _WeightedViews):
            views = _WeightedViews(views, self.views.scale)
        origins = None if self.origins is None else self.origins[numbers]
        return replace(self, views=views, classes=self.classes[numbers], groups=self.groups[numbers], origins=origins)

    @property
    def originals(self) -> Array:
        """A boolean mask of the user's own images, as opposed to augmented copies."""
        return np.ones(len(self), bool) if self.origins is None else np.asarray(self.origins == Origin.USER)

    @property
    def degraded(self) -> Array:
        return np.zeros(len(self), bool) if self.origins is None else np.asarray(self.origins == Origin.DEGRADED)

    @property
    def class_sizes(self) -> Array:
        """The number of images in each class, not counting copies."""
        return np.bincount(self.classes[self.originals], minlength=self.class_count)

    @property
    def view_weights(self) -> Array:
        """A sample weight for each view. Each class's weights add up to 1, and degraded copies weigh less."""
        counts = self.view_counts
        weights = np.where(self.degraded, _DEGRADED_WEIGHT, 1)
        weights /= np.bincount(self.classes, weights * counts)[self.classes]
        return weights.repeat(counts).astype(np.float32)

    def sample_indices(self, count: int) -> Array:
        """Return the sorted indices of `count` of all the views: a seeded, weighted sample without replacement."""
        weights = self.view_weights
        return np.sort(np.argsort(np.random.default_rng(0).exponential(size=len(weights)) / weights)[:count])

    def sample_views(self, count: int) -> Array:
        """Return the views that `sample_indices` chooses, as the rows of a matrix."""
        starts = np.r_[0, self.view_counts.cumsum()]
        indices = self.sample_indices(count)
        images = np.searchsorted(starts, indices, "right") - 1
        plain = _unweighted(self.views)
        rows = np.array([plain[image][row] for image, row in zip(images, indices - starts[images], strict=True)])
        return rows * self.views.scale if isinstance(self.views, _WeightedViews) else rows

    def balanced_sample(self, rows: int) -> Self:
        """Return a seeded sample of images with about `rows` views in all, and at least one image of each class."""
        if self.view_counts.sum() <= rows:
            return self
        order = np.random.default_rng(0).permutation(len(self))
        # The classes take turns to give an image, and within each class so do the groups.
        pairs = self.groups[order] * self.class_count + self.classes[order]
        order = order[np.argsort(rank_within(pairs), kind="stable")]
        order = order[np.argsort(rank_within(self.classes[order]), kind="stable")]
        count = max(int(np.searchsorted(self.view_counts[order].cumsum(), rows)), self.class_count)
        return self.take(np.sort(order[:count]))

    @property
    def checkable(self) -> Array:
        """A boolean mask of the images that can be cross-validated, because their class has another group."""
        return np.asarray(groups_per_class(self.classes, self.groups)[self.classes] > 1)

    def weighted(self, weights: dict[str, float]) -> Self:
        return replace(self, views=apply_weights(self.views, self.parts, weights))


def apply_weights(views: Sequence[Array], parts: dict[str, slice], weights: dict[str, float]) -> Sequence[Array]:
    """Return the views with each named part multiplied by its weight."""
    if all(weight == 1 for weight in weights.values()) or not views:
        return views
    scale = np.ones(views[0].shape[1], np.float32)
    for part, weight in weights.items():
        scale[parts[part]] = weight
    return _WeightedViews(views, scale)


def count_views(views: Sequence[Array]) -> Array:
    """Return the number of views of each image, without computing any weighted view."""
    return np.array([len(each) for each in _unweighted(views)], np.int64)


def _unweighted(views: Sequence[Array]) -> Sequence[Array]:
    return views.plain if isinstance(views, _WeightedViews) else views


def groups_per_class(classes: Array, groups: Array) -> Array:
    return np.bincount(np.unique(np.c_[classes, groups], axis=0)[:, 0])


def mean_views(views: Sequence[Array]) -> Array:
    """Return a matrix with the mean of each image's views as a row."""
    return np.stack([mean_view(each) for each in views])


def assign_folds(classes: Array, groups: Array, count: int, seed: int = 0) -> Array:
    """Return each image's fold, out of `count`, for stratified, grouped cross-validation.

    A group lies in one fold. The largest groups are placed first, each in the fold that has the fewest images of its
    classes, so that each class is spread as evenly as possible.
    """
    members = members_of(groups)
    order = np.random.default_rng(seed).permutation(len(members))
    filled = np.zeros((count, classes.max() + 1))  # the images of each class in each fold
    folds = np.empty(len(classes), np.int64)
    for images in sorted((members[number] for number in order), key=len, reverse=True):
        held = np.bincount(classes[images], minlength=filled.shape[1])
        fold = np.lexsort((filled.sum(axis=1), filled @ held))[0]
        folds[images] = fold
        filled[fold] += held
    return folds


def members_of(numbers: Array) -> list[Array]:
    """Return the indices at which each distinct value occurs, in rising order of the values.

    >>> [indices.tolist() for indices in members_of(np.array([7, 2, 7]))]
    [[1], [0, 2]]
    """
    order = np.argsort(numbers, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(numbers[order])) + 1)


def rank_within(keys: Array) -> Array:
    """Return, for each key, how many equal keys come before it.

    >>> rank_within(np.array([7, 2, 7, 7])).tolist()
    [0, 0, 1, 2]
    """
    ranks = np.empty(len(keys), np.int64)
    for indices in members_of(keys):
        ranks[indices] = np.arange(len(indices))
    return ranks
