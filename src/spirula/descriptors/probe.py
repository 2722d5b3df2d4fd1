"""A fixed test image. A model or index stores its vector, to check later that the descriptor has not changed."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

import numpy as np

from spirula.aliases import Array, ImageSource
from spirula.descriptors.base import Descriptor
from spirula.descriptors.intake import InputSpec
from spirula.images.raster import open_image


def probe_vector(descriptor: Descriptor) -> Array:
    """Return the vector of the first test image that the descriptor accepts, or an empty one if it accepts none."""
    descriptor = replace(descriptor, intake=InputSpec())
    for image in _probe_images(descriptor.bands_needed):
        with suppress(Exception):  # a user's function may reject a size or a shape in any way
            return descriptor(image)
    return np.empty(0, np.float32)


def _probe_images(bands: int) -> Iterator[ImageSource]:
    if bands:
        colors = probe_image(64)
        yield open_image(np.dstack([np.roll(colors[..., band % 3], band // 3, axis=0) for band in range(bands)]))
    for side in (64, 512):
        image = probe_image(side)
        yield image
        yield np.ascontiguousarray(image[..., 1])


def probe_image(side: int) -> Array:
    """Draw stripes, rings and noise, with integer arithmetic so that every machine gets the same pixels.

    Stored files depend on every one of those pixels: never change this function.
    """
    y, x, channel = np.indices((side, side, 3), np.int64)
    noise = ((y * 7919 + x * 104729 + channel * 1299709) ** 2 % 65521) % 48
    stripes = np.abs((x * (3 + channel) + y * 5) % 128 - 64)
    rings = np.abs((x * x + 2 * y * y) // (8 + 4 * channel) % 256 - 128)
    image: Array = (noise + stripes + rings).astype(np.uint8)
    return image
