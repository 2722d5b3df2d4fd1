"""Apply an ICC profile, to give sRGB. LittleCMS says what the result is."""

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
_UNSEEN = 2  # levels, by which LittleCMS's own rounding may move a colour
_LIGHT = 1 << 14  # steps from black to white


@lru_cache(maxsize=16)
def profile_transform(profile: bytes, samples: int, kind: str) -> Transform | None:
    """None if the profile changes nothing, as sRGB's does, or if it is broken or describes other samples.

    Floats and signed integers are measurements, to which no profile applies.
    """
    if kind not in ("uint8", "uint16") or profile[16:20] != _SPACES.get(samples):
        return None
    with suppress(Exception):  # LittleCMS has several ways to reject a profile
        by_pillow = _by_pillow(profile, samples)
        if samples < 4 and np.abs(by_pillow(probe := _probe(samples)) - probe.astype(int)).max() <= _UNSEEN:
            return None
        if samples == 1:
            deep_levels = np.arange(65536, dtype=np.uint16).reshape(1, -1, 1)
            return (by_pillow(probe) if kind == "uint8" else _deep(profile, deep_levels)).ravel().take
        if kind == "uint16":
            return partial(_deep, profile)
        return (_by_matrix(profile, by_pillow) if samples == 3 else None) or by_pillow
    return None


def _probe(samples: int) -> Array:
    """Every grey, or a lattice of colours, as an image of one row."""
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


def _deep(profile: bytes, colors: Array) -> Array:
    """Pillow has no 16-bit colour, so imagecodecs calls the same library."""
    samples, screen = colors.shape[2], imagecodecs.cms_profile("srgb")
    space = _SPACES[samples].decode().strip().lower()
    source = colors[..., 0] if samples == 1 else colors
    rgb: Array = imagecodecs.cms_transform(source, profile, screen, colorspace=space, outcolorspace="rgb", planar=False)
    return rgb[..., 1:2] if samples == 1 else rgb


def _by_matrix(profile: bytes, reference: Transform) -> Transform | None:
    """A quicker twin of `reference`, if the profile is just curves and primaries, as those of phones and cameras are.

    LittleCMS takes several times as long as decoding a JPEG file does. The twin is fitted to its results.
    """
    probe, greys = _probe(3), _probe(1).repeat(3, axis=2)
    curves, light = (_to_light(_deep(profile, each * np.uint16(257))[0] / 65535) for each in (greys, probe))
    unclipped = ((light > 0.001) & (light < 0.999)).all(axis=1)
    matrix = np.linalg.lstsq(curves[probe[0], np.arange(3)][unclipped], light[unclipped])[0].T
    thresholds, steps = _to_light((np.arange(255) + 0.5) / 255), (np.arange(_LIGHT) + 0.5) / _LIGHT
    encoding = np.searchsorted(thresholds, steps).astype(np.uint8)
    curves, matrix = (np.rint(each * _LIGHT).astype(np.int32, order="C") for each in (curves.T, matrix))

    def apply(colors: Array) -> Array:
        change_primaries(colors.reshape(-1), curves, matrix, encoding, (rgb := np.empty_like(colors)).reshape(-1))
        return rgb

    # At the very edge of sRGB's colours, rounding decides several levels, in LittleCMS too.
    return apply if np.quantile(np.abs(apply(probe) - reference(probe).astype(int)), 0.995) <= 1 else None


def _to_light(srgb: Array) -> Array:
    return np.where(srgb <= 0.04045, srgb / 12.92, ((srgb + 0.055) / 1.055) ** 2.4)
