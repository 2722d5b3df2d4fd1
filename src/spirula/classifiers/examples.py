"""Vectors with their classes and groups, as classifiers take them."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from spirula.aliases import Array, Metric
from spirula.descriptors.base import mean_view


@dataclass(frozen=True)
class Examples:
    views: Sequence[Array]  # each image's, of shape (views, size)
    classes: Array  # numbered from 0
    groups: Array  # numbered too; no estimate puts a group on both sides
    class_count: int
    parts: dict[str, slice] = field(default_factory=dict)
    metric: Metric = "l2"

    def __len__(self) -> int:
        return len(self.views)

    @property
    def size(self) -> int:
        return int(self.views[0].shape[1])

    @property
    def view_counts(self) -> Array:
        return np.array([len(each) for each in self.views], np.int64)

    def take(self, chosen: Array) -> Self:
        """The images that a mask or an array of numbers selects."""
        numbers = np.arange(len(self))[chosen]
        views = [self.views[number] for number in numbers]
        return replace(self, views=views, classes=self.classes[numbers], groups=self.groups[numbers])

    def balanced_sample(self, rows: int) -> Self:
        """Seeded: about `rows` views in all, shared evenly among the classes, and at least an image of each."""
        if self.view_counts.sum() <= rows:
            return self
        order = np.random.default_rng(0).permutation(len(self))
        order = order[
            np.argsort(_rank_within(self.groups[order] * self.class_count + self.classes[order]), kind="stable")
        ]
        order = order[np.argsort(_rank_within(self.classes[order]), kind="stable")]
        count = max(int(np.searchsorted(self.view_counts[order].cumsum(), rows)), self.class_count)
        return self.take(np.sort(order[:count]))

    @property
    def checkable(self) -> Array:
        """Which images leave their class some examples when their group is held out."""
        return np.asarray(groups_per_class(self.classes, self.groups)[self.classes] > 1)


def groups_per_class(classes: Array, groups: Array) -> Array:
    return np.bincount(np.unique(np.c_[classes, groups], axis=0)[:, 0])


def mean_views(views: Sequence[Array]) -> Array:
    return np.stack([mean_view(each) for each in views])


def assign_folds(classes: Array, groups: Array, count: int, seed: int = 0) -> Array:
    """Each image's fold. A group lies in one fold, and each class is spread over the folds as evenly as can be."""
    members = members_of(groups)
    order = np.random.default_rng(seed).permutation(len(members))
    filled, folds = np.zeros((count, classes.max() + 1)), np.empty(len(classes), np.int64)
    for images in sorted((members[number] for number in order), key=len, reverse=True):
        held = np.bincount(classes[images], minlength=filled.shape[1])
        folds[images] = fold = np.lexsort((filled.sum(axis=1), filled @ held))[0]
        filled[fold] += held
    return folds


def members_of(numbers: Array) -> list[Array]:
    """The places of each value, in the values' order."""
    order = np.argsort(numbers, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(numbers[order])) + 1)


def _rank_within(keys: Array) -> Array:
    """How many equal keys come before each."""
    ranks = np.empty(len(keys), np.int64)
    for places in members_of(keys):
        ranks[places] = np.arange(len(places))
    return ranks
