"""Tell apart and check the images that users pass, and bring arrays to the few forms that kernels take."""

import os
from typing import Any, TypeGuard

import numpy as np

from spirula.aliases import Array, FilePath
from spirula.errors import ImageError
from spirula.kernels.pixels import mix_colours, split_colours

# The multiples of this, modulo 1, fill the interval evenly and never repeat. Stored vectors depend on its exact digits.
GOLDEN_FRACTION = 0.6180339887

_UNSIGNED = tuple(map(np.dtype, (np.uint8, np.uint16, np.uint32)))
_FLOATS = tuple(map(np.dtype, (np.float32, np.float64)))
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


def is_pillow(source: object) -> bool:
    return hasattr(source, "getexif")


def is_on_card(array: Any) -> bool:
    """Whether it is an array of CuPy, PyTorch or Numba in a GPU's memory."""
    return type(array) is not np.ndarray and (
        hasattr(array, "__cuda_array_interface__") or hasattr(array, "copy_to_host")
    )


def check_numbers(array: Array) -> None:
    if array.size == 0:
        raise ImageError(f"the image is empty, with shape {array.shape}: check how it was cropped")
    if array.dtype.kind not in "buif":
        raise ImageError(f"an image holds integers or floats, not {array.dtype}: for a file, use read_image")


def as_levels(array: Array) -> Array:
    """The same differences between pixels, exactly, as C-ordered uint8, uint16, uint32, float32 or float64.

    Other integers take the narrowest type that holds them, and are raised by a constant if some are negative.
    """
    check_numbers(array)
    if array.dtype in _UNSIGNED:
        return np.ascontiguousarray(array)
    kind = array.dtype.kind
    if kind == "f":
        peak = max(-float(array.min()), float(array.max()))
        if not np.isfinite(peak):
            raise ImageError("the image holds NaN or infinity: fill those pixels, as with numpy.nan_to_num")
        return np.ascontiguousarray(array, _FLOATS[array.itemsize > 4 or peak > _LARGEST_FLOAT32])
    if kind == "b":
        return np.where(np.ascontiguousarray(array), np.uint8(255), np.uint8(0))
    if kind == "u" and array.itemsize <= 4:
        return np.ascontiguousarray(array, array.dtype.newbyteorder("="))
    lowest, highest = int(array.min()), int(array.max())
    lowest = lowest if lowest < 0 or highest >= 1 << 32 else 0
    narrowest = np.min_scalar_type(highest - lowest)
    raised = np.ascontiguousarray(array.astype(narrowest) - np.array(lowest).astype(narrowest))
    return raised if narrowest in _UNSIGNED else raised.astype(np.float64)


def float_type_for(array: Array) -> type[np.floating]:
    """Return the type in which scikit-image would give results: float32 for float16 and float32, or else float64."""
    return np.float32 if array.dtype.kind == "f" and array.itemsize <= 4 else np.float64


def white_level(kind: np.dtype[Any]) -> float:
    return 1.0 if kind.kind == "f" else float(np.iinfo(kind).max)


def to_grey(image: Array) -> Array:
    """Luma, in a wider integer type where needed, so that no form of a picture is rounded."""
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
    """Levels from 0 to 255, as uint8 or unrounded float32. Every form of an 8-bit picture gives whole numbers."""
    if image.dtype == np.uint8:
        return image
    if image.dtype.kind == "u":
        return image.astype(np.float32) / np.float32(white_level(image.dtype) / 255)
    return np.asarray(image * 255, np.float32)
