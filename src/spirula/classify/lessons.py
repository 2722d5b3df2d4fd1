"""All that a model learns from: the vectors of the user's images, and of the copies and crops made of them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from enum import IntEnum

import numpy as np

from spirula.aliases import Array
from spirula.classifiers.examples import Examples, Origin, rank_within
from spirula.descriptors.base import Descriptor

_HALVED = 4  # views, from which a copy has only half of them
_WHOLE_SHARE = 1 / 3  # of a thinned class's rows
_FEWEST_VIEWS = 1.25  # of a thinned image, on average


class Kind(IntEnum):
    """A model's file stores these numbers."""

    ORIGINAL = 0
    JPEG = 1
    BLUR = 2
    NOISE = 3
    RESOLUTION = 4
    SLANT = 5
    LIGHT = 6
    TONE = 7
    CROP = 8
    WINDOW = 9
    BLUR_AND_NOISE = 10


DEGRADED = (Kind.JPEG, Kind.BLUR, Kind.NOISE, Kind.BLUR_AND_NOISE, Kind.RESOLUTION)
RESTAGED = (Kind.SLANT, Kind.LIGHT, Kind.TONE)
COPIES = DEGRADED + RESTAGED
_ORIGINS = {Kind.ORIGINAL: Origin.USER} | dict.fromkeys(RESTAGED, Origin.RESTAGED)


@dataclass(frozen=True)
class Lesson:
    views: Array
    label: int  # the class's number
    group: int
    source: int  # the number of the original that it is, or was made from
    side: float
    kind: Kind = Kind.ORIGINAL
    quarters: Array | None = None
    is_whole: bool = True  # if not, it has lost views to thinning, and cannot stand for a new image


def as_examples(lessons: Sequence[Lesson], descriptor: Descriptor, class_count: int) -> Examples:
    return Examples(
        [each.views for each in lessons],
        np.array([each.label for each in lessons], np.int64),
        np.array([each.group for each in lessons], np.int64),
        class_count,
        descriptor.parts,
        descriptor.metric,
        descriptor.optional_parts,
        np.array([_ORIGINS.get(each.kind, Origin.DEGRADED) for each in lessons], np.int8),
        descriptor.fixed_weights,
    )


def shuffled_ranks(classes: Array, later: Array | None = None) -> Array:
    """Each image's place in a seeded shuffle of its class, in which those marked `later` come last."""
    order, ranks = np.random.default_rng(0).permutation(len(classes)), np.empty(len(classes), np.int64)
    order = order if later is None else order[np.argsort(later[order], kind="stable")]
    ranks[order] = rank_within(classes[order])
    return ranks


def views_to_keep(classes: Array, ranks: Array, views_an_image: float, rows_a_class: float) -> Array:
    """For each image, so that no class passes `rows_a_class` if that can be helped. No image is left out.

    Neighbouring views are much alike, so a large class loses little by having only some of each image's. The images
    of the lowest `ranks` keep all theirs, to set the thresholds.
    """
    sizes, whole = np.bincount(classes)[classes], rows_a_class / views_an_image * _WHOLE_SHARE
    spare = rows_a_class * (1 - _WHOLE_SHARE) / np.maximum(sizes - whole, 1)
    return np.where((ranks < whole) | (spare >= views_an_image), np.inf, np.maximum(spare, _FEWEST_VIEWS))


def views_of_copy[View](source: int, kind: Kind, views: Iterable[View]) -> list[View]:
    """Neighbouring views are much alike, so a copy has every other one, and other copies have the rest."""
    views = list(views)
    return views[(source + kind) % 2 :: 2] if len(views) >= _HALVED else views


def thinned(lesson: Lesson, count: float) -> Lesson:
    """With about `count` evenly spread views, which start at a place that differs from image to image."""
    if count >= len(lesson.views):
        return lesson
    step = len(lesson.views) / count
    views = lesson.views[np.arange(lesson.source * 0.618034 % 1 * step, len(lesson.views), step).astype(int)]
    return replace(lesson, views=views, quarters=None, is_whole=False)
