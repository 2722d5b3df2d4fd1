"""An image as another shot would give it. A model learns such copies, so that it knows them for the same thing."""

from collections.abc import Callable
from typing import NamedTuple

import cv2
import numpy as np

from spirula.aliases import Array
from spirula.classify.lessons import Kind
from spirula.images.arrays import white_level
from spirula.images.bands import PICTURES, band_count

_FAINTEST = 1.5  # of 255 levels; noise or JPEG would leave nothing of a pattern with less spread


class Shot(NamedTuple):
    values: Array  # float32, from 0 to 255
    mask: Array | None


def reshoot(image: Array, mask: Array | None, kind: Kind, random: np.random.Generator) -> Shot | None:
    """A copy of the image's own type, with its mask; or None if the image cannot be changed in that way."""
    (change, least, most), level = _CHANGES[kind], _level(image)
    shot = change(Shot((image / level).astype(np.float32), mask), random.uniform(least, most), random)
    if shot is None or (shot.mask is not None and not shot.mask.any()):
        return None
    values = shot.values * level
    if image.dtype.kind == "f":
        return Shot(values.clip(min(image.min(), 0)).astype(image.dtype, order="C"), shot.mask)
    return Shot(np.rint(values).clip(0, white_level(image.dtype)).astype(image.dtype, order="C"), shot.mask)


def _level(image: Array) -> np.floating:
    """What stands for one of 255 levels. An image that fills little of its type's range has a range of its own."""
    white, peak = white_level(image.dtype), float(np.abs(image).max())
    is_usual = image.dtype == np.uint8 or white / 8 < peak <= white or not peak
    return (np.float32 if image.itemsize < 4 else np.float64)((white if is_usual else peak) / 255)


def _compress(shot: Shot, quality: float, random: np.random.Generator) -> Shot | None:
    if band_count(shot.values) not in PICTURES or shot.values.min() < 0 or _is_faint(shot):
        return None
    order = np.s_[..., ::-1] if shot.values.ndim == 3 else np.s_[..., :]  # OpenCV has blue first
    coded = cv2.imencode(".jpg", np.rint(shot.values[order]).astype(np.uint8), [cv2.IMWRITE_JPEG_QUALITY, int(quality)])
    return Shot(np.asarray(cv2.imdecode(coded[1], cv2.IMREAD_UNCHANGED), np.float32)[order], shot.mask)


def _blur(shot: Shot, sigma: float, random: np.random.Generator) -> Shot:
    return Shot(_filtered(shot, lambda band: cv2.GaussianBlur(band, (0, 0), sigma)), shot.mask)


def _add_noise(shot: Shot, sigma: float, random: np.random.Generator) -> Shot | None:
    values = shot.values
    # A grey picture that was saved as RGB must stay grey.
    shape = (*values.shape[:2], 1) if values.ndim == 3 and (values == values[..., :1]).all() else values.shape
    return None if _is_faint(shot) else Shot(values + sigma * random.standard_normal(shape, np.float32), shot.mask)


def _blur_and_add_noise(shot: Shot, sigma: float, random: np.random.Generator) -> Shot | None:
    """As a soft lens before a noisy sensor. The noise then fills the finest scales, as neither change alone does."""
    return _add_noise(_blur(shot, sigma, random), random.uniform(1.5, 5), random)


def _shrink(shot: Shot, scale: float, random: np.random.Generator) -> Shot:
    shape = [max(round(side * scale), 1) for side in shot.values.shape[1::-1]]
    small = _moved(shot, lambda band: cv2.resize(band, shape, interpolation=cv2.INTER_AREA))
    # A picture that is shrunk is often saved as JPEG too.
    saved = _compress(small, random.uniform(60, 85), random) if random.random() < 0.5 else None
    return small if saved is None else saved


def _slant(shot: Shot, zoom: float, random: np.random.Generator) -> Shot:
    """From nearer, and at an angle."""
    shape, turn = np.array(shot.values.shape[1::-1]), cv2.getRotationMatrix2D((0, 0), random.uniform(0, 180), 1)[:, :2]
    stretch = turn.T @ np.diag([zoom * 1.15, zoom / 1.15]) @ turn
    warp = np.c_[stretch, (np.eye(2) - stretch) @ (shape - 1) / 2]
    flags, border = cv2.INTER_CUBIC, cv2.BORDER_REFLECT
    return _moved(shot, lambda band: cv2.warpAffine(band, warp, shape.tolist(), flags=flags, borderMode=border))


def _light_from_aside(shot: Shot, strength: float, random: np.random.Generator) -> Shot:
    """Brightness is taken for height, so slopes that face the light gain and the others lose."""
    angle, smooth = random.uniform(0, 2 * np.pi), _blur(shot, 0.8, random).values
    down, across = np.gradient(smooth, axis=(0, 1))
    slopes = float(np.cos(angle)) * across + float(np.sin(angle)) * down
    gain = min(_spread(shot) / (_spread(Shot(slopes, shot.mask)) + 1e-9), 3)
    return Shot(shot.values + strength * gain * slopes, shot.mask)


def _harden(shot: Shot, gamma: float, random: np.random.Generator) -> Shot:
    """More contrast, with the same colours and the same mean brightness."""
    grey = np.abs(shot.values).reshape(*shot.values.shape[:2], -1).mean(axis=2)
    gains, where = grey ** (gamma - 1), True if shot.mask is None else shot.mask
    gains *= grey.mean(where=where) / ((grey * gains).mean(where=where) + 1e-20)
    return Shot((shot.values.T * gains.T).T, shot.mask)


def _spread(shot: Shot) -> float:
    return float((shot.values if shot.mask is None else shot.values[shot.mask]).std())


def _is_faint(shot: Shot) -> bool:
    return _spread(shot) < _FAINTEST


def _filtered(shot: Shot, change: Callable[[Array], Array]) -> Array:
    """Each band changed alone. What lies outside the mask does not bleed in."""
    bands = np.moveaxis(np.atleast_3d(shot.values), 2, 0)
    if shot.mask is None:
        changed = [change(np.ascontiguousarray(band)) for band in bands]
    else:
        shares = np.maximum(change(shot.mask.astype(np.float32)), 0.1)
        changed = [change(np.ascontiguousarray(band * shot.mask)) / shares for band in bands]
    return changed[0] if shot.values.ndim == 2 else np.dstack(changed)


def _moved(shot: Shot, change: Callable[[Array], Array]) -> Shot:
    return Shot(_filtered(shot, change), None if shot.mask is None else change(shot.mask.astype(np.float32)) > 0.9)


# Each change, with the range of its one setting.
_CHANGES = {
    Kind.JPEG: (_compress, 45, 80),
    Kind.BLUR: (_blur, 0.7, 1.5),
    Kind.NOISE: (_add_noise, 3, 7),
    Kind.BLUR_AND_NOISE: (_blur_and_add_noise, 0.7, 1.3),
    Kind.RESOLUTION: (_shrink, 0.45, 0.75),
    Kind.SLANT: (_slant, 1.2, 1.9),
    Kind.LIGHT: (_light_from_aside, 0.4, 0.8),
    Kind.TONE: (_harden, 1.4, 2.0),
}
