"""Training samples: the feature vectors of the user's images, and of the copies and crops that are made from them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from enum import IntEnum

import numpy as np

from spirula.aliases import Array
from spirula.classifiers.examples import Examples, Origin, rank_within
from spirula.descriptors.base import Descriptor

_HALVED = 4  # if an image has this many views, a copy of it keeps only half
_WHOLE_SHARE = 1 / 3  # of a large class's budget of views, which goes to images that keep all theirs
_FEWEST_VIEWS = 1.25  # that the other images keep, on average


class Kind(IntEnum):
    """What a sample is: an original image, or a kind of variant. A model's file stores these numbers."""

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


DEGRADED = (Kind.JPEG, Kind.BLUR, Kind.NOISE, Kind.BLUR_AND_NOISE, Kind.RESOLUTION)  # as from a worse camera
RESTAGED = (Kind.SLANT, Kind.LIGHT, Kind.TONE)  # as from another angle, or in another light
COPIES = DEGRADED + RESTAGED
_ORIGINS = {Kind.ORIGINAL: Origin.USER} | dict.fromkeys(RESTAGED, Origin.RESTAGED)


@dataclass(frozen=True)
class Sample:
    views: Array  # of shape (views, size)
    label: int  # the index of its class
    group: int
    source: int  # the index of the original image that it is, or was made from
    side: float  # of a square with as many pixels
    kind: Kind = Kind.ORIGINAL
    quarters: Array | None = None  # a vector for each quarter of the image, if they are kept
    is_whole: bool = True  # False if `thinned` has dropped some views, so that it scores unlike a new image


def as_examples(samples: Sequence[Sample], descriptor: Descriptor, class_count: int) -> Examples:
    return Examples(
        [each.views for each in samples],
        np.array([each.label for each in samples], np.int64),
        np.array([each.group for each in samples], np.int64),
        class_count,
        descriptor.parts,
        descriptor.metric,
        descriptor.optional_parts,
        np.array([_ORIGINS.get(each.kind, Origin.DEGRADED) for each in samples], np.int8),
        descriptor.fixed_weights,
    )


def shuffled_ranks(classes: Array, later: Array | None = None) -> Array:
    """Return each image's position in a seeded shuffle of its class. The images that `later` marks come last."""
    order = np.random.default_rng(0).permutation(len(classes))
    if later is not None:
        order = order[np.argsort(later[order], kind="stable")]
    ranks = np.empty(len(classes), np.int64)
    ranks[order] = rank_within(classes[order])
    return ranks


def views_to_keep(classes: Array, ranks: Array, views_per_image: float, views_per_class: float) -> Array:
    """Return how many views each image may keep, or infinity for all, so that a class has about `views_per_class`.

    No image is dropped, so a very large class may have more. Neighbouring views are much alike, so a class loses little
    by keeping only some of each image's. The images with the lowest `ranks` keep all theirs, because the thresholds are
    fitted to such images.
    """
    sizes = np.bincount(classes)[classes]
    whole_images = views_per_class / views_per_image * _WHOLE_SHARE
    views_each = views_per_class * (1 - _WHOLE_SHARE) / np.maximum(sizes - whole_images, 1)
    keeps_all = (ranks < whole_images) | (views_each >= views_per_image)
    return np.where(keeps_all, np.inf, np.maximum(views_each, _FEWEST_VIEWS))


def views_of_copy[View](source: int, kind: Kind, views: Iterable[View]) -> list[View]:
    """Return the views that a copy keeps: every other one, since neighbouring views are much alike.

    Whether those are the even or the odd ones depends on the source and the kind, so that the copies cover both.
    """
    views = list(views)
    return views[(source + kind) % 2 :: 2] if len(views) >= _HALVED else views


def thinned(sample: Sample, count: float) -> Sample:
    """Return the sample with about `count` evenly spaced views."""
    if count >= len(sample.views):
        return sample
    step = len(sample.views) / count
    # Multiples of the golden ratio give each image another start, so that together the images cover all the views.
    start = sample.source * 0.618034 % 1 * step
    views = sample.views[np.arange(start, len(sample.views), step).astype(int)]
    return replace(sample, views=views, quarters=None, is_whole=False)
