"""Convert the colours that a file stores to grey or sRGB."""

import numpy as np
from PIL import Image

from spirula.aliases import Array
from spirula.images.arrays import white_level
from spirula.images.profiles import profile_transform


def to_grey_or_srgb(colors: Array, model: str, profile: bytes | None) -> Array:
    """Convert samples of shape (H, W, samples), without alpha, to (H, W, 1) or (H, W, 3) of the same dtype."""
    if model == "lab":
        return _from_lab(colors)
    if model == "inverted":
        colors = colors.dtype.type(white_level(colors.dtype)) - colors
    transform = profile_transform(profile, colors.shape[2], colors.dtype.name) if profile else None
    if transform is not None:
        return transform(np.ascontiguousarray(colors))
    return _from_cmyk(colors) if model == "cmyk" else colors


def _from_cmyk(inks: Array) -> Array:
    if inks.dtype == np.uint8:
        return _by_pillow(inks, "CMYK")
    white = white_level(inks.dtype)
    light = (white - inks[..., :3]) * (1 - inks[..., 3:] / white)
    return np.asarray(light if inks.dtype.kind == "f" else np.rint(light), inks.dtype)


def _from_lab(lab: Array) -> Array:
    if lab.dtype == np.uint8:
        return _by_pillow(lab, "LAB")
    import cv2

    scaled = np.dstack([lab[..., 0] * (100 / 65535), lab[..., 1:].astype(np.int16) / 256]).astype(np.float32)
    rgb: Array = np.rint(cv2.cvtColor(scaled, cv2.COLOR_Lab2RGB) * 65535).astype(np.uint16)
    return rgb


def _by_pillow(colors: Array, mode: str) -> Array:
    return np.asarray(Image.frombytes(mode, colors.shape[1::-1], colors.tobytes()).convert("RGB"))
