"""Describe many images on the GPU. Consecutive images of one shape go as one stack, and two streams take turns."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from spirula.aliases import Array, ImageSource
from spirula.descriptors.base import Description, Descriptor, mask_on_border_error, side_of
from spirula.descriptors.preparation import prepare, range_for
from spirula.descriptors.texture import Texture
from spirula.errors import ImageError, OptionError, SpirulaError
from spirula.gpu import lbp, texture
from spirula.gpu.arrays import DeviceArray, as_device_array, to_host
from spirula.gpu.stream import Stream, borrowed_stream, free_bytes
from spirula.images.arrays import is_on_gpu, white_level
from spirula.images.bands import GREY_OR_RGB, band_count
from spirula.images.masks import mask_for
from spirula.images.ranges import BYTES, Certainty, infer_range
from spirula.images.sources import named
from spirula.threads import in_order

# These limit a stack. It should be large enough to hide the cost of its launches, but small enough that the host's work
# on one stack overlaps the GPU's work on the next.
_LBP_PIXELS, _LBP_IMAGES = 1 << 28, 2048
_TEXTURE_PIXELS, _TEXTURE_IMAGES = 1 << 26, 256
_TEXTURE_BYTES = 400  # the free memory needed for each pixel of a stack: both streams' peak, with room to spare
_UPLOAD_BYTES = 1 << 26
_STACK_VALUES = 1 << 24  # in all the vectors of a stack

Outcomes = list[Description | SpirulaError]


class _Stack(NamedTuple):
    """Consecutive images that are described together."""

    first: int  # the position of its first image in the input
    images: Any  # a list on the host, or one array on the GPU
    certainty: Certainty  # of the images' range of brightness
    mask: Array | None = None  # An image with a mask is in a stack of its own.


def describe_on_gpu(
    images: Sequence[ImageSource], descriptor: Descriptor, masks: Sequence[Any] | None, threads: int, quartered: bool
) -> Iterator[Outcomes]:
    """Yield the description or the error of each image, in order and a few at a time."""
    if not descriptor.runs_on_gpu or descriptor.bands_needed:
        name = f"{descriptor.name} of several bands" if descriptor.runs_on_gpu else descriptor.name
        raise OptionError(f"{name} does not run on the GPU, as texture and the LBP family do: use the device cpu")
    count: Callable[..., Callable[[], Iterable[Array]]] = lbp.count
    if isinstance(descriptor, Texture):
        count = partial(texture.count, quartered=quartered, threads=threads)
        max_images = _TEXTURE_IMAGES
        max_pixels = int(min(_TEXTURE_PIXELS, free_bytes() / _TEXTURE_BYTES))
    else:
        max_images = max(min(_LBP_IMAGES, _STACK_VALUES // descriptor.size), 1)
        max_pixels = _LBP_PIXELS

    def start(stream: Stream, stack: _Stack | SpirulaError) -> Iterable[Outcomes]:
        """Queue the work on a stack. Iterating over the result waits for that work."""
        if isinstance(stack, SpirulaError):
            return [[stack]]
        try:
            on_device = stream.put_stack(stack.images, threads) if isinstance(stack.images, list) else stack.images
            return finish(
                stack, count(stream, descriptor, on_device, stack.mask), side_of(on_device.shape[1:], stack.mask)
            )
        except ImageError as problem:
            return [[named(problem, images[n], n) for n in range(stack.first, stack.first + len(stack.images))]]

    def finish(stack: _Stack, views: Callable[[], Iterable[Array]], side: float) -> Iterator[Outcomes]:
        for some in views():
            if stack.mask is not None and not some.any():
                yield [named(mask_on_border_error(), images[stack.first], stack.first)]
            else:
                yield [Description(each, stack.certainty, side) for each in some]

    # While one stream's stack is copied and coded, the other's results are collected.
    with borrowed_stream() as one, borrowed_stream() as other:
        started: Iterable[Outcomes] = []
        stacks = _stacks(descriptor, images, masks, threads, max_images, max_pixels)
        for stack, stream in zip(stacks, itertools.cycle([one, other])):
            stream.clear()
            previous, started = started, start(stream, stack)
            yield from previous
        yield from started


def _stacks(
    descriptor: Descriptor,
    images: Sequence[ImageSource],
    masks: Sequence[Any] | None,
    threads: int,
    max_images: int,
    max_pixels: int,
) -> Iterator[_Stack | SpirulaError]:
    """Yield the images as stacks, in order, with an error in place of each image that cannot be used."""

    def load(number: int) -> _Stack | SpirulaError:
        image = images[number]
        mask = None if masks is None else to_host(masks[number])
        try:
            if is_on_gpu(image):
                view = as_device_array(image)
                view = view.reshape(1, *view.shape)
                [certainty] = _brightness_certainties(descriptor, view)
                if certainty is not None:
                    return _Stack(number, view, certainty, None if mask is None else mask_for(mask, view.shape[1:3]))
            values, covered, certainty = prepare(descriptor, to_host(image), mask)
            if band_count(values) not in GREY_OR_RGB:
                raise ImageError("texture of several bands does not run on the GPU: use the device cpu")
        except SpirulaError as problem:
            return named(problem, images[number], number)
        return _Stack(number, [values], certainty, covered)

    if not is_on_gpu(images) or masks is not None:
        # Only this thread has the CUDA context that reading a device array needs.
        has_device_arrays = any(map(is_on_gpu, itertools.chain(images, masks or [])))
        # An array of bytes is ready sooner than it could be handed to another thread.
        are_ready = masks is None and all(type(image) is np.ndarray and image.dtype == np.uint8 for image in images)
        singles = in_order(load, range(len(images)), 1 if has_device_arrays or are_ready else threads)
        yield from _stack_neighbours(singles, max_images, max_pixels)
        return

    # The images are one array on the GPU, so its slices serve as stacks.
    whole = as_device_array(images)
    step = int(np.clip(max_pixels // max(np.prod(whole.shape[1:3]), 1), 1, max_images))
    for first in range(0, len(whole), step):
        certainties = enumerate(_brightness_certainties(descriptor, whole[first : first + step]), first)
        for certainty, group in itertools.groupby(certainties, lambda pair: pair[1]):
            numbers = [number for number, _ in group]
            if certainty is None:
                yield from map(load, numbers)
            else:
                yield _Stack(numbers[0], whole[numbers[0] : numbers[-1] + 1], certainty)


def _brightness_certainties(descriptor: Descriptor, stack: DeviceArray) -> list[Certainty | None]:
    """Return for each image on the GPU how sure its range of brightness is.

    It is None for an image that cannot be used as it is, such as one with NaN. The host must prepare that one first.
    """
    is_picture = stack.ndim >= 3 and stack.shape[3:] in ((), (3,)) and stack.size
    if not is_picture or descriptor.intake.changes_images or not descriptor.intake.accepts(3 if stack.ndim == 4 else 1):
        return [None] * len(stack)
    finite = [True] * len(stack)
    if stack.dtype.kind == "f":
        with borrowed_stream() as stream:
            finite = np.isfinite(stream.invalid_values(stack, len(stack))[:, 0]).tolist()
    if descriptor.pixel_form == "exact":
        return [Certainty.SURE if each else None for each in finite]
    ranges = [BYTES] * len(stack)
    if stack.dtype != np.uint8:
        with borrowed_stream() as stream:
            ranges = [infer_range(np.nan_to_num(sample)) for sample in stream.sample(stack)]
    ranges = [range_for(descriptor, each, stack.dtype, None) for each in ranges]
    white = white_level(stack.dtype)
    return [each.certainty if ok and each.white == white else None for each, ok in zip(ranges, finite, strict=True)]


def _stack_neighbours(
    singles: Iterable[_Stack | SpirulaError], max_images: int, max_pixels: int
) -> Iterator[_Stack | SpirulaError]:
    """Merge consecutive stacks of one image each, if they are on the host, have no mask and are of the same form."""

    def form(single: _Stack | SpirulaError) -> object:
        if isinstance(single, SpirulaError) or single.mask is not None or not isinstance(single.images, list):
            return object()  # This equals no other key, so the item stays alone.
        return single.images[0].shape, single.images[0].dtype, single.certainty

    for _, alike in itertools.groupby(singles, form):
        rest: Iterator[Any] = alike
        for first in rest:
            if not isinstance(first, SpirulaError) and isinstance(first.images, list):
                room = min(max_images, max_pixels // first.images[0].size, _UPLOAD_BYTES // first.images[0].nbytes)
                first.images.extend(each.images[0] for each in itertools.islice(rest, max(room - 1, 0)))
            yield first
