"""Seeded splits into training and test images. A group never lies on both sides."""

from typing import NamedTuple

import numpy as np

from spirula.aliases import Array
from spirula.classifiers.examples import assign_folds, groups_per_class, members_of
from spirula.classify.describing import number_classes
from spirula.errors import OptionError, SpirulaError
from spirula.images.labels import Labelled

_USUAL_TRAIN = 20


class Split(NamedTuple):
    train: Array  # the images' numbers
    test: Array


def make_splits(labelled: Labelled, groups: Array, train: int | None, count: int, seed: int) -> list[Split]:
    """`count` draws of `train` images a class; or, for named groups and no `train`, each group tested in its turn."""
    classes, names = number_classes(labelled), labelled.classes
    spread = groups_per_class(classes, groups)
    if spread.min() < 2:
        raise SpirulaError(
            f"class {names[spread.argmin()]} has only one image or group, which cannot be both learnt and tested: "
            "add another, or give a separate test folder"
        )
    if train is None and any(group is not None for group in labelled.groups):
        folds = assign_folds(classes, groups, max(min(count, spread.min()), 2), seed)
        return [Split(np.flatnonzero(folds != fold), np.flatnonzero(folds == fold)) for fold in np.unique(folds)][
            :count
        ]
    sizes = np.bincount(classes)
    train = min(_USUAL_TRAIN, int(sizes.min()) // 2) if train is None else train
    if train >= sizes.min():
        raise OptionError(
            f"class {names[sizes.argmin()]} has {sizes.min()} images, so {train} for training leave none to test: "
            f"train on at most {sizes.min() - 1}"
        )
    return [_draw(classes, groups, spread, train, np.random.default_rng([seed, turn])) for turn in range(count)]


def _draw(classes: Array, groups: Array, spread: Array, train: int, random: np.random.Generator) -> Split:
    """Take whole groups until each class has enough. What a group has in excess is used on neither side."""
    members = members_of(groups)
    wanted, left = np.full(len(spread), train), spread.copy()
    training, testing = np.zeros(len(classes), bool), np.ones(len(classes), bool)
    for number in random.permutation(len(members)):
        images = members[number]
        present = np.unique(classes[images])
        if not wanted[present].any() or ((left[present] == 1).any() and (wanted[present] < train).all()):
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
