"""Describe labelled images and their variants, and merge them with the samples that a model already has."""

import itertools
import logging
from dataclasses import replace
from typing import NamedTuple, Unpack

import numpy as np

from spirula.aliases import Array, Label
from spirula.batch import RunOptions
from spirula.classifiers.base import Classifier
from spirula.classify.describing import describe_usable, number_classes, number_groups
from spirula.classify.samples import Kind, Sample, shuffled_ranks, thinned, views_to_keep
from spirula.classify.training_set import TrainingSet, digest, fingerprint
from spirula.classify.variants import make_variants, plan_copies, plan_crops
from spirula.descriptors.base import Description, Descriptor
from spirula.images.labels import Labelled, sorted_classes
from spirula.images.sources import image_name

log = logging.getLogger(__name__)

_MAX_VALUES = 90_000_000  # in the views of all the new images; past this, large classes keep only some views of each
_QUARTERED = 1000  # images that keep the vectors of their quarters, which show how uneven each class usually is


class Collected(NamedTuple):
    training_set: TrainingSet
    classes: list[Label]
    names: dict[int, str]  # the name of each new image, by its `Sample.source`


def collect(
    labelled: Labelled,
    descriptor: Descriptor,
    classifier: Classifier,
    skip_unreadable: bool,
    known: Collected,
    **run_options: Unpack[RunOptions],
) -> Collected:
    """Return the `known` samples together with those of the `labelled` images and of their variants.

    An image that is known already loses its old samples, so a new label for it is a correction.
    """
    labelled, samples, fingerprints = _describe(labelled, descriptor, skip_unreadable, known.training_set, run_options)
    old = known.training_set.without(fingerprints).samples
    classes = sorted_classes([*labelled.labels, *(known.classes[each.label] for each in old)])
    numbers = {label: number for number, label in enumerate(classes)}
    first = len(known.training_set.fingerprints)
    old = [replace(each, label=numbers[known.classes[each.label]]) for each in old]
    groups, named = _assign_groups(labelled, fingerprints, known.training_set)
    new = [
        replace(sample, label=numbers[label], group=group, source=source)
        for source, (sample, label, group) in enumerate(zip(samples, labelled.labels, groups, strict=True), first)
    ]
    _warn_of_conflicts(labelled, fingerprints)
    total = len(new) + sum(each.kind == Kind.ORIGINAL for each in old)
    requests = plan_crops(new, total, descriptor)
    if classifier.is_adaptive:
        requests += plan_copies(new, old, descriptor)
    sources = dict(enumerate(zip(new, labelled.images, labelled.masks, strict=True), first))
    variants = make_variants(requests, sources, descriptor, run_options.get("jobs"), run_options.get("progress"))
    training_set = TrainingSet(
        [*old, *new, *itertools.chain(*variants.values())],
        np.vstack([known.training_set.fingerprints, fingerprints]),
        named,
    )
    names = {first + number: image_name(image, number) for number, image in enumerate(labelled.images)}
    return Collected(training_set, classes, names)


def _describe(
    labelled: Labelled, descriptor: Descriptor, skip_unreadable: bool, known: TrainingSet, run_options: RunOptions
) -> tuple[Labelled, list[Sample], Array]:
    """Return the usable images, a sample of each, and their fingerprints.

    The samples' labels, groups and sources are placeholders, which the caller sets.
    """
    classes = number_classes(labelled)
    ranks = shuffled_ranks(classes)
    count = classes.max() + 1
    plans: dict[tuple[int, ...], Array] = {}  # how many views each image may keep, by the shape of its views

    def keep(number: int, found: Description) -> tuple[Sample, Array]:
        shape = found.views.shape
        if shape not in plans:
            plans[shape] = views_to_keep(classes, ranks, shape[0], _max_views_per_class(classes, shape))
        quarters = found.quarters if ranks[number] < _QUARTERED / count else None
        sample = Sample(found.views, 0, 0, number, found.side, quarters=quarters)
        return thinned(sample, plans[shape][number]), fingerprint(found.views)

    size = known.samples[0].views.shape[1] if known.samples else None
    labelled, kept = describe_usable(
        labelled, descriptor, skip_unreadable, keep, size=size, quartered=True, **run_options
    )
    return labelled, [sample for sample, _ in kept], np.array([found for _, found in kept])


def _warn_of_conflicts(labelled: Labelled, fingerprints: Array) -> None:
    """Log a warning if one picture is given under two labels."""
    firsts: dict[bytes, int] = {}
    pairs = [(firsts.setdefault(each.tobytes(), number), number) for number, each in enumerate(fingerprints)]
    if twins := [pair for pair in pairs if labelled.labels[pair[0]] != labelled.labels[pair[1]]]:
        one, other = (f"{image_name(labelled.images[n], n)} as {labelled.labels[n]}" for n in twins[0])
        log.warning(
            "%d image(s) look the same as one of another class, such as %s and %s; keep one", len(twins), one, other
        )


def _max_views_per_class(classes: Array, shape: tuple[int, ...]) -> float:
    """Return the limit on a class's views at which the total fits `_MAX_VALUES`. Smaller classes keep all theirs.

    `shape` is that of one image's views.
    """
    rows = np.sort(np.bincount(classes)) * shape[0]
    shares = (_MAX_VALUES / shape[1] - (rows.cumsum() - rows)) / np.arange(len(rows), 0, -1)
    return float(max(shares.max(), 1))


def _assign_groups(labelled: Labelled, fingerprints: Array, known: TrainingSet) -> tuple[list[int], dict[int, int]]:
    """Return each new image's group number, and the numbers of all the named groups by the digests of their names.

    A name that the `known` samples have keeps its number.
    """
    named = dict(known.named_groups)
    first_free = max([-1, *named.values(), *(each.group for each in known.samples)]) + 1
    numbers = (first_free + number_groups(labelled, list(fingerprints))).tolist()
    groups = [
        number if name is None else named.setdefault(digest(name), number)
        for number, name in zip(numbers, labelled.groups, strict=True)
    ]
    return groups, named
