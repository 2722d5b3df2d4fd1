"""Window-sized crops of the training images, from which a model learns what to expect of a map's windows."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

import numpy as np

from spirula.aliases import Array
from spirula.classifiers.examples import Examples, members_of
from spirula.descriptors.base import Descriptor
from spirula.descriptors.preparation import prepare
from spirula.descriptors.windows import Windows
from spirula.errors import SpirulaError
from spirula.images.labels import Labelled
from spirula.images.regions import cut_out
from spirula.threads import in_order, thread_count

SIDES = (24, 48, 96, 192)
_CROPS = 100  # of each side
_CONTEXT = 16  # pixels round a crop: a window within an image has neighbours, and no uncoded border
_ATTEMPTS = 10


def crop_examples(
    labelled: Labelled, examples: Examples, descriptor: Descriptor, jobs: int | None
) -> tuple[Examples, Array]:
    """The crops, each with its image's class and group, and their sides."""
    random = np.random.default_rng(0)
    share = max(_CROPS // examples.class_count, 2)
    numbers = np.concatenate([random.permutation(images)[:share] for images in members_of(examples.classes)])

    def describe(number: int) -> list[tuple[int, int, Array]]:
        found = []
        with suppress(SpirulaError):  # a window too small for the descriptor, or a file that has just gone
            region = cut_out(*prepare(descriptor, labelled.images[number], labelled.masks[number])[:2])
            for side, crop, window in _crops(*region, -(-_CROPS // len(numbers)), np.random.default_rng(number)):
                found.append((number, side, descriptor.window_views(crop, window)[0, 0].copy()))
        return found

    found = [each for crops in in_order(describe, numbers.tolist(), thread_count(jobs)) for each in crops]
    owners = examples.take(np.array([number for number, _, _ in found], np.int64))
    return replace(owners, views=[views for _, _, views in found]), np.array([side for _, side, _ in found])


def _crops(
    image: Array, mask: Array | None, count: int, random: np.random.Generator
) -> Iterator[tuple[int, Array, Windows]]:
    for side in reversed(SIDES):
        room = np.array(image.shape[:2]) - side
        if room.min() < 0:
            continue
        corners = random.integers(room + 1, size=(count * _ATTEMPTS, 2))
        inside = (at for at in corners if mask is None or mask[at[0] :, at[1] :][:side, :side].mean() > 0.95)
        for _, corner in zip(range(count), inside, strict=False):
            (top, left), (bottom, right) = np.maximum(corner - _CONTEXT, 0), corner + side + _CONTEXT
            window = Windows(corner[0] - top + np.array([0, side]), corner[1] - left + np.array([0, side]), (1, 1))
            yield side, np.ascontiguousarray(image[top:bottom, left:right]), window
