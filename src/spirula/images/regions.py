"""Crop images and convert them to grey, so that nothing outside a mask affects a descriptor."""

from collections.abc import Sequence

import numpy as np

from spirula.aliases import Array
from spirula.images.arrays import to_byte_scale, to_grey
from spirula.threads import in_shares

_STRIP_PIXELS = 1 << 18


def bounds_of(mask: Array) -> tuple[slice, slice]:
    """Return the rows and the columns of the bounding box of a mask that is not empty."""
    rows, columns = np.flatnonzero(mask.any(axis=1)), np.flatnonzero(mask.any(axis=0))
    return slice(rows[0], rows[-1] + 1), slice(columns[0], columns[-1] + 1)


def cut_out(image: Array, mask: Array | None) -> tuple[Array, Array | None]:
    """Crop an image and its mask to the mask's bounding box. The mask becomes None if it fills that box."""
    if mask is None:
        return image, None
    box = bounds_of(mask)
    return np.ascontiguousarray(image[box]), None if mask[box].all() else np.ascontiguousarray(mask[box])


def middle_of(image: Array, side: int) -> Array:
    """The central `side` × `side` pixels, or as many as there are."""
    top, left = (max(length - side, 0) // 2 for length in image.shape[:2])
    return np.ascontiguousarray(image[top : top + side, left : left + side])


def float_grey(image: Array, mask: Array | None = None) -> Array:
    """Unrounded float32 luma from 0 to 255. Pixels outside the mask take the mean of those inside."""
    if image.dtype.kind == "f":
        image = to_byte_scale(image)
    grey = np.empty(image.shape[:2], np.float32)
    step = _STRIP_PIXELS // image.shape[1] + 1

    def convert(firsts: Sequence[int]) -> None:
        for first in firsts:
            strip = image[first : first + step]
            strip = strip if strip.dtype.kind == "f" else to_byte_scale(strip)
            scale = np.float32(1 / 256 if strip.ndim == 3 and strip.dtype == np.uint8 else 1)
            np.multiply(to_grey(strip), scale, out=grey[first : first + step])

    list(in_shares(convert, range(0, len(image), step), grey.size))
    if mask is not None:
        np.copyto(grey, np.float32(grey.mean(where=mask, dtype=np.float64)), where=~mask)
    return grey
