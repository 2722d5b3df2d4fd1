"""Data augmentation: simulate another photograph of the same surface, by a worse camera or in another setting."""

from collections.abc import Callable
from typing import NamedTuple

import cv2
import numpy as np

from spirula.aliases import Array
from spirula.classify.samples import Kind
from spirula.images.arrays import white_level
from spirula.images.bands import GREY_OR_RGB, band_count

_FAINTEST = 1.5  # a standard deviation, in 255 levels; noise or JPEG would wipe out a pattern fainter than this


class Shot(NamedTuple):
    """An image with its mask."""

    values: Array  # float32 from 0 to 255 within this module; `reshoot` returns the original's type and range
    mask: Array | None


def reshoot(image: Array, mask: Array | None, kind: Kind, random: np.random.Generator) -> Shot | None:
    """Return a randomly changed copy of the image, in its own data type, or None if this `kind` does not suit it."""
    change, least, most = _CHANGES[kind]
    level = _level(image)
    shot = change(Shot((image / level).astype(np.float32), mask), random.uniform(least, most), random)
    if shot is None or (shot.mask is not None and not shot.mask.any()):
        return None
    values = shot.values * level
    if image.dtype.kind == "f":
        return Shot(values.clip(min(image.min(), 0)).astype(image.dtype, order="C"), shot.mask)
    return Shot(np.rint(values).clip(0, white_level(image.dtype)).astype(image.dtype, order="C"), shot.mask)


def _level(image: Array) -> np.floating:
    """Return the step in the image's values that corresponds to one of 255 levels.

    That is 1/255 of the type's white, or of the image's own peak if that is far below white, or above it.
    """
    white = white_level(image.dtype)
    peak = float(np.abs(image).max())
    is_usual = image.dtype == np.uint8 or white / 8 < peak <= white or not peak
    precision = np.float32 if image.itemsize < 4 else np.float64
    return precision((white if is_usual else peak) / 255)


def _compress(shot: Shot, quality: float, random: np.random.Generator) -> Shot | None:
    if band_count(shot.values) not in GREY_OR_RGB or shot.values.min() < 0 or _is_faint(shot):
        return None
    order = np.s_[..., ::-1] if shot.values.ndim == 3 else np.s_[..., :]  # OpenCV has blue first
    coded = cv2.imencode(".jpg", np.rint(shot.values[order]).astype(np.uint8), [cv2.IMWRITE_JPEG_QUALITY, int(quality)])
    return Shot(np.asarray(cv2.imdecode(coded[1], cv2.IMREAD_UNCHANGED), np.float32)[order], shot.mask)


def _blur(shot: Shot, sigma: float, random: np.random.Generator) -> Shot:
    return Shot(_apply_to_bands(shot, lambda band: cv2.GaussianBlur(band, (0, 0), sigma)), shot.mask)


def _add_noise(shot: Shot, sigma: float, random: np.random.Generator) -> Shot | None:
    values = shot.values
    # A grey picture that was saved as RGB must stay grey.
    shape = (*values.shape[:2], 1) if values.ndim == 3 and (values == values[..., :1]).all() else values.shape
    return None if _is_faint(shot) else Shot(values + sigma * random.standard_normal(shape, np.float32), shot.mask)


def _blur_and_add_noise(shot: Shot, sigma: float, random: np.random.Generator) -> Shot | None:
    """Simulate a soft lens and a noisy sensor. Noise then dominates the finest scales, as after neither one alone."""
    return _add_noise(_blur(shot, sigma, random), random.uniform(1.5, 5), random)


def _shrink(shot: Shot, scale: float, random: np.random.Generator) -> Shot:
    shape = [max(round(side * scale), 1) for side in shot.values.shape[1::-1]]
    small = _apply_with_mask(shot, lambda band: cv2.resize(band, shape, interpolation=cv2.INTER_AREA))
    # A picture that is shrunk is often saved as JPEG too.
    saved = _compress(small, random.uniform(60, 85), random) if random.random() < 0.5 else None
    return small if saved is None else saved


