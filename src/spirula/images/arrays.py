"""Recognise and check the images that users pass, and convert arrays to the few types that the kernels take."""

import os
from typing import TYPE_CHECKING, Any, TypeGuard

import numpy as np

from spirula.aliases import Array, FilePath
from spirula.errors import ImageError
from spirula.kernels.pixels import mix_colours, split_colours

if TYPE_CHECKING:
    from PIL.Image import Image

# The multiples of this, modulo 1, fill the interval evenly and never repeat. Stored vectors depend on its exact digits.
GOLDEN_FRACTION = 0.6180339887

_UNSIGNED = tuple(map(np.dtype, (np.uint8, np.uint16, np.uint32)))
_LARGEST_FLOAT32 = 1e15  # past this, squares and weighted sums overflow
_LUMA = np.array([77, 150, 29])  # BT.601, in 256ths
LUMA_BY_TYPE = {
    np.dtype(np.uint8): _LUMA.astype(np.uint16),
    np.dtype(np.uint16): _LUMA.astype(np.uint32),
    np.dtype(np.uint32): _LUMA / 256 / (2**32 - 1),
    np.dtype(np.float32): (_LUMA / 256).astype(np.float32),
    np.dtype(np.float64): _LUMA / 256,
}


def is_path(source: object) -> TypeGuard[FilePath]:
    return isinstance(source, str | os.PathLike)


def is_pillow(source: object) -> TypeGuard[Image]:
    return hasattr(source, "getexif")


def is_on_gpu(array: object) -> bool:
    """Whether it is a CuPy, PyTorch or Numba array in the memory of a GPU."""
    return type(array) is not np.ndarray and (
        hasattr(array, "__cuda_array_interface__") or hasattr(array, "copy_to_host")
    )


def check_numbers(array: Array) -> None:
    """Raise `ImageError` if the array is empty, or holds anything but booleans, integers or floats."""
    if array.size == 0:
        raise ImageError(f"the image is empty, with shape {array.shape}: check how it was cropped")
    if array.dtype.kind not in "buif":
        raise ImageError(f"an image holds integers or floats, not {array.dtype}: for a file, use read_image")


def as_levels(array: Array) -> Array:
    """Convert to C-ordered uint8, uint16, uint32, float32 or float64, keeping the differences between pixels exactly.

    Signed and 64-bit integers get the narrowest type that holds them, after a shift if some are negative. Booleans
    become 0 and 255.
    """
    check_numbers(array)
    if array.dtype in _UNSIGNED:
        return np.ascontiguousarray(array)
    kind = array.dtype.kind
    if kind == "f":
        peak = max(-float(array.min()), float(array.max()))
        if not np.isfinite(peak):
            raise ImageError("the image holds NaN or infinity: fill those pixels, as with numpy.nan_to_num")
        needs_double = array.itemsize > 4 or peak > _LARGEST_FLOAT32
        return np.ascontiguousarray(array, np.float64 if needs_double else np.float32)
    if kind == "b":
        return np.where(np.ascontiguousarray(array), np.uint8(255), np.uint8(0))
    if kind == "u" and array.itemsize <= 4:
        return np.ascontiguousarray(array, array.dtype.newbyteorder("="))
    lowest, highest = int(array.min()), int(array.max())
    lowest = lowest if lowest < 0 or highest >= 1 << 32 else 0
    narrowest = np.min_scalar_type(highest - lowest)
    shifted = np.ascontiguousarray(array.astype(narrowest) - np.array(lowest).astype(narrowest))
    return shifted if narrowest in _UNSIGNED else shifted.astype(np.float64)


def float_type_for(array: Array) -> type[np.floating]:
    """Return the type in which scikit-image would give results: float32 for float16 and float32, or else float64."""
    return np.float32 if array.dtype.kind == "f" and array.itemsize <= 4 else np.float64


def white_level(kind: np.dtype[Any]) -> float:
    """Return the value that a dtype implies for white: 1 for floats, and otherwise its greatest."""
    return 1.0 if kind.kind == "f" else float(np.iinfo(kind).max)


def to_grey(image: Array) -> Array:
    """Return the luma. That of uint8 or uint16 colour is 256 times as large, in a wider type, so nothing is rounded."""
    if image.ndim == 2:
        return image
    weights = LUMA_BY_TYPE[image.dtype]
    grey = np.empty(image.shape[:2], weights.dtype)
    mix_colours(image.reshape(-1), weights, grey.reshape(-1))
    return grey


def to_planes(image: Array) -> Array:
    """From (H, W) or (H, W, channels) to C-ordered (channels, H, W)."""
    if image.ndim == 2:
        return image[np.newaxis]
    if image.shape[2] != 3:
        return np.ascontiguousarray(np.moveaxis(image, 2, 0))
    planes = np.empty((3, *image.shape[:2]), image.dtype)
    split_colours(image.reshape(-1), planes.reshape(3, -1))
    return planes


def to_byte_scale(image: Array) -> Array:
    """Rescale so that white is 255, as uint8 or unrounded float32.

    An 8-bit picture gives its own whole numbers again, whatever type it was stored in.
    """
    if image.dtype == np.uint8:
        return image
    if image.dtype.kind == "u":
        return image.astype(np.float32) / np.float32(white_level(image.dtype) / 255)
    return np.asarray(image * 255, np.float32)
