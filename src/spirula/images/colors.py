"""From the colours that a file stores to grey or sRGB."""

import io
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache

import imagecodecs
import numpy as np
from PIL import Image

from spirula.aliases import Array
from spirula.images.arrays import white_level

_PILLOW_MODES = {1: "L", 3: "RGB", 4: "CMYK"}
_PROFILE_SPACES = {1: b"GRAY", 3: b"RGB ", 4: b"CMYK"}


def to_grey_or_srgb(colors: Array, model: str, profile: bytes | None) -> Array:
    """From (H, W, samples) without alpha to (H, W, 1) or (H, W, 3), in the same type."""
    if model == "lab":
        return _from_lab(colors)
    if model == "inverted":
        colors = colors.dtype.type(white_level(colors.dtype)) - colors
    if (transform := profile_transform(profile, colors.shape[2], colors.dtype.name) if profile else None) is not None:
        return transform(np.ascontiguousarray(colors))
    return _from_inks(colors) if model == "cmyk" else colors


@lru_cache(maxsize=16)
def profile_transform(profile: bytes, samples: int, kind: str) -> Callable[[Array], Array] | None:
    """None if the profile changes nothing, as sRGB's does, or if it is broken or describes other samples.

    Floats and signed integers are measurements, to which no profile applies.
    """
    if kind not in ("uint8", "uint16") or profile[16:20] != _PROFILE_SPACES.get(samples):
        return None
    with suppress(Exception):  # LittleCMS has several ways to reject a profile
        eight_bit = _eight_bit_transform(profile, samples)
        levels = np.arange(256) if samples == 1 else np.r_[0:256:15]
        probe = (
            np.stack(np.meshgrid(*[levels] * min(samples, 3)), axis=-1).astype(np.uint8).reshape(1, -1, min(samples, 3))
        )
        if samples < 4 and np.abs(eight_bit(probe) - probe.astype(int)).max() <= 2:
            return None
        if samples == 1:
            table = (
                eight_bit(probe)
                if kind == "uint8"
                else _deep(np.arange(65536, dtype=np.uint16).reshape(1, -1, 1), profile)
            )
            return table.ravel().take
        return eight_bit if kind == "uint8" else lambda colors: _deep(colors, profile)
    return None


def _eight_bit_transform(profile: bytes, samples: int) -> Callable[[Array], Array]:
    from PIL import ImageCms

    mode = _PILLOW_MODES[samples]
    transform = ImageCms.buildTransform(io.BytesIO(profile), ImageCms.createProfile("sRGB"), mode, "RGB")

    def apply(colors: Array) -> Array:
        rgb = np.asarray(transform.apply(Image.frombytes(mode, colors.shape[1::-1], colors.data)))
        return rgb[..., 1:2] if samples == 1 else rgb

    return apply


def _deep(colors: Array, profile: bytes) -> Array:
    """Pillow has no 16-bit colour, so imagecodecs calls the same library."""
    samples, screen = colors.shape[2], imagecodecs.cms_profile("srgb")
    space = _PROFILE_SPACES[samples].decode().strip().lower()
    source = colors[..., 0] if samples == 1 else colors
    rgb: Array = imagecodecs.cms_transform(source, profile, screen, colorspace=space, outcolorspace="rgb", planar=False)
    return rgb[..., 1:2] if samples == 1 else rgb


def _from_inks(inks: Array) -> Array:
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
