"""Feed the card. Neighbouring images of one shape go as a stack, and two streams take turns."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from spirula.aliases import Array, ImageSource
from spirula.descriptors.base import Descriptor, mask_misses
from spirula.descriptors.lbp import BinaryPattern
from spirula.descriptors.texture import Texture
from spirula.errors import ImageError, OptionError, SpirulaError
from spirula.gpu import lbp, texture
from spirula.gpu.card import Card, adopt
from spirula.images.arrays import as_image
from spirula.images.sources import is_on_card, load_image, load_mask, named
from spirula.threads import in_order

_STACK_PIXELS = {lbp.count: 1 << 30, texture.count: 1 << 25}  # the second has some 150 bytes of work a pixel
_UPLOAD_BYTES = 1 << 26
_STACK_VALUES = 1 << 24  # of the results
_STACK_IMAGES = 2048

Outcomes = list[Array | SpirulaError]


class _Stack(NamedTuple):
    first: int
    images: Any  # a list on the host, or one array on the card
    mask: Array | None = None  # a masked image goes alone


def describe_on_card(
    images: Sequence[ImageSource], descriptor: Descriptor, masks: Sequence[Any] | None, threads: int
) -> Iterator[Outcomes]:
    if not isinstance(descriptor, BinaryPattern | Texture):
        raise OptionError(
            f"{descriptor.name} does not run on the GPU, as texture and the LBP family do: use the device cpu"
        )
    count: Any = texture.count if isinstance(descriptor, Texture) else lbp.count
    most = max(min(_STACK_IMAGES, _STACK_VALUES // descriptor.size), 1)

    def start(card: Card, stack: _Stack | SpirulaError) -> Callable[[], Outcomes]:
        if isinstance(stack, SpirulaError):
            return lambda: [stack]
        numbers = range(stack.first, stack.first + len(stack.images))
        try:
            views = count(card, descriptor, _checked(card, stack.images), stack.mask)
        except ImageError as problem:
            faults: Outcomes = [named(problem, images[number], number) for number in numbers]
            return lambda: faults
        return lambda: [
            each if each.any() else named(mask_misses(), images[n], n) for n, each in zip(numbers, views(), strict=True)
        ]

    # While one stream's stack is copied and coded, the other's results are collected.
    cards, finishing = itertools.cycle([Card(), Card()]), None
    for stack in itertools.chain(_stacks(images, masks, threads, most, _STACK_PIXELS[count]), [None]):
        card = next(cards)
        card.wait()
        previous, finishing = finishing, None if stack is None else start(card, stack)
        if previous is not None:
            yield previous()


def _stacks(
    images: Sequence[ImageSource], masks: Sequence[Any] | None, threads: int, most: int, pixels: int
) -> Iterator[_Stack | SpirulaError]:
    if is_on_card(images) and masks is None:
        whole = adopt(images)
        step = int(np.clip(pixels // max(np.prod(whole.shape[1:3]), 1), 1, most))
        return (_Stack(first, whole[first : first + step]) for first in range(0, len(whole), step))

    def load(number: int) -> _Stack | SpirulaError:
        try:
            on_card = is_on_card(source := images[number])
            image = source if on_card else load_image(source)
            mask = None if masks is None else masks[number]
            mask = load_mask(adopt(mask).copy_to_host() if is_on_card(mask) else mask, np.broadcast_to(0, image.shape))  # type: ignore[union-attr]
        except SpirulaError as problem:
            return named(problem, images[number], number)
        return _Stack(number, (view := adopt(image)).reshape(1, *view.shape) if on_card else [image], mask)

    # The card's context belongs to this thread.
    alone = any(map(is_on_card, itertools.chain(images, masks or [])))
    return _joined(in_order(load, range(len(images)), 1 if alone else threads), most, pixels)


def _joined(singles: Iterable[_Stack | SpirulaError], most: int, pixels: int) -> Iterator[_Stack | SpirulaError]:
    def form(single: _Stack | SpirulaError) -> object:
        if isinstance(single, SpirulaError) or single.mask is not None or not isinstance(single.images, list):
            return object()
        return single.images[0].shape, single.images[0].dtype

    for _, alike in itertools.groupby(singles, form):
        rest: Iterator[Any] = alike
        for first in rest:
            if not isinstance(first, SpirulaError) and isinstance(first.images, list):
                room = min(most, pixels // first.images[0].size, _UPLOAD_BYTES // first.images[0].nbytes)
                first.images.extend(each.images[0] for each in itertools.islice(rest, max(room - 1, 0)))
            yield first


def _checked(card: Card, images: Any) -> Any:
    """The stack on the card, after the checks that `load_image` makes on the host."""
    if isinstance(images, list):
        return card.put_stack(images)
    if images.shape[3:] not in ((), (3,)) or images.ndim < 3 or not images.size:
        raise ImageError(f"an image on the GPU has the shape (H, W) or (H, W, 3), not {images.shape[1:]}")
    if images.dtype.kind == "f":
        as_image(card.oddities(images)[np.newaxis])
    return images