def _slant(shot: Shot, zoom: float, random: np.random.Generator) -> Shot:
    """Simulate a nearer camera at an angle: enlarge by `zoom`, and stretch along a random direction."""
    shape = np.array(shot.values.shape[1::-1])
    turn = cv2.getRotationMatrix2D((0, 0), random.uniform(0, 180), 1)[:, :2]
    stretch = turn.T @ np.diag([zoom * 1.15, zoom / 1.15]) @ turn
    warp = np.c_[stretch, (np.eye(2) - stretch) @ (shape - 1) / 2]
    flags, border = cv2.INTER_CUBIC, cv2.BORDER_REFLECT
    return _apply_with_mask(
        shot, lambda band: cv2.warpAffine(band, warp, shape.tolist(), flags=flags, borderMode=border)
    )


def _light_from_aside(shot: Shot, strength: float, random: np.random.Generator) -> Shot:
    """Simulate light from a random side. Brightness is taken for height, so slopes facing the light get brighter."""
    angle = random.uniform(0, 2 * np.pi)
    smooth = _blur(shot, 0.8, random).values
    down, across = np.gradient(smooth, axis=(0, 1))
    slopes = float(np.cos(angle)) * across + float(np.sin(angle)) * down
    gain = min(_deviation(shot) / (_deviation(Shot(slopes, shot.mask)) + 1e-9), 3)
    return Shot(shot.values + strength * gain * slopes, shot.mask)


def _raise_contrast(shot: Shot, gamma: float, random: np.random.Generator) -> Shot:
    """Apply a gamma curve that keeps the colours and the mean brightness."""
    grey = np.abs(shot.values).reshape(*shot.values.shape[:2], -1).mean(axis=2)
    gains = grey ** (gamma - 1)
    where = True if shot.mask is None else shot.mask
    gains *= grey.mean(where=where) / ((grey * gains).mean(where=where) + 1e-20)
    return Shot((shot.values.T * gains.T).T, shot.mask)


def _deviation(shot: Shot) -> float:
    return float((shot.values if shot.mask is None else shot.values[shot.mask]).std())


def _is_faint(shot: Shot) -> bool:
    return _deviation(shot) < _FAINTEST


def _apply_to_bands(shot: Shot, change: Callable[[Array], Array]) -> Array:
    """Apply a linear operation to each band, normalised so that what lies outside the mask does not bleed in."""
    bands = np.moveaxis(np.atleast_3d(shot.values), 2, 0)
    if shot.mask is None:
        changed = [change(np.ascontiguousarray(band)) for band in bands]
    else:
        shares = np.maximum(change(shot.mask.astype(np.float32)), 0.1)
        changed = [change(np.ascontiguousarray(band * shot.mask)) / shares for band in bands]
    return changed[0] if shot.values.ndim == 2 else np.dstack(changed)


def _apply_with_mask(shot: Shot, change: Callable[[Array], Array]) -> Shot:
    """Apply a geometric operation to both the image and its mask."""
    return Shot(
        _apply_to_bands(shot, change), None if shot.mask is None else change(shot.mask.astype(np.float32)) > 0.9
    )


# The function for each kind of copy, with the range from which its parameter is drawn.
_CHANGES = {
    Kind.JPEG: (_compress, 45, 80),
    Kind.BLUR: (_blur, 0.7, 1.5),
    Kind.NOISE: (_add_noise, 3, 7),
    Kind.BLUR_AND_NOISE: (_blur_and_add_noise, 0.7, 1.3),
    Kind.RESOLUTION: (_shrink, 0.45, 0.75),
    Kind.SLANT: (_slant, 1.2, 1.9),
    Kind.LIGHT: (_light_from_aside, 0.4, 0.8),
    Kind.TONE: (_raise_contrast, 1.4, 2.0),
}
