"""Check the arrays that users pass, and bring them to the few forms that kernels take."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from spirula.aliases import Array
from spirula.errors import ImageError
from spirula.kernels.pixels import mix_colours, split_colours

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


def as_image(image: ArrayLike) -> Array:
    """A checked array of shape (H, W) or (H, W, 3). Transparent pixels are laid over white."""
    array = np.asarray(image)
    if array.ndim != 2 and not (array.ndim == 3 and array.shape[2] in (1, 3, 4)):
        raise ImageError(
            f"an image has the shape (H, W), (H, W, 3) or (H, W, 4), not {array.shape}: "
            "put the channels last, and pass several images as a list"
        )
    array = as_levels(array)
    if array.ndim == 2 or array.shape[2] == 3:
        return array
    return array[..., 0] if array.shape[2] == 1 else over_white(array)


def as_levels(array: Array) -> Array:
    """The same differences between pixels, exactly, as C-ordered uint8, uint16, uint32, float32 or float64.

    Other integers take the narrowest type that holds them, and are raised by a constant if some are negative.
    """
    if array.size == 0:
        raise ImageError(f"the image is empty, with shape {array.shape}: check how it was cropped")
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
    if kind not in "iu":
        raise ImageError(f"an image holds integers or floats, not {array.dtype}: for a file, use read_image")
    lowest, highest = int(array.min()), int(array.max())
    lowest = lowest if lowest < 0 or highest >= 1 << 32 else 0
    narrowest = np.min_scalar_type(highest - lowest)
    raised = np.ascontiguousarray(array.astype(narrowest) - np.array(lowest).astype(narrowest))
    return raised if narrowest in _UNSIGNED else raised.astype(np.float64)


def as_mask(mask: ArrayLike | None, image: Array) -> Array | None:
    """A C-ordered boolean mask of the image's height and width. Every value but 0 covers its pixel."""
    if mask is None:
        return None
    array = np.asarray(mask)
    if array.shape != image.shape[:2]:
        raise ImageError(f"the mask has the shape {array.shape}: it must match the image's {image.shape[:2]}")
    if array.dtype.kind not in "buif" or (array.dtype.kind == "f" and np.isnan(array).any()):
        raise ImageError("the mask must hold booleans or numbers, without NaN")
    covered = np.ascontiguousarray(array != 0)
    if not covered.any():
        raise ImageError("the mask is empty: mark the pixels to describe with values other than 0")
    return covered


def white_level(kind: np.dtype[Any]) -> float:
    return 1.0 if kind.kind == "f" else float(np.iinfo(kind).max)


def over_white(image: Array, premultiplied: bool = False) -> Array:
    """Remove the last channel, alpha, as a viewer does: the colours under transparent pixels are arbitrary."""
    colours, alpha, white = image[..., :-1], image[..., -1:], white_level(image.dtype)
    if alpha.min() < white:
        opacity = alpha / np.result_type(image.dtype, np.float32).type(white)
        mixed = (colours if premultiplied else colours * opacity) + (1 - opacity) * white
        colours = mixed if image.dtype.kind == "f" else np.rint(mixed).clip(0, white).astype(image.dtype)
    return np.ascontiguousarray(colours[..., 0] if colours.shape[2] == 1 else colours)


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
    peak = max(-float(image.min()), float(image.max()))
    scaled: Array = image * (255 if peak < 1e9 else 255 / peak)
    return scaled.astype(np.float32, copy=False)
