"""A fixed image, whose stored vector shows whether a descriptor still computes what it did."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

import numpy as np

from spirula.aliases import Array, ImageSource
from spirula.descriptors.base import Descriptor
from spirula.descriptors.intake import Intake
from spirula.images.raster import open_image


def probe_vector(descriptor: Descriptor) -> Array:
    """The vector of the first probe image that the descriptor takes, or an empty one if it takes none."""
    descriptor = replace(descriptor, intake=Intake())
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
    """Stripes, rings and noise, from integers alone. Stored files depend on every pixel: never change it."""
    y, x, channel = np.indices((side, side, 3), np.int64)
    noise = ((y * 7919 + x * 104729 + channel * 1299709) ** 2 % 65521) % 48
    stripes = np.abs((x * (3 + channel) + y * 5) % 128 - 64)
    rings = np.abs((x * x + 2 * y * y) // (8 + 4 * channel) % 256 - 128)
    image: Array = (noise + stripes + rings).astype(np.uint8)
    return image
