"""Make further samples from the user's images.

*Copies* are data augmentation, and the classifier is fitted to them. Degraded ones simulate a worse camera, and
restaged ones another angle or light. *Crops* and *windows* are for calibration: they show how much more novel a small
image, or a window of a map, looks than a whole image does. A model of a network's features is fitted to windows too.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from spirula.aliases import Array, ImageSource, Mask, Progress
from spirula.classify.camera import reshoot
from spirula.classify.mosaics import mosaic_views
from spirula.classify.samples import Kind, Sample, shuffled_ranks, views_of_copy
from spirula.descriptors.base import Descriptor, side_of, split_quarters
from spirula.descriptors.catalogue import NAMES
from spirula.descriptors.preparation import prepare
from spirula.descriptors.windows import Window
from spirula.errors import SpirulaError
from spirula.images.regions import cut_out, middle_of
from spirula.threads import in_order, thread_count

_DEGRADED = 50  # the most degraded copies of one class
_RESTAGED = (5, 25), (40, 0)  # a class of up to 5 images gets 40 copies, and one of 25 or more gets none
# The changes that hide the finest detail do the most harm, and so come most often.
_DEGRADINGS = (
    *(Kind.BLUR, Kind.NOISE, Kind.BLUR_AND_NOISE, Kind.BLUR, Kind.RESOLUTION),
    *(Kind.JPEG, Kind.BLUR, Kind.BLUR_AND_NOISE, Kind.RESOLUTION, Kind.BLUR),
)
_RESTAGINGS = (Kind.SLANT, Kind.LIGHT, Kind.TONE, Kind.SLANT, Kind.LIGHT, Kind.SLANT)
_LEAST_COPIES = 600  # the budget of copies for all the classes is this, or a third of the images if that is more
_LARGEST_COPY = 1024  # pixels a side; only the middle of a larger image is copied
_SIDES = (24, 48, 96, 192, 384, 768)  # of crops and windows
_WIDEST_WINDOW = 192
_CROPS = 30, 60  # crops of each side: for a small set, and for a large one
_ATTEMPTS = 10  # to place a crop within the mask


class VariantRequest(NamedTuple):
    """A variant to make of an original image. The three numbers are also its random seed."""

    source: int
    kind: Kind
    turn: int = 0  # tells apart several variants of one kind from one image


def plan_copies(new: Sequence[Sample], old: Sequence[Sample], descriptor: Descriptor) -> list[VariantRequest]:
    """Return the copies to make of the `new` originals, given the `old` samples that the model has already.

    Each class gets every kind of copy, spread over as many of its images as possible.
    """
    classes = np.array([each.label for each in new])
    totals = np.bincount([*classes, *(each.label for each in old if each.kind == Kind.ORIGINAL)])
    new_sizes = np.bincount(classes, minlength=len(totals))
    most_per_class = max(_LEAST_COPIES, int(totals.sum()) // 3) // len(totals)
    ranks = shuffled_ranks(classes).tolist()

    def plan(kinds: Sequence[Kind], counts: Array | int) -> list[VariantRequest]:
        """Deal each class's `counts` of copies to its images in turn, cycling through the kinds."""
        shares = counts * new_sizes / totals.clip(1)  # new images of an old class get only their part of its copies
        requests = []
        for sample, rank in zip(new, ranks, strict=True):
            for turn in range(len(kinds)):
                if rank + turn * new_sizes[sample.label] < shares[sample.label]:
                    position = (sample.label + rank + turn) % len(kinds)
                    requests.append(VariantRequest(sample.source, kinds[position], position))
        return requests

    kinds = [kind for kind in _DEGRADINGS if not (kind == Kind.RESOLUTION and descriptor.keeps_scale)]
    degraded = np.clip(totals // 2, len(kinds), None) if descriptor.is_slow else _DEGRADED
    requests = plan(kinds, np.minimum(degraded, np.clip(most_per_class, 1, _DEGRADED)))
    # A descriptor with one view has one scale. A nearer shot would teach it a tolerance that it is not meant to have.
    if len(new[0].views) > 1:
        requests += plan(_RESTAGINGS, np.interp(totals, *_RESTAGED).clip(0, most_per_class))
    return requests


def plan_crops(originals: Sequence[Sample], total: int, descriptor: Descriptor) -> list[VariantRequest]:
    """Return the new `originals`' share of the crops, in a model of `total` images. The classes take turns."""
    count = round((_CROPS[0] if descriptor.is_slow else np.clip(total // 2, *_CROPS)) * len(originals) / total)
    order = np.argsort(shuffled_ranks(np.array([each.label for each in originals])), kind="stable")
    return [VariantRequest(originals[order[turn % len(order)]].source, Kind.CROP, turn) for turn in range(count)]


def make_variants(
    requests: Sequence[VariantRequest],
    originals: Mapping[int, tuple[Sample, ImageSource, Mask]],
    descriptor: Descriptor,
    jobs: int | None = None,
    progress: Progress | None = None,
) -> dict[VariantRequest, list[Sample]]:
    """Return the samples for each request: none if it cannot be met, and several for crops of several sides.

    `originals` holds the sample, the image and the mask of each source. Each image is read once.
    """
    by_source = defaultdict(list)
    for request in requests:
        by_source[request.source].append(request)

    def make(source: int) -> dict[VariantRequest, list[Sample]]:
        original, image, mask = originals[source]
        found = {}
        with suppress(SpirulaError):  # the file may have been removed since it was described
            region = cut_out(*prepare(descriptor, image, mask)[:2])
            for request in by_source[source]:
                maker = _crops if request.kind == Kind.CROP else _copy
                found[request] = list(
                    maker(original, request.kind, *region, descriptor, np.random.default_rng(request))
                )
        return found

    made: dict[VariantRequest, list[Sample]] = {request: [] for request in requests}
    for done, samples in enumerate(in_order(make, list(by_source), thread_count(jobs)), 1):
        made |= samples
        if progress:
            progress("Varying", done, len(by_source))
    if descriptor.window_pixels:
        crops = [each.views for row in made.values() for each in row if each.kind == Kind.WINDOW]
        views = iter(mosaic_views(crops, descriptor))
        for row in made.values():
            row[:] = [replace(each, views=next(views)) if each.kind == Kind.WINDOW else each for each in row]
    # A user's function may give a vector of another length for an image of another size. Those are dropped.
    sizes = {source: sample.views.shape[1] for source, (sample, _, _) in originals.items()}
    return {
        request: [each for each in row if each.views.shape[1] == sizes[request.source]] for request, row in made.items()
    }


def _copy(
    original: Sample, kind: Kind, image: Array, mask: Array | None, descriptor: Descriptor, random: np.random.Generator
) -> Iterator[Sample]:
    """Yield the sample of one augmented copy, unless that cannot be made or described."""
    if mask is None and not descriptor.sees_layout:
        image = middle_of(image, _LARGEST_COPY)
    if (shot := reshoot(image, mask, kind, random)) is not None:
        copy, covered = shot
        with suppress(_expected_error(descriptor)):  # it may now be too small for the descriptor
            views = descriptor.some_views(copy, covered, partial(views_of_copy, original.source, kind))
            yield replace(original, views=views, side=side_of(copy.shape, covered), kind=kind, quarters=None)


def _crops(
    original: Sample, kind: Kind, image: Array, mask: Array | None, descriptor: Descriptor, random: np.random.Generator
) -> Iterator[Sample]:
    """Yield a random crop of each side that fits in the mask, described as an image and perhaps as a window."""
    for side in (side for side in _SIDES if side <= min(image.shape[:2])):
        corners = random.integers(np.array(image.shape[:2]) - side + 1, size=(_ATTEMPTS, 2))
        corner = next(
            (at for at in corners if mask is None or mask[at[0] :, at[1] :][:side, :side].mean() > 0.95), None
        )
        if corner is None:
            return
        sample = replace(original, side=side, quarters=None, is_whole=True)
        crop = image[corner[0] :, corner[1] :][:side, :side].copy()
        with suppress(_expected_error(descriptor)):  # the side may be too small for the descriptor
            if side < 0.8 * original.side:
                yield _describe_crop(replace(sample, kind=kind), crop, descriptor)
            if side <= _WIDEST_WINDOW and descriptor.window_pixels:
                yield replace(sample, views=crop, kind=Kind.WINDOW)  # `make_variants` describes these pixels later
            elif side <= _WIDEST_WINDOW and descriptor.has_own_windows:
                [views] = descriptor.window_views(crop, [Window.square(0, 0, side)], side, np.eye(1))
                yield replace(sample, views=views, kind=Kind.WINDOW)


def _expected_error(descriptor: Descriptor) -> type[Exception]:
    """Return the exception that means "this size does not suit". A user's own function may raise any for that."""
    return SpirulaError if descriptor.name in NAMES else Exception


def _describe_crop(sample: Sample, crop: Array, descriptor: Descriptor) -> Sample:
    if not descriptor.has_quarters:
        return replace(sample, views=descriptor.finish([descriptor.compute(crop, None)])[0])
    views, quarters = split_quarters(descriptor.finish([descriptor.compute_quartered(crop, None)])[0])
    return replace(sample, views=views, quarters=quarters)
