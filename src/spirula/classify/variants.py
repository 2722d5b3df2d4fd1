"""Lessons that training makes from the user's images.

*Copies* are learnt: degraded ones show a worse camera, and restaged ones another angle or light.
*Crops* and *windows* show how much stranger a small image, or a window of a map, looks than a whole one.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from spirula.aliases import Array, ImageSource, Progress
from spirula.classify.camera import reshoot
from spirula.classify.lessons import Kind, Lesson, shuffled_ranks, views_of_copy
from spirula.classify.mosaics import mosaic_views
from spirula.descriptors.base import Descriptor, side_of, split_quarters
from spirula.descriptors.catalogue import NAMES
from spirula.descriptors.preparation import prepare
from spirula.descriptors.windows import Window
from spirula.errors import SpirulaError
from spirula.images.regions import cut_out, middle_of
from spirula.threads import in_order, thread_count

_DEGRADED = 50  # copies of a class
_RESTAGED = (5, 25), (40, 0)  # a class of up to 5 images gets 40 copies, and one of 25 or more gets none
# The changes that hide the finest detail do the most harm, and so come most often.
_DEGRADINGS = (
    *(Kind.BLUR, Kind.NOISE, Kind.BLUR_AND_NOISE, Kind.BLUR, Kind.RESOLUTION),
    *(Kind.JPEG, Kind.BLUR, Kind.BLUR_AND_NOISE, Kind.RESOLUTION, Kind.BLUR),
)
_RESTAGINGS = (Kind.SLANT, Kind.LIGHT, Kind.TONE, Kind.SLANT, Kind.LIGHT, Kind.SLANT)
_LEAST_COPIES = 600  # that a set of any size may have; a large set has one for every three images
_LARGEST_COPY = 1024  # pixels a side; of a larger image, the middle is degraded
_SIDES = (24, 48, 96, 192, 384, 768)
_WIDEST_WINDOW = 192
_CROPS = 30, 60  # of each side, for a small set and for a large one
_ATTEMPTS = 10


class Wish(NamedTuple):
    """A variant to make of an original."""

    source: int
    kind: Kind
    turn: int = 0  # seeds it, where an image has several of one kind


def plan_copies(new: Sequence[Lesson], old: Sequence[Lesson], descriptor: Descriptor) -> list[Wish]:
    """For the `new` originals. Each class gets every kind, on as many of its images as may be."""
    classes = np.array([each.label for each in new])
    totals = np.bincount([*classes, *(each.label for each in old if each.kind == Kind.ORIGINAL)])
    sizes, most = np.bincount(classes, minlength=len(totals)), max(_LEAST_COPIES, int(totals.sum()) // 3) // len(totals)

    def plan(kinds: Sequence[Kind], counts: Array | int) -> list[Wish]:
        shares = counts * sizes / totals.clip(1)  # new images of an old class get their part of its copies
        return [
            Wish(each.source, kinds[place := (each.label + rank + turn) % len(kinds)], place)
            for each, rank in zip(new, shuffled_ranks(classes).tolist(), strict=True)
            for turn in range(len(kinds))
            if rank + turn * sizes[each.label] < shares[each.label]
        ]

    kinds = [kind for kind in _DEGRADINGS if not (kind == Kind.RESOLUTION and descriptor.keeps_scale)]
    # A descriptor with one view has one scale, and would learn from a nearer shot what it is not meant to allow.
    is_tolerant = len(new[0].views) > 1
    restaged = plan(_RESTAGINGS, np.interp(totals, *_RESTAGED).clip(0, most)) if is_tolerant else []
    degraded = np.clip(totals // 2, len(kinds), None) if descriptor.is_slow else _DEGRADED
    return plan(kinds, np.minimum(degraded, np.clip(most, 1, _DEGRADED))) + restaged


def plan_crops(originals: Sequence[Lesson], total: int, descriptor: Descriptor) -> list[Wish]:
    count = round((_CROPS[0] if descriptor.is_slow else np.clip(total // 2, *_CROPS)) * len(originals) / total)
    order = np.argsort(shuffled_ranks(np.array([each.label for each in originals])), kind="stable")
    return [Wish(originals[order[turn % len(order)]].source, Kind.CROP, turn) for turn in range(count)]


def make_variants(
    wishes: Sequence[Wish],
    originals: Mapping[int, tuple[Lesson, ImageSource, Any]],
    descriptor: Descriptor,
    jobs: int | None = None,
    progress: Progress | None = None,
) -> dict[Wish, list[Lesson]]:
    """`originals` holds each source's lesson, image and mask. Each image is read once."""
    by_source = defaultdict(list)
    for wish in wishes:
        by_source[wish.source].append(wish)

    def make(source: int) -> dict[Wish, list[Lesson]]:
        (original, image, mask), found = originals[source], {}
        with suppress(SpirulaError):  # the file may have just gone
            region = cut_out(*prepare(descriptor, image, mask)[:2])
            for wish in by_source[source]:
                maker = _crops if wish.kind == Kind.CROP else _copy
                found[wish] = list(maker(original, wish.kind, *region, descriptor, np.random.default_rng(wish)))
        return found

    made: dict[Wish, list[Lesson]] = {wish: [] for wish in wishes}
    for done, lessons in enumerate(in_order(make, list(by_source), thread_count(jobs)), 1):
        made |= lessons
        if progress:
            progress("Varying", done, len(by_source))
    if descriptor.window_pixels:
        views = iter(
            mosaic_views([each.views for row in made.values() for each in row if each.kind == Kind.WINDOW], descriptor)
        )
        for row in made.values():
            row[:] = [replace(each, views=next(views)) if each.kind == Kind.WINDOW else each for each in row]
    # A user's function may give another length for another size.
    sizes = {source: lesson.views.shape[1] for source, (lesson, _, _) in originals.items()}
    return {wish: [each for each in row if each.views.shape[1] == sizes[wish.source]] for wish, row in made.items()}


