"""A fingerprint is an image's size, its mean colour and a tiny grey thumbnail. It only proposes copies."""

from functools import lru_cache

import cv2
import numpy as np

from spirula.aliases import Array
from spirula.images.eight_bit import grey_bytes

SIDE = 32  # of the thumbnail
SOURCE_SIDE = 4 * SIDE  # a large picture is first shrunk to this side, and the thumbnail is filtered from that
FINGERPRINT = np.dtype(
    [("shape", "<u4", 2), ("chroma", "<f4", 2), ("low", "<f4"), ("step", "<f4"), ("levels", "u1", (SIDE, SIDE))]
)


def fingerprint(picture: Array, shape: tuple[int, int]) -> bytes:
    """Return an image's fingerprint. `shape` is its true size, and `picture` shows it in 8 bits at any size."""
    grey = grey_bytes(picture)
    if min(grey.shape) > 4 * SOURCE_SIDE:
        grey = cv2.resize(grey, (SOURCE_SIDE,) * 2, interpolation=cv2.INTER_AREA)
    thumbnail = _filters(grey.shape[0]) @ grey.astype(np.float32) @ _filters(grey.shape[1]).T
    # The 256 levels span the thumbnail's own range, so that a faint texture keeps its shades.
    low, step = thumbnail.min(), max(float(np.ptp(thumbnail)), 1) / 255
    red, green, blue = cv2.mean(picture)[:3] if picture.ndim == 3 else (0, 0, 0)
    levels = np.rint((thumbnail - low) / step)
    return np.array((shape, (red - green, blue - green), low, step, levels), FINGERPRINT).tobytes()


def thumbnails(fingerprints: Array) -> Array:
    steps, lows = (fingerprints[name][:, np.newaxis, np.newaxis] for name in ("step", "low"))
    return np.asarray(fingerprints["levels"] * steps + lows)


def oriented(pictures: Array, turn: int, axes: tuple[int, int] = (0, 1)) -> Array:
    """Apply one of the eight orientations: 0 to 3 are quarter turns, and 4 to 7 are the same followed by mirroring."""
    quartered = np.rot90(pictures, turn % 4, axes)
    return np.flip(quartered, axes[1]) if turn >= 4 else quartered


@lru_cache(16)
def _filters(length: int) -> Array:
    """Return a Gaussian filter for each pixel of the thumbnail, along a side of `length` pixels.

    Box filters would alias a fine weave, and differently in each crop.
    """
    offsets = (np.arange(length) + 0.5) * SIDE / length - (np.arange(SIDE)[:, np.newaxis] + 0.5)
    weights = np.exp(-0.5 * np.minimum((offsets / max(0.6, 0.5 * SIDE / length)) ** 2, 60))
    return np.asarray(weights / weights.sum(axis=1, keepdims=True), np.float32)
