"""Feed the card. Neighbouring images of one shape go as a stack, and two streams take turns."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from spirula.aliases import Array, ImageSource
from spirula.descriptors.base import Description, Descriptor, mask_misses, side_of
from spirula.descriptors.preparation import prepare, range_for
from spirula.descriptors.texture import Texture
from spirula.errors import ImageError, OptionError, SpirulaError
from spirula.gpu import lbp, texture
from spirula.gpu.card import Card, CardArray, adopt, borrowed_card, free_bytes, to_host
from spirula.images.arrays import is_on_card, white_level
from spirula.images.bands import PICTURES, band_count
from spirula.images.masks import mask_for
from spirula.images.ranges import BYTES, Certainty, settle_range
from spirula.images.sources import named
from spirula.threads import in_order

# A stack is large enough to hide the cost of its launches, and small enough that the host's work overlaps the next.
_LBP_PIXELS, _LBP_IMAGES = 1 << 28, 2048
_TEXTURE_PIXELS, _TEXTURE_IMAGES = 1 << 26, 256
_TEXTURE_BYTES = 400  # of free memory for each pixel of a stack: both streams' work at its most, with room to spare
_UPLOAD_BYTES = 1 << 26
_STACK_VALUES = 1 << 24  # of the results

Outcomes = list[Description | SpirulaError]


class _Stack(NamedTuple):
    first: int
    images: Any  # a list on the host, or one array on the card
    certainty: Certainty
    mask: Array | None = None  # a masked image goes alone


def describe_on_card(
    images: Sequence[ImageSource], descriptor: Descriptor, masks: Sequence[Any] | None, threads: int, quartered: bool
) -> Iterator[Outcomes]:
    if not descriptor.runs_on_gpu or descriptor.bands_needed:
        name = f"{descriptor.name} of several bands" if descriptor.runs_on_gpu else descriptor.name
        raise OptionError(f"{name} does not run on the GPU, as texture and the LBP family do: use the device cpu")
    count: Callable[..., Callable[[], Iterable[Array]]] = lbp.count
    most, pixels = max(min(_LBP_IMAGES, _STACK_VALUES // descriptor.size), 1), _LBP_PIXELS
    if isinstance(descriptor, Texture):
        count, most = partial(texture.count, quartered=quartered, threads=threads), _TEXTURE_IMAGES
        pixels = int(min(_TEXTURE_PIXELS, free_bytes() / _TEXTURE_BYTES))

    def start(card: Card, stack: _Stack | SpirulaError) -> Iterable[Outcomes]:
        """The work begins now, and is waited for when the result is read."""
        if isinstance(stack, SpirulaError):
            return [[stack]]
        try:
            there = card.put_stack(stack.images, threads) if isinstance(stack.images, list) else stack.images
            return finish(stack, count(card, descriptor, there, stack.mask), side_of(there.shape[1:], stack.mask))
        except ImageError as problem:
            return [[named(problem, images[n], n) for n in range(stack.first, stack.first + len(stack.images))]]

    def finish(stack: _Stack, views: Callable[[], Iterable[Array]], side: float) -> Iterator[Outcomes]:
        for some in views():
            if stack.mask is not None and not some.any():
                yield [named(mask_misses(), images[stack.first], stack.first)]
            else:
                yield [Description(each, stack.certainty, side) for each in some]

    # While one stream's stack is copied and coded, the other's results are collected.
    with borrowed_card() as one, borrowed_card() as other:
        started: Iterable[Outcomes] = []
        stacks = _stacks(descriptor, images, masks, threads, most, pixels)
        for stack, card in zip(stacks, itertools.cycle([one, other])):
            card.clear()
            previous, started = started, start(card, stack)
            yield from previous
        yield from started


def _stacks(
    descriptor: Descriptor,
    images: Sequence[ImageSource],
    masks: Sequence[Any] | None,
    threads: int,
    most: int,
    pixels: int,
) -> Iterator[_Stack | SpirulaError]:
    def load(number: int) -> _Stack | SpirulaError:
        image, mask = images[number], None if masks is None else to_host(masks[number])
        try:
            if is_on_card(image):
                view = adopt(image)
                view = view.reshape(1, *view.shape)
                if (certainty := _usable(descriptor, view)[0]) is not None:
                    return _Stack(number, view, certainty, None if mask is None else mask_for(mask, view.shape[1:3]))
            values, covered, certainty = prepare(descriptor, to_host(image), mask)
            if band_count(values) not in PICTURES:
                raise ImageError("texture of several bands does not run on the GPU: use the device cpu")
        except SpirulaError as problem:
            return named(problem, images[number], number)
        return _Stack(number, [values], certainty, covered)

    if not is_on_card(images) or masks is not None:
        # The card's context belongs to this thread.
        alone = any(map(is_on_card, itertools.chain(images, masks or [])))
        # An array of bytes is ready sooner than it could be handed to another thread.
        alone |= masks is None and all(type(image) is np.ndarray and image.dtype == np.uint8 for image in images)
        yield from _joined(in_order(load, range(len(images)), 1 if alone else threads), most, pixels)
        return
    whole = adopt(images)
    step = int(np.clip(pixels // max(np.prod(whole.shape[1:3]), 1), 1, most))
    for first in range(0, len(whole), step):
        verdicts = enumerate(_usable(descriptor, whole[first : first + step]), first)
        for certainty, alike in itertools.groupby(verdicts, lambda verdict: verdict[1]):
            numbers = [number for number, _ in alike]
            if certainty is None:
                yield from map(load, numbers)
            else:
                yield _Stack(numbers[0], whole[numbers[0] : numbers[-1] + 1], certainty)


def _usable(descriptor: Descriptor, stack: CardArray) -> list[Certainty | None]:
    """For each image on the card, the certainty of its brightness, or None if the host must prepare it first."""
    is_picture = stack.ndim >= 3 and stack.shape[3:] in ((), (3,)) and stack.size
    if not is_picture or descriptor.intake.changes_images or not descriptor.intake.accepts(3 if stack.ndim == 4 else 1):
        return [None] * len(stack)
    finite = [True] * len(stack)
    if stack.dtype.kind == "f":
        with borrowed_card() as card:
            finite = np.isfinite(card.oddities(stack, len(stack))[:, 0]).tolist()
    if descriptor.pixel_form == "exact":
        return [Certainty.SURE if each else None for each in finite]
    ranges = [BYTES] * len(stack)
    if stack.dtype != np.uint8:
        with borrowed_card() as card:
            ranges = [settle_range(np.nan_to_num(sample)) for sample in card.sample(stack)]
    ranges = [range_for(descriptor, each, stack.dtype, None) for each in ranges]
    white = white_level(stack.dtype)
    return [each.certainty if ok and each.white == white else None for each, ok in zip(ranges, finite, strict=True)]


def _joined(singles: Iterable[_Stack | SpirulaError], most: int, pixels: int) -> Iterator[_Stack | SpirulaError]:
    def form(single: _Stack | SpirulaError) -> object:
        if isinstance(single, SpirulaError) or single.mask is not None or not isinstance(single.images, list):
            return object()
        return single.images[0].shape, single.images[0].dtype, single.certainty

    for _, alike in itertools.groupby(singles, form):
        rest: Iterator[Any] = alike
        for first in rest:
            if not isinstance(first, SpirulaError) and isinstance(first.images, list):
                room = min(most, pixels // first.images[0].size, _UPLOAD_BYTES // first.images[0].nbytes)
                first.images.extend(each.images[0] for each in itertools.islice(rest, max(room - 1, 0)))
            yield first
