"""Describe labelled images and their variants, and put them with the lessons that a model already has."""

import itertools
import logging
from dataclasses import replace
from typing import NamedTuple, Unpack

import numpy as np

from spirula.aliases import Array, Label
from spirula.batch import RunOptions
from spirula.classifiers.base import Classifier
from spirula.classify.describing import describe_usable, number_classes, number_groups
from spirula.classify.lessons import Kind, Lesson, shuffled_ranks, thinned, views_to_keep
from spirula.classify.memory import Memory, digest, fingerprint
from spirula.classify.variants import make_variants, plan_copies, plan_crops
from spirula.descriptors.base import Description, Descriptor
from spirula.images.labels import Labelled, sorted_classes
from spirula.images.sources import image_name

log = logging.getLogger(__name__)

_VALUES = 90_000_000  # of the originals' views in memory; past this, large classes are thinned
_QUARTERED = 1000  # originals that keep their quarters, to show how even the classes are


class Collection(NamedTuple):
    memory: Memory
    classes: list[Label]
    names: dict[int, str]  # of the new images, by their sources


def collect(
    labelled: Labelled,
    descriptor: Descriptor,
    rule: Classifier,
    skip_unreadable: bool,
    known: Collection,
    **run_options: Unpack[RunOptions],
) -> Collection:
    """An image that is `known` already is replaced, so its new label is a correction."""
    labelled, lessons, fingerprints = _describe(labelled, descriptor, skip_unreadable, known.memory, run_options)
    old = known.memory.without(fingerprints).lessons
    classes = sorted_classes([*labelled.labels, *(known.classes[each.label] for each in old)])
    numbers, first = {label: number for number, label in enumerate(classes)}, len(known.memory.fingerprints)
    old = [replace(each, label=numbers[known.classes[each.label]]) for each in old]
    groups, named = _groups(labelled, fingerprints, known.memory)
    new = [
        replace(lesson, label=numbers[label], group=group, source=source)
        for source, (lesson, label, group) in enumerate(zip(lessons, labelled.labels, groups, strict=True), first)
    ]
    _warn_of_conflicts(labelled, fingerprints)
    total = len(new) + sum(each.kind == Kind.ORIGINAL for each in old)
    wishes = plan_crops(new, total, descriptor) + (plan_copies(new, old, descriptor) if rule.is_adaptive else [])
    sources = dict(enumerate(zip(new, labelled.images, labelled.masks, strict=True), first))
    variants = make_variants(wishes, sources, descriptor, run_options.get("jobs"), run_options.get("progress"))
    memory = Memory(
        [*old, *new, *itertools.chain(*variants.values())], np.vstack([known.memory.fingerprints, fingerprints]), named
    )
    return Collection(memory, classes, {first + n: image_name(image, n) for n, image in enumerate(labelled.images)})


def _describe(
    labelled: Labelled, descriptor: Descriptor, skip_unreadable: bool, known: Memory, run_options: RunOptions
) -> tuple[Labelled, list[Lesson], Array]:
    """The usable images, with lessons whose numbers are yet to be set, and their fingerprints."""
    classes = number_classes(labelled)
    ranks, count = shuffled_ranks(classes), classes.max() + 1
    plans: dict[tuple[int, ...], Array] = {}

    def keep(number: int, found: Description) -> tuple[Lesson, Array]:
        if (shape := found.views.shape) not in plans:
            plans[shape] = views_to_keep(classes, ranks, shape[0], _rows_a_class(classes, shape))
        quarters = found.quarters if ranks[number] < _QUARTERED / count else None
        lesson = Lesson(found.views, 0, 0, number, found.side, quarters=quarters)
        return thinned(lesson, plans[shape][number]), fingerprint(found.views)

    size = known.lessons[0].views.shape[1] if known.lessons else None
    labelled, kept = describe_usable(
        labelled, descriptor, skip_unreadable, keep, size=size, quartered=True, **run_options
    )
    return labelled, [lesson for lesson, _ in kept], np.array([found for _, found in kept])


def _warn_of_conflicts(labelled: Labelled, fingerprints: Array) -> None:
    firsts: dict[bytes, int] = {}
    pairs = [(firsts.setdefault(each.tobytes(), number), number) for number, each in enumerate(fingerprints)]
    if twins := [pair for pair in pairs if labelled.labels[pair[0]] != labelled.labels[pair[1]]]:
        one, other = (f"{image_name(labelled.images[n], n)} as {labelled.labels[n]}" for n in twins[0])
        log.warning(
            "%d image(s) look the same as one of another class, such as %s and %s; keep one", len(twins), one, other
        )


def _rows_a_class(classes: Array, shape: tuple[int, ...]) -> float:
    """The most that the largest classes may have, when the small ones keep all theirs."""
    rows = np.sort(np.bincount(classes)) * shape[0]
    shares = (_VALUES / shape[1] - (rows.cumsum() - rows)) / np.arange(len(rows), 0, -1)
    return float(max(shares.max(), 1))


def _groups(labelled: Labelled, fingerprints: Array, known: Memory) -> tuple[list[int], dict[int, int]]:
    """Each new image's group, which is an old one if it has that one's name; and all the named groups."""
    named, first = (
        dict(known.named_groups),
        max([-1, *known.named_groups.values(), *(each.group for each in known.lessons)]) + 1,
    )
    own = (first + number_groups(labelled, list(fingerprints))).tolist()
    groups = [
        n if name is None else named.setdefault(digest(name), n) for n, name in zip(own, labelled.groups, strict=True)
    ]
    return groups, named
