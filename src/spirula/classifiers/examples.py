"""Vectors with their classes and groups, as classifiers take them."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from enum import IntEnum
from typing import Any, Self

import numpy as np

from spirula.aliases import Array, Metric
from spirula.descriptors.base import mean_view

_DEGRADED_WEIGHT = 0.45


class Origin(IntEnum):
    USER = 0
    RESTAGED = 1  # a copy that is as good a picture as its original
    DEGRADED = 2


@dataclass(frozen=True)
class _Weighed(Sequence[Array]):
    """Views that are multiplied as they are read, since a copy of them all would double the memory."""

    plain: Sequence[Array]
    scale: Array

    def __len__(self) -> int:
        return len(self.plain)

    def __getitem__(self, place: Any) -> Any:
        return _Weighed(self.plain[place], self.scale) if isinstance(place, slice) else self.plain[place] * self.scale


@dataclass(frozen=True)
class Examples:
    views: Sequence[Array]  # each image's, of shape (views, size)
    classes: Array  # numbered from 0
    groups: Array  # numbered too; no estimate puts a group on both sides
    class_count: int
    parts: dict[str, slice] = field(default_factory=dict)
    metric: Metric = "l2"
    optional_parts: tuple[str, ...] = ()  # all 0 in an image of which they are not known
    origins: Array | None = None  # each image's `Origin`, if some are copies
    fixed_weights: dict[str, float] = field(default_factory=dict)  # of the parts that tuning must leave alone

    def __len__(self) -> int:
        return len(self.views)

    @property
    def size(self) -> int:
        return int(self.views[0].shape[1])

    @property
    def view_counts(self) -> Array:
        return count_views(self.views)

    def take(self, chosen: Array) -> Self:
        """The images that a mask or an array of numbers selects."""
        numbers = np.arange(len(self))[chosen]
        plain = _unweighed(self.views)
        views: Sequence[Array] = [plain[number] for number in numbers]
        views = _Weighed(views, self.views.scale) if isinstance(self.views, _Weighed) else views
        origins = None if self.origins is None else self.origins[numbers]
        return replace(self, views=views, classes=self.classes[numbers], groups=self.groups[numbers], origins=origins)

    @property
    def originals(self) -> Array:
        return np.ones(len(self), bool) if self.origins is None else np.asarray(self.origins == Origin.USER)

    @property
    def degraded(self) -> Array:
        return np.zeros(len(self), bool) if self.origins is None else np.asarray(self.origins == Origin.DEGRADED)

    @property
    def class_sizes(self) -> Array:
        """In original images."""
        return np.bincount(self.classes[self.originals], minlength=self.class_count)

    @property
    def view_weights(self) -> Array:
        """Each class weighs 1 in all, and a degraded image less than another."""
        counts, weights = self.view_counts, np.where(self.degraded, _DEGRADED_WEIGHT, 1)
        weights /= np.bincount(self.classes, weights * counts)[self.classes]
        return weights.repeat(counts).astype(np.float32)

    def sample_places(self, count: int) -> Array:
        """The numbers of a seeded sample of all the views, drawn by their weights."""
        weights = self.view_weights
        return np.sort(np.argsort(np.random.default_rng(0).exponential(size=len(weights)) / weights)[:count])

    def sample_views(self, count: int) -> Array:
        starts, places = np.r_[0, self.view_counts.cumsum()], self.sample_places(count)
        images = np.searchsorted(starts, places, "right") - 1
        plain = _unweighed(self.views)
        rows = np.array([plain[image][row] for image, row in zip(images, places - starts[images], strict=True)])
        return rows * self.views.scale if isinstance(self.views, _Weighed) else rows

    def balanced_sample(self, rows: int) -> Self:
        """Seeded: about `rows` views in all, shared evenly among the classes, and at least an image of each."""
        if self.view_counts.sum() <= rows:
            return self
        order = np.random.default_rng(0).permutation(len(self))
        order = order[
            np.argsort(rank_within(self.groups[order] * self.class_count + self.classes[order]), kind="stable")
        ]
        order = order[np.argsort(rank_within(self.classes[order]), kind="stable")]
        count = max(int(np.searchsorted(self.view_counts[order].cumsum(), rows)), self.class_count)
        return self.take(np.sort(order[:count]))

    @property
    def checkable(self) -> Array:
        """Which images leave their class some examples when their group is held out."""
        return np.asarray(groups_per_class(self.classes, self.groups)[self.classes] > 1)

    def weighed(self, weights: dict[str, float]) -> Self:
        return replace(self, views=weigh(self.views, self.parts, weights))


def weigh(views: Sequence[Array], parts: dict[str, slice], weights: dict[str, float]) -> Sequence[Array]:
    if all(weight == 1 for weight in weights.values()) or not views:
        return views
    scale = np.ones(views[0].shape[1], np.float32)
    for part, weight in weights.items():
        scale[parts[part]] = weight
    return _Weighed(views, scale)


def count_views(views: Sequence[Array]) -> Array:
    """Of each image. Weighed views are not multiplied for this."""
    return np.array([len(each) for each in _unweighed(views)], np.int64)


def _unweighed(views: Sequence[Array]) -> Sequence[Array]:
    return views.plain if isinstance(views, _Weighed) else views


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


def rank_within(keys: Array) -> Array:
    """How many equal keys come before each."""
    ranks = np.empty(len(keys), np.int64)
    for places in members_of(keys):
        ranks[places] = np.arange(len(places))
    return ranks
