"""Convert any image to 8 bits. `photo` and many baselines start here, so stored vectors depend on this module."""

import cv2
import numpy as np

from spirula.aliases import Array
from spirula.images.ranges import ValueRange, infer_range, sample_values


def to_bytes(image: Array, value_range: ValueRange | None = None) -> Array:
    """Convert an image to uint8.

    An 8-bit picture that is stored in another type comes back exactly. An image with large negative values is stretched
    over its own range, and one that uses under a quarter of its range is brightened. For a part of a larger image, pass
    the `value_range` of the whole, so that all parts are scaled alike.
    """
    if image.dtype == np.uint8:
        return image
    settled = value_range or infer_range(sample_values(image))
    black, white = 0.0, settled.white
    if settled.lowest < -settled.peak / 4 and settled.lowest < settled.highest:
        black, white = settled.lowest, settled.highest
    elif not settled.is_eight_bit and 0 < settled.highest < white * 64 / 255:
        # In steps of two bits, so that 10 bits in 12, or 14 in 16, fill the range.
        white /= 4.0 ** np.floor(np.log(white / settled.highest) / np.log(4))
    with np.errstate(over="ignore"):
        levels = np.subtract(image, black, dtype=np.result_type(image.dtype, np.float32), order="C")
        levels *= 255 / (white - black)
    return np.asarray(np.rint(levels, out=levels).clip(0, 255, out=levels), np.uint8)


def isolated(picture: Array, mask: Array | None) -> Array:
    """Replace the pixels outside `mask` by the mean colour of those inside it. The picture has 8 bits."""
    if mask is None:
        return picture
    pixels = picture[mask]
    alone = np.full(picture.shape, np.rint(pixels.mean(axis=0)), np.uint8)
    alone[mask] = pixels
    return alone


def rgb_bytes(image: Array) -> Array:
    return cv2.cvtColor(to_bytes(image), cv2.COLOR_GRAY2RGB) if image.ndim == 2 else to_bytes(image)


def grey_bytes(image: Array) -> Array:
    return to_bytes(image) if image.ndim == 2 else cv2.cvtColor(to_bytes(image), cv2.COLOR_RGB2GRAY)


def shrunk(picture: Array, longest_side: int) -> Array:
    """Shrink a picture so that neither side exceeds `longest_side`. A smaller one is returned as it is."""
    scale = longest_side / max(picture.shape[:2])
    size = max(round(picture.shape[1] * scale), 1), max(round(picture.shape[0] * scale), 1)
    return picture if scale >= 1 else cv2.resize(picture, size, interpolation=cv2.INTER_AREA)
