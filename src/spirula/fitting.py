"""Fit a descriptor to the images that it will describe. Nothing else calls a descriptor's `fit`."""

import logging
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from statistics import median_low
from typing import Any

import numpy as np

from spirula.aliases import ImageSource, Label
from spirula.descriptors.base import Descriptor
from spirula.descriptors.intake import Intake, Scale
from spirula.descriptors.preparation import prepare
from spirula.errors import SpirulaError
from spirula.images.bands import PICTURES, parse_bands
from spirula.images.ranges import Certainty, ValueRange
from spirula.images.raster import Raster, as_raster
from spirula.images.sources import all_pages

log = logging.getLogger(__name__)

_LEARNING_SAMPLE = 500
_FIRST_LOOK = 9  # images whose headers tell what kind of set it is
_RANGE_SAMPLE = 200
_DIMMEST = 1 / 50  # of the brightest training image: floats below this are on another scale


def fitted(descriptor: Descriptor, images: Sequence[ImageSource], labels: Sequence[Label] | None = None) -> Descriptor:
    """The descriptor, which has learnt from a seeded sample of `images` if it must. One that has a fit keeps it."""
    if not descriptor.needs_fit or not len(images):
        return descriptor
    pages, kept = all_pages(images), []
    for number in _shuffled(pages.images):
        with suppress(SpirulaError):
            prepare(descriptor, pages.images[number])
            kept.append(number)
        if len(kept) == _LEARNING_SAMPLE:
            break
    if not kept:
        raise SpirulaError("no image can be read, so the descriptor has nothing to learn from: check the files")
    sample_labels = None if labels is None else [labels[pages.owners[number]] for number in kept]
    return descriptor.fit([pages.images[number] for number in kept], sample_labels)


def fitted_for_one_call(descriptor: Descriptor, images: Sequence[ImageSource]) -> Descriptor:
    """`fitted`, where the fit is then thrown away."""
    if descriptor.needs_fit and len(images):
        log.warning("%s learns from these images, so their vectors compare only with each other", descriptor.name)
    return fitted(descriptor, images)


def with_bands(descriptor: Descriptor, bands: Any) -> Descriptor:
    """The descriptor, seeing only `bands` of each image."""
    return descriptor if bands is None else replace(descriptor, intake=descriptor.intake.choosing(bands))


def with_white(descriptor: Descriptor, white: float | None) -> Descriptor:
    """The descriptor, taking `white` for full brightness in each image."""
    return descriptor if white is None else replace(descriptor, intake=replace(descriptor.intake, white=white))


def adapted(descriptor: Descriptor, images: Sequence[ImageSource], bands: Any = None) -> Descriptor:
    """The descriptor for a model of these images. It expects their bands, and puts their values on one scale."""
    chosen = parse_bands(bands) or descriptor.intake.bands
    forms: Counter[tuple[int, bool]] = Counter()
    is_deep = False
    # Where bands are chosen, files of several layouts may be mixed, so each must be seen.
    for raster in islice(_rasters(images), None if chosen else _FIRST_LOOK):
        with suppress(SpirulaError):
            forms[raster.bands, raster.is_picture] += 1
            is_deep |= raster.dtype != np.uint8
    intake = Intake(chosen)
    if chosen:
        counts = tuple(sorted({count for count, _ in forms if count >= max(chosen)}))
        intake, descriptor = Intake(chosen, counts), descriptor.for_bands(len(chosen))
    elif forms:
        kinds = Counter(PICTURES if is_picture else (count,) for count, is_picture in forms.elements())
        intake = Intake(None, kinds.most_common(1)[0][0])
        descriptor = descriptor if intake.band_counts == PICTURES else descriptor.for_bands(intake.band_counts[0])
    if is_deep and descriptor.pixel_form == "scaled":
        intake = _with_scales(intake, islice(_rasters(images), _RANGE_SAMPLE))
    return replace(descriptor, intake=intake)


def _with_scales(intake: Intake, rasters: Iterable[Raster]) -> Intake:
    ranges: dict[str, list[ValueRange]] = defaultdict(list)
    for raster in rasters:
        with suppress(SpirulaError):
            ranges[raster.dtype.name].append(intake.select(raster).value_range)
    scales, certainties = [], []
    for kind, found in ranges.items():
        if not found:
            continue
        brightest = max(found, key=lambda each: (each.white, each.peak))
        least = _DIMMEST * brightest.peak if kind.startswith("float") else 0.0
        dimmest, is_eight_bit = min(each.peak for each in found), all(each.is_eight_bit for each in found)
        is_signed = any(each.is_signed for each in found)
        if kind != "uint8":
            scales.append(Scale(kind, float(brightest.white), least, float(dimmest), is_eight_bit, is_signed))
        certainties += [brightest.certainty] * len(found)
    return replace(intake, scales=tuple(scales), certainty=median_low(certainties or [Certainty.SURE]))


def _rasters(images: Sequence[ImageSource]) -> Iterator[Raster]:
    """Those that can be opened, in a seeded order. The others are reported when they are described."""
    for number in _shuffled(images):
        try:
            raster = as_raster(images[number])
        except SpirulaError:
            continue
        yield raster


def _shuffled(images: Sequence[ImageSource]) -> list[int]:
    order: list[int] = np.random.default_rng(0).permutation(len(images)).tolist()
    return order
