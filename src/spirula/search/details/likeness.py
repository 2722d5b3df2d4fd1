"""Whether an image's pixels bear out the place that a piece's points propose."""

from typing import NamedTuple

import cv2
import numpy as np

from spirula.aliases import Array
from spirula.images.eight_bit import grey_bytes, rgb_bytes, shrunk

_LEAST_SHOWN = 0.6  # of the piece, within the image
_MOST_STRAIN = 0.2  # by which the pixels may stretch the points' placement
_UNLIKE, _MOST_UNLIKE = 0.7, 0.05  # a local correlation; the share of either's detail that may fall below it
_GREY, _OTHER_COLOR = 3, 14  # levels of chroma


class Part(NamedTuple):
    """The pixels of a piece that are compared."""

    picture: Array
    mask: Array  # from 0 to 1
    is_cut_out: bool = False  # if so, it lies on black, and is laid over the ground that the image has round it

    def shrunk(self, side: int) -> Part:
        return Part(shrunk(self.picture, side), shrunk(self.mask.astype(np.float32), side), self.is_cut_out)


def compare(part: Part, other: Array, placement: Array) -> tuple[float, Array]:
    """The correlation of their details, or 0 if they differ somewhere; and the placement, refined by the pixels."""
    covered: Array = (part.mask > 0.5).view(np.uint8)
    covered = cv2.dilate(covered, np.ones((5, 5), np.uint8)) if part.is_cut_out else covered

    def seen(picture: Array, border: int = cv2.BORDER_REPLICATE) -> Array:
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        return cv2.warpAffine(picture, placement[:2], covered.shape[::-1], flags=flags, borderMode=border)

    def shared() -> Array:
        return covered & seen(np.ones(other.shape[:2], np.uint8), cv2.BORDER_CONSTANT)

    def pictures() -> tuple[Array, Array]:
        scene = seen(other)
        if not part.is_cut_out:
            return part.picture, scene
        ground = _blurred(rgb_bytes(scene), np.dstack([part.mask < 0.02] * 3), 3)
        return cv2.convertScaleAbs(rgb_bytes(part.picture) + (1 - part.mask[..., np.newaxis]) * ground), scene

    inside: Array = shared()
    if inside.sum() < _LEAST_SHOWN * covered.sum() or not inside.any():
        return 0, placement
    one, two = (_details(each, inside) for each in pictures())
    try:
        stop, start = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 10, 2e-3), np.eye(2, 3, dtype=np.float32)
        step = cv2.findTransformECC(one, two, start, cv2.MOTION_AFFINE, stop, inside, 3)[1]
    except cv2.error:  # it did not converge
        return 0, placement
    placement = placement @ np.vstack([step, [0, 0, 1]])
    inside = np.asarray(cv2.erode(shared(), np.ones((3, 3), np.uint8)), np.uint8)
    if np.abs(step - np.eye(2, 3))[:, :2].max() > _MOST_STRAIN or not (inside & (part.mask > 0.5)).any():
        return 0, placement
    piece, scene = pictures()
    one, two = _details(piece, inside), _details(scene, inside)
    if _unlike_share(one, two) > _MOST_UNLIKE or _is_another_color(piece, scene, inside & (part.mask > 0.5)):
        return 0, placement
    return float(np.vdot(one, two) / (np.linalg.norm(one) * np.linalg.norm(two) + 1e-6)), placement


def _blurred(picture: Array, inside: Array, blur: float) -> Array:
    """From the pixels `inside` alone."""
    weights = inside.astype(np.float32)
    total, weight = (cv2.GaussianBlur(each, (0, 0), blur) for each in (picture * weights, weights))
    return np.asarray(total / (weight + 1e-6))


def _details(picture: Array, inside: Array) -> Array:
    """Without the finest grain or the shading."""
    grey = grey_bytes(picture)
    return np.asarray((_blurred(grey, inside, 0.8) - _blurred(grey, inside, 3)) * inside)


def _unlike_share(one: Array, two: Array) -> float:
    """Another word in the same frame correlates well as a whole, and not where the word is."""
    products, energy, other_energy = (cv2.GaussianBlur(each, (0, 0), 2.5) for each in (one * two, one * one, two * two))
    is_unlike = products < _UNLIKE * np.sqrt(energy * other_energy)
    return max(float(each[is_unlike].sum() / (each.sum() + 1e-6)) for each in (energy, other_energy))


def _is_another_color(own: Array, other: Array, inside: Array) -> bool:
    """A grey picture may stand for any colours, and a paler one for the same hues."""
    chromas = (cv2.cvtColor(rgb_bytes(each), cv2.COLOR_RGB2YCrCb)[..., 1:] for each in (own, other))
    one, two = (_blurred(each, np.dstack([inside] * 2), 2)[inside > 0] - 128 for each in chromas)
    if min(np.abs(one).max(), np.abs(two).max()) < _GREY:
        return False
    gain = np.clip(np.vdot(one, two) / np.vdot(one, one), 0.6, 1.6)
    return bool(np.linalg.norm(gain * one - two, axis=1).mean() > _OTHER_COLOR)
