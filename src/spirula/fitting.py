"""Fit a descriptor to the images that it will describe. Nothing else calls a descriptor's `fit`."""

import logging
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from statistics import median_low

import numpy as np

from spirula.aliases import Bands, ImageSource, Label
from spirula.descriptors.base import Descriptor
from spirula.descriptors.intake import InputSpec, Scale
from spirula.descriptors.preparation import prepare
from spirula.errors import SpirulaError
from spirula.images.bands import GREY_OR_RGB, parse_bands
from spirula.images.ranges import Certainty, ValueRange
from spirula.images.raster import Raster, as_raster
from spirula.images.sources import all_pages

log = logging.getLogger(__name__)

_LEARNING_SAMPLE = 500  # images that a descriptor learns from, at most
_HEADER_SAMPLE = 9  # images whose headers are read to find the usual bands and depth
_RANGE_SAMPLE = 200  # images whose values are read to find the usual range
_DIMMEST = 1 / 50  # a float image below this share of the brightest training image is taken to be on another scale


def fitted(descriptor: Descriptor, images: Sequence[ImageSource], labels: Sequence[Label] | None = None) -> Descriptor:
    """Return the descriptor, fitted to a seeded sample of the readable `images` if it is one that learns.

    A descriptor that has been fitted already is returned as it is.
    """
    if not descriptor.needs_fit or not len(images):
        return descriptor
    pages = all_pages(images)
    kept = []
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
    """Like `fitted`, but warn that the fit will be thrown away, so that the vectors compare only with each other."""
    if descriptor.needs_fit and len(images):
        log.warning("%s learns from these images, so their vectors compare only with each other", descriptor.name)
    return fitted(descriptor, images)


def with_bands(descriptor: Descriptor, bands: Bands) -> Descriptor:
    """Return a copy of the descriptor that reads only `bands` of each image, or the same one for None."""
    return descriptor if bands is None else replace(descriptor, intake=descriptor.intake.choosing(bands))


def with_white(descriptor: Descriptor, white: float | None) -> Descriptor:
    """Return a copy of the descriptor that takes the value `white` for full brightness, or the same one for None."""
    return descriptor if white is None else replace(descriptor, intake=replace(descriptor.intake, white=white))


def adapted(descriptor: Descriptor, images: Sequence[ImageSource], bands: Bands = None) -> Descriptor:
    """Return a copy of the descriptor for a model of these images.

    The copy expects the bands that most of the images have, or the chosen `bands`. If the images are not 8-bit, it also
    records their range of values, so that later images are put on the same scale.
    """
    chosen = parse_bands(bands) or descriptor.intake.bands
    forms: Counter[tuple[int, bool]] = Counter()
    is_deep = False
    # Where bands are chosen, files of several layouts may be mixed, so each must be seen.
    for raster in islice(_rasters(images), None if chosen else _HEADER_SAMPLE):
        with suppress(SpirulaError):
            forms[raster.bands, raster.is_picture] += 1
            is_deep |= raster.dtype != np.uint8
    intake = InputSpec(chosen)
    if chosen:
        counts = tuple(sorted({count for count, _ in forms if count >= max(chosen)}))
        intake = InputSpec(chosen, counts)
        descriptor = descriptor.for_bands(len(chosen))
    elif forms:
        kinds = Counter(GREY_OR_RGB if is_picture else (count,) for count, is_picture in forms.elements())
        intake = InputSpec(None, kinds.most_common(1)[0][0])
        if intake.band_counts != GREY_OR_RGB:
            descriptor = descriptor.for_bands(intake.band_counts[0])
    if is_deep and descriptor.pixel_form == "scaled":
        intake = _with_scales(intake, islice(_rasters(images), _RANGE_SAMPLE))
    return replace(descriptor, intake=intake)


def _with_scales(intake: InputSpec, rasters: Iterable[Raster]) -> InputSpec:
    """Add to the intake the range of values that the rasters of each data type have."""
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
        dimmest = min(each.peak for each in found)
        is_eight_bit = all(each.is_eight_bit for each in found)
        is_signed = any(each.is_signed for each in found)
        if kind != "uint8":
            scales.append(Scale(kind, float(brightest.white), least, float(dimmest), is_eight_bit, is_signed))
        certainties += [brightest.certainty] * len(found)
    return replace(intake, scales=tuple(scales), certainty=median_low(certainties or [Certainty.SURE]))


def _rasters(images: Sequence[ImageSource]) -> Iterator[Raster]:
    """Open the images in a seeded random order. Those that fail are skipped here, and reported when described."""
    for number in _shuffled(images):
        try:
            raster = as_raster(images[number])
        except SpirulaError:
            continue
        yield raster


def _shuffled(images: Sequence[ImageSource]) -> list[int]:
    order: list[int] = np.random.default_rng(0).permutation(len(images)).tolist()
    return order