def _copy(
    original: Lesson, kind: Kind, image: Array, mask: Array | None, descriptor: Descriptor, random: np.random.Generator
) -> Iterator[Lesson]:
    if mask is None and not descriptor.sees_layout:
        image = middle_of(image, _LARGEST_COPY)
    if (shot := reshoot(image, mask, kind, random)) is not None:
        copy, covered = shot
        with suppress(_refusal(descriptor)):  # it may now be too small for the descriptor
            views = descriptor.some_views(copy, covered, partial(views_of_copy, original.source, kind))
            yield replace(original, views=views, side=side_of(copy.shape, covered), kind=kind, quarters=None)


def _crops(
    original: Lesson, kind: Kind, image: Array, mask: Array | None, descriptor: Descriptor, random: np.random.Generator
) -> Iterator[Lesson]:
    for side in (side for side in _SIDES if side <= min(image.shape[:2])):
        corners = random.integers(np.array(image.shape[:2]) - side + 1, size=(_ATTEMPTS, 2))
        corner = next(
            (at for at in corners if mask is None or mask[at[0] :, at[1] :][:side, :side].mean() > 0.95), None
        )
        if corner is None:
            return
        lesson = replace(original, side=side, quarters=None, is_whole=True)
        crop = image[corner[0] :, corner[1] :][:side, :side].copy()
        with suppress(_refusal(descriptor)):  # the side may be too small for the descriptor
            if side < 0.8 * original.side:
                yield _describe_crop(replace(lesson, kind=kind), crop, descriptor)
            if side <= _WIDEST_WINDOW and descriptor.window_pixels:
                yield replace(lesson, views=crop, kind=Kind.WINDOW)  # its pixels, until it has a place in a mosaic
            elif side <= _WIDEST_WINDOW and descriptor.has_own_windows:
                [views] = descriptor.window_views(crop, [Window.square(0, 0, side)], side, np.eye(1))
                yield replace(lesson, views=views, kind=Kind.WINDOW)


def _refusal(descriptor: Descriptor) -> type[Exception]:
    """A user's own code may reject a size that it was never meant for in any way."""
    return SpirulaError if descriptor.name in NAMES else Exception


def _describe_crop(lesson: Lesson, crop: Array, descriptor: Descriptor) -> Lesson:
    if not descriptor.has_quarters:
        return replace(lesson, views=descriptor.finish([descriptor.compute(crop, None)])[0])
    views, quarters = split_quarters(descriptor.finish([descriptor.compute_quartered(crop, None)])[0])
    return replace(lesson, views=views, quarters=quarters)
