"""Described images with their classes and groups, as classifiers take them."""

import hashlib
import logging
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field, replace
from typing import Self, Unpack

import numpy as np

from spirula.aliases import Array, Label, Metric
from spirula.batch import Running, describe_each
from spirula.descriptors.base import Descriptor, mean_view
from spirula.descriptors.function import Function
from spirula.errors import ImageError, SpirulaError
from spirula.images.labels import Labelled
from spirula.images.sources import is_path
from spirula.memory import require_memory

log = logging.getLogger(__name__)

_NAMED_FAULTS = 20


@dataclass(frozen=True)
class Examples:
    views: Sequence[Array]  # each image's, of shape (views, size)
    classes: Array  # numbered from 0
    groups: Array  # numbered too; no estimate puts a group on both sides
    class_count: int
    parts: dict[str, slice] = field(default_factory=dict)
    metric: Metric = "l2"

    @classmethod
    def of(
        cls, labelled: Labelled, views: Sequence[Array], descriptor: Descriptor, groups: Array | None = None
    ) -> Self:
        classes = number_classes(labelled)
        groups = number_groups(labelled, views) if groups is None else groups
        return cls(views, classes, groups, int(classes.max()) + 1, descriptor.parts, descriptor.metric)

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


def number_classes(labelled: Labelled) -> Array:
    numbers = {label: number for number, label in enumerate(labelled.classes)}
    return np.array([numbers[label] for label in labelled.labels])


def number_groups(labelled: Labelled, views: Sequence[Array] | None = None) -> Array:
    """Without a named group, regions of one image belong together, and so do exact copies."""
    numbers: dict[Hashable, int] = {}
    keys: list[Hashable] = []
    for number, (image, group, mask) in enumerate(zip(labelled.images, labelled.groups, labelled.masks, strict=True)):
        if group is not None and group == group:
            keys.append(("group", group))
        elif mask is not None or views is None:
            keys.append(("image", str(image) if is_path(image) else id(image)))
        else:
            keys.append(
                ("values", hashlib.sha1(np.ascontiguousarray(views[number]).data, usedforsecurity=False).digest())
            )
    return np.array([numbers.setdefault(key, len(numbers)) for key in keys])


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


def describe_labelled(
    labelled: Labelled, descriptor: Descriptor, skip_unreadable: bool, **running: Unpack[Running]
) -> tuple[Labelled, list[Array]]:
    """The images that could be described, and their views."""
    views: list[Array] = []
    kept, faults = [], []
    for number, outcome in enumerate(describe_each(labelled.images, descriptor, labelled.masks, **running)):
        if isinstance(outcome, SpirulaError):
            faults.append(str(outcome))
            continue
        if not views:
            require_memory(len(labelled) * len(outcome), outcome.shape[1])
        views.append(outcome)
        kept.append(number)
    if faults and not (skip_unreadable and kept):
        more = [f"… and {len(faults) - _NAMED_FAULTS} more"] * (len(faults) > _NAMED_FAULTS)
        hint = ", or pass --skip-unreadable (in Python, skip_unreadable=True)" if kept else ""
        raise ImageError("\n".join(faults[:_NAMED_FAULTS] + more) + hint)
    for fault in faults:
        log.warning("skipped %s", fault)
    usable = labelled.take(kept)
    lost: list[Label] = [label for label in labelled.classes if label not in set(usable.labels)] if faults else []
    if lost:
        log.warning("no usable image is left of %s", ", ".join(map(str, lost)))
    return usable, views


def readable(labelled: Labelled, skip_unreadable: bool, **running: Unpack[Running]) -> Labelled:
    """The images that can be read, for a descriptor that must learn before it can describe them."""
    return describe_labelled(labelled, Function(_any_image), skip_unreadable, jobs=running.get("jobs"))[0]


def _any_image(image: Array, mask: Array | None = None) -> int:
    return 0


def _rank_within(keys: Array) -> Array:
    """How many equal keys come before each."""
    ranks = np.empty(len(keys), np.int64)
    for places in members_of(keys):
        ranks[places] = np.arange(len(places))
    return ranks
