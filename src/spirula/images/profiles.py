"""Convert colours to sRGB through an ICC profile. LittleCMS is the reference for the result."""

import io
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache, partial

import imagecodecs
import numpy as np
from PIL import Image

from spirula.aliases import Array
from spirula.kernels.pixels import change_primaries

type Transform = Callable[[Array], Array]  # of C-ordered (H, W, samples)

_PILLOW_MODES = {1: "L", 3: "RGB", 4: "CMYK"}
_SPACES = {1: b"GRAY", 3: b"RGB ", 4: b"CMYK"}
_ROUNDING = 2  # LittleCMS's own rounding may move a colour by this many levels
_LINEAR_STEPS = 1 << 14  # linear light is held in integers, with this many steps from black to white


@lru_cache(maxsize=16)
def profile_transform(profile: bytes, samples: int, kind: str) -> Transform | None:
    """Return a function that converts pixels of `samples` channels and the dtype `kind` to sRGB.

    It returns None if the profile changes nothing, as sRGB's own does, or is broken, or is for another number of
    channels. It also does for floats and signed integers, which are measurements and not colours.
    """
    if kind not in ("uint8", "uint16") or profile[16:20] != _SPACES.get(samples):
        return None
    with suppress(Exception):  # LittleCMS has several ways to reject a profile
        by_pillow = _by_pillow(profile, samples)
        if samples < 4:
            probe = _probe(samples)
            if np.abs(by_pillow(probe) - probe.astype(int)).max() <= _ROUNDING:
                return None
        if samples == 1:  # grey needs only a lookup table
            if kind == "uint8":
                return by_pillow(probe).ravel().take
            return _by_imagecodecs(profile, np.arange(65536, dtype=np.uint16).reshape(1, -1, 1)).ravel().take
        if kind == "uint16":
            return partial(_by_imagecodecs, profile)
        if samples == 3:
            return _by_matrix(profile, by_pillow) or by_pillow
        return by_pillow
    return None


def _probe(samples: int) -> Array:
    """Return a test image of one row, with every grey level or with a lattice of colours."""
    levels = np.arange(0, 256, 1 if samples == 1 else 15, dtype=np.uint8)
    return np.stack(np.meshgrid(*[levels] * samples), axis=-1).reshape(1, -1, samples)


def _by_pillow(profile: bytes, samples: int) -> Transform:
    from PIL import ImageCms

    mode = _PILLOW_MODES[samples]
    transform = ImageCms.buildTransform(io.BytesIO(profile), ImageCms.createProfile("sRGB"), mode, "RGB")

    def apply(colors: Array) -> Array:
        rgb = np.asarray(transform.apply(Image.frombytes(mode, colors.shape[1::-1], colors.data)))
        return rgb[..., 1:2] if samples == 1 else rgb

    return apply


def _by_imagecodecs(profile: bytes, colors: Array) -> Array:
    """Convert 16-bit pixels. Pillow has no 16-bit colour, so this calls LittleCMS through imagecodecs."""
    samples = colors.shape[2]
    screen = imagecodecs.cms_profile("srgb")
    space = _SPACES[samples].decode().strip().lower()
    source = colors[..., 0] if samples == 1 else colors
    rgb: Array = imagecodecs.cms_transform(source, profile, screen, colorspace=space, outcolorspace="rgb", planar=False)
    return rgb[..., 1:2] if samples == 1 else rgb


def _by_matrix(profile: bytes, reference: Transform) -> Transform | None:
    """Return a faster equivalent of `reference`, or None if the profile is more than tone curves and a matrix.

    The profiles of phones and cameras are that simple, and LittleCMS takes several times as long to apply one as
    decoding the JPEG takes. The curves and the matrix are fitted to its results, and then checked against them.
    """
    probe = _probe(3)
    greys = _probe(1).repeat(3, axis=2)
    curves, linear = (_to_linear(_by_imagecodecs(profile, each * np.uint16(257))[0] / 65535) for each in (greys, probe))
    unclipped = ((linear > 0.001) & (linear < 0.999)).all(axis=1)
    matrix = np.linalg.lstsq(curves[probe[0], np.arange(3)][unclipped], linear[unclipped])[0].T
    thresholds = _to_linear((np.arange(255) + 0.5) / 255)
    steps = (np.arange(_LINEAR_STEPS) + 0.5) / _LINEAR_STEPS
    encoding = np.searchsorted(thresholds, steps).astype(np.uint8)
    curves, matrix = (np.rint(each * _LINEAR_STEPS).astype(np.int32, order="C") for each in (curves.T, matrix))

    def apply(colors: Array) -> Array:
        rgb = np.empty_like(colors)
        change_primaries(colors.reshape(-1), curves, matrix, encoding, rgb.reshape(-1))
        return rgb

    # A few outliers are allowed. At the edge of the sRGB gamut, rounding moves a result by several levels, in LittleCMS
    # too.
    return apply if np.quantile(np.abs(apply(probe) - reference(probe).astype(int)), 0.995) <= 1 else None


def _to_linear(srgb: Array) -> Array:
    return np.where(srgb <= 0.04045, srgb / 12.92, ((srgb + 0.055) / 1.055) ** 2.4)
