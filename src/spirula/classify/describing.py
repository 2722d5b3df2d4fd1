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
from spirula.descriptors.intake import Intake
from spirula.errors import SpirulaError, UnmarkedPageError
from spirula.images.arrays import is_path
from spirula.images.labels import Labelled
from spirula.memory import require_memory

log = logging.getLogger(__name__)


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


def describe_labelled(
    labelled: Labelled, descriptor: Descriptor, skip_unreadable: bool, **run_options: Unpack[RunOptions]
) -> tuple[Labelled, list[Array]]:
    """The images that could be described, and their views."""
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
    """The images that could be described, and what `keep` makes of each one's number and description."""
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
    settle_faults(faults or ([] if kept else unmarked), skip_unreadable, bool(kept))
    usable = labelled.take(kept)
    left = set(usable.labels)
    lost: list[Label] = [label for label in labelled.classes if label not in left]
    if lost:
        log.warning("no usable image is left of %s", ", ".join(map(str, lost)))
    return usable, found


def readable(
    labelled: Labelled, skip_unreadable: bool, intake: Intake | None = None, **run_options: Unpack[RunOptions]
) -> Labelled:
    """The images that can be read, for a descriptor that must learn before it can describe them."""
    reader = Function(_any_image, intake=intake or Intake())
    return describe_labelled(labelled, reader, skip_unreadable, jobs=run_options.get("jobs"))[0]


def _any_image(image: Array, mask: Array | None = None) -> int:
    return 0
