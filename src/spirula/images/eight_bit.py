"""Bring any image to 8 bits. Stored vectors depend on this: `photo` and its rivals start here."""

import cv2
import numpy as np

from spirula.aliases import Array
from spirula.images.arrays import to_byte_scale


def to_bytes(image: Array) -> Array:
    """Every form of an 8-bit picture gives that picture. Other deep images are brightened, or dimmed, to fit."""
    if image.dtype == np.uint8:
        return image
    levels = to_byte_scale(image)
    lowest, highest = min(float(levels.min()), 0.0), float(levels.max())
    if lowest < -64 or highest > 2 * 255:  # floats on another scale than 0 to 1, most often 0 to 255
        on_byte_scale = lowest == 0 and highest < 255 * 255.5
        levels = levels / 255 if on_byte_scale else (levels - lowest) * (255 / (highest - lowest))
    elif 0 < highest < 64 and np.abs((sample := levels[:: len(levels) // 64 + 1]) - np.rint(sample)).max() > 1e-3:
        levels = levels * 4.0 ** np.floor(np.log(255 / highest) / np.log(4))  # as 12 bits in a 16-bit file
    return np.asarray(np.rint(levels).clip(0, 255), np.uint8)


def isolated(image: Array, mask: Array | None) -> Array:
    """`to_bytes`, with the mean colour of the pixels that `mask` covers in the place of the others."""
    if mask is None:
        return to_bytes(image)
    pixels = to_bytes(image[mask])
    picture = np.full(image.shape, np.rint(pixels.mean(axis=0)), np.uint8)
    picture[mask] = pixels
    return picture


def rgb_bytes(image: Array) -> Array:
    return cv2.cvtColor(to_bytes(image), cv2.COLOR_GRAY2RGB) if image.ndim == 2 else to_bytes(image)


def grey_bytes(image: Array) -> Array:
    return to_bytes(image) if image.ndim == 2 else cv2.cvtColor(to_bytes(image), cv2.COLOR_RGB2GRAY)


def shrunk(picture: Array, longest_side: int) -> Array:
    scale = longest_side / max(picture.shape[:2])
    size = max(round(picture.shape[1] * scale), 1), max(round(picture.shape[0] * scale), 1)
    return picture if scale >= 1 else cv2.resize(picture, size, interpolation=cv2.INTER_AREA)
