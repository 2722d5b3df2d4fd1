"""Describe labelled images, and number their classes and groups."""

import hashlib
import logging
from collections.abc import Callable, Hashable, Sequence
from typing import Unpack

import numpy as np

from spirula.aliases import Array, Label
from spirula.batch import RunOptions, describe_each, settle_faults
from spirula.descriptors.base import Description, Descriptor
from spirula.descriptors.function import Function
from spirula.descriptors.intake import InputSpec
from spirula.errors import SpirulaError, UnmarkedPageError
from spirula.images.arrays import is_path
from spirula.images.labels import Labelled
from spirula.memory import require_memory

log = logging.getLogger(__name__)


def number_classes(labelled: Labelled) -> Array:
    """Return each image's class, as an index into `labelled.classes`."""
    numbers = {label: number for number, label in enumerate(labelled.classes)}
    return np.array([numbers[label] for label in labelled.labels])


def number_groups(labelled: Labelled, views: Sequence[Array] | None = None) -> Array:
    """Return each image's group, numbered from 0.

    Where no group is named, the masked regions of one image form a group. So do exact copies, if `views` are given.
    """
    keys: list[Hashable] = []
    for number, (image, group, mask) in enumerate(zip(labelled.images, labelled.groups, labelled.masks, strict=True)):
        if not _is_missing(group):
            keys.append(("group", group))
        elif mask is not None or views is None:
            keys.append(("image", str(image) if is_path(image) else id(image)))
        else:
            values = np.ascontiguousarray(views[number]).data
            keys.append(("values", hashlib.sha1(values, usedforsecurity=False).digest()))
    numbers: dict[Hashable, int] = {}
    return np.array([numbers.setdefault(key, len(numbers)) for key in keys])


def _is_missing(group: Hashable) -> bool:
    """Whether a group is None, or the NaN or NaT that pandas puts in an empty cell. Those differ from themselves."""
    return group is None or group != group


def describe_labelled(
    labelled: Labelled, descriptor: Descriptor, skip_unreadable: bool, **run_options: Unpack[RunOptions]
) -> tuple[Labelled, list[Array]]:
    """Return the images that could be described, and the views of each."""
    return describe_usable(labelled, descriptor, skip_unreadable, lambda number, found: found.views, **run_options)


def describe_usable[Kept](
    labelled: Labelled,
    descriptor: Descriptor,
    skip_unreadable: bool,
    keep: Callable[[int, Description], Kept],
    *,
    size: int | None = None,
    quartered: bool = False,
    **run_options: Unpack[RunOptions],
) -> tuple[Labelled, list[Kept]]:
    """Return the images that could be described, and ``keep(index, description)`` for each.

    `keep` is called as each description arrives, so it can save memory by dropping what is not needed.
    """
    found: list[Kept] = []
    kept, faults, unmarked = [], [], []
    outcomes = describe_each(labelled.images, descriptor, labelled.masks, size=size, quartered=quartered, **run_options)
    for number, outcome in enumerate(outcomes):
        if isinstance(outcome, UnmarkedPageError):  # it is usual to mark only some pages of a stack
            unmarked.append(str(outcome))
            continue
        if isinstance(outcome, SpirulaError):
            faults.append(str(outcome))
            continue
        if not found:
            require_memory(len(labelled) * len(outcome.views), outcome.views.shape[1])
        found.append(keep(number, outcome))
        kept.append(number)
    if not kept and not faults:  # unmarked pages are an error only if there is nothing else
        faults = unmarked
    settle_faults(faults, skip_unreadable, bool(kept))
    usable = labelled.take(kept)
    left = set(usable.labels)
    lost: list[Label] = [label for label in labelled.classes if label not in left]
    if lost:
        log.warning("no usable image is left of %s", ", ".join(map(str, lost)))
    return usable, found


def readable(
    labelled: Labelled, skip_unreadable: bool, intake: InputSpec | None = None, **run_options: Unpack[RunOptions]
) -> Labelled:
    """Return the images that can be read, for a descriptor that must be fitted before it can describe any."""
    reader = Function(_any_image, intake=intake or InputSpec())
    return describe_labelled(labelled, reader, skip_unreadable, jobs=run_options.get("jobs"))[0]


def _any_image(image: Array, mask: Array | None = None) -> int:
    """A descriptor's function that accepts every image, so that only reading can fail."""
    return 0
