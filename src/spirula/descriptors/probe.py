"""A fixed image, whose stored vector shows whether a descriptor still computes what it did."""

from collections.abc import Iterator
from contextlib import suppress

import numpy as np

from spirula.aliases import Array
from spirula.descriptors.base import Descriptor


def probe_vector(descriptor: Descriptor) -> Array:
    """The vector of the first probe image that the descriptor takes, or an empty one if it takes none."""
    for image in _probe_images():
        with suppress(Exception):  # a user's function may reject a size or a shape in any way
            return descriptor(image)
    return np.empty(0, np.float32)


def _probe_images() -> Iterator[Array]:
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
