"""Seeded splits into training and test images. A group never has images on both sides."""

from typing import NamedTuple

import numpy as np

from spirula.aliases import Array
from spirula.classifiers.examples import assign_folds, groups_per_class, members_of
from spirula.classify.describing import number_classes
from spirula.errors import OptionError, SpirulaError
from spirula.images.labels import Labelled

_USUAL_TRAIN = 20


class Split(NamedTuple):
    train: Array  # indices of images
    test: Array


def make_splits(labelled: Labelled, groups: Array, train: int | None, count: int, seed: int) -> list[Split]:
    """Return `count` random splits with `train` training images in each class.

    If groups are named and `train` is None, return instead the folds of a cross-validation over the groups, at most
    `count`.
    """
    classes, names = number_classes(labelled), labelled.classes
    group_counts = groups_per_class(classes, groups)
    if group_counts.min() < 2:
        name = names[group_counts.argmin()]
        raise SpirulaError(
            f"class {name} has only one image or group, which cannot be both learnt and tested: "
            "add another, or give a separate test folder"
        )
    if train is None and any(group is not None for group in labelled.groups):
        folds = assign_folds(classes, groups, max(min(count, group_counts.min()), 2), seed)
        tested = np.unique(folds)[:count]
        return [Split(np.flatnonzero(folds != fold), np.flatnonzero(folds == fold)) for fold in tested]
    sizes = np.bincount(classes)
    train = min(_USUAL_TRAIN, int(sizes.min()) // 2) if train is None else train
    if train >= sizes.min():
        raise OptionError(
            f"class {names[sizes.argmin()]} has {sizes.min()} images, so {train} for training leave none to test: "
            f"train on at most {sizes.min() - 1}"
        )
    return [
        _draw_split(classes, groups, group_counts, train, np.random.default_rng([seed, turn])) for turn in range(count)
    ]


def _draw_split(classes: Array, groups: Array, group_counts: Array, train: int, random: np.random.Generator) -> Split:
    """Take whole groups for training until each class has enough. A taken group's surplus images are not used."""
    members = members_of(groups)
    wanted = np.full(len(group_counts), train)  # the training images that each class still needs
    left = group_counts.copy()  # the groups that each class still has for testing
    training, testing = np.zeros(len(classes), bool), np.ones(len(classes), bool)
    for number in random.permutation(len(members)):
        images = members[number]
        present = np.unique(classes[images])
        # A class's last group is kept for testing, unless one of the group's classes has nothing to train on yet.
        is_kept_for_testing = (left[present] == 1).any() and (wanted[present] < train).all()
        if is_kept_for_testing or not wanted[present].any():
            continue
        left[present] -= 1
        testing[images] = False
        for image in random.permutation(images):
            if wanted[classes[image]]:
                wanted[classes[image]] -= 1
                training[image] = True
    if not testing.any():
        raise SpirulaError("the groups overlap the classes so that none is left to test: give a separate test folder")
    return Split(np.flatnonzero(training), np.flatnonzero(testing))
