"""Verify on an image's pixels the location that a piece's points propose."""

from typing import NamedTuple

import cv2
import numpy as np

from spirula.aliases import Array
from spirula.images.eight_bit import grey_bytes, rgb_bytes, shrunk

_LEAST_SHOWN = 0.6  # this fraction of the piece must lie within the image
_MOST_STRETCH = 0.2  # how far aligning the pixels may deform the transform that the points gave
_MISMATCH = 0.7  # a local correlation below this is a mismatch
_MOST_MISMATCHED = 0.05  # the share of either picture's energy that may lie in mismatches
_GREY = 3  # a picture with fewer levels of chroma is grey
_OTHER_COLOR = 14  # a mean difference of more levels of chroma is another colour


class Template(NamedTuple):
    """A piece's pixels, and a mask of those that are compared."""

    picture: Array
    mask: Array  # from 0 to 1
    is_cut_out: bool = False  # if so, its background is black, and is filled in from the image before comparing

    def shrunk(self, side: int) -> Template:
        return Template(shrunk(self.picture, side), shrunk(self.mask.astype(np.float32), side), self.is_cut_out)


def compare(template: Template, other: Array, transform: Array) -> tuple[float, Array]:
    """Return the correlation of the template with the image `other`, and the transform refined on their pixels.

    `transform` maps the template's coordinates to the image's. The correlation is 0 if they clearly differ anywhere.
    """
    covered: Array = (template.mask > 0.5).view(np.uint8)
    covered = cv2.dilate(covered, np.ones((5, 5), np.uint8)) if template.is_cut_out else covered

    def warped(picture: Array, border: int = cv2.BORDER_REPLICATE) -> Array:
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        return cv2.warpAffine(picture, transform[:2], covered.shape[::-1], flags=flags, borderMode=border)

    def shared() -> Array:
        return covered & warped(np.ones(other.shape[:2], np.uint8), cv2.BORDER_CONSTANT)

    def pictures() -> tuple[Array, Array]:
        scene = warped(other)
        if not template.is_cut_out:
            return template.picture, scene
        background = _blurred(rgb_bytes(scene), np.dstack([template.mask < 0.02] * 3), 3)
        return cv2.convertScaleAbs(
            rgb_bytes(template.picture) + (1 - template.mask[..., np.newaxis]) * background
        ), scene

    inside: Array = shared()
    if inside.sum() < _LEAST_SHOWN * covered.sum() or not inside.any():
        return 0, transform
    one, two = (_band_pass(each, inside) for each in pictures())
    try:
        stop, start = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 10, 2e-3), np.eye(2, 3, dtype=np.float32)
        step = cv2.findTransformECC(one, two, start, cv2.MOTION_AFFINE, stop, inside, 3)[1]
    except cv2.error:  # it did not converge
        return 0, transform
    transform = transform @ np.vstack([step, [0, 0, 1]])
    inside = np.asarray(cv2.erode(shared(), np.ones((3, 3), np.uint8)), np.uint8)
    if np.abs(step - np.eye(2, 3))[:, :2].max() > _MOST_STRETCH or not (inside & (template.mask > 0.5)).any():
        return 0, transform
    piece, scene = pictures()
    one, two = _band_pass(piece, inside), _band_pass(scene, inside)
    if _mismatched_share(one, two) > _MOST_MISMATCHED or _is_another_color(
        piece, scene, inside & (template.mask > 0.5)
    ):
        return 0, transform
    return float(np.vdot(one, two) / (np.linalg.norm(one) * np.linalg.norm(two) + 1e-6)), transform


def _blurred(picture: Array, inside: Array, blur: float) -> Array:
    """Blur a picture, using only the pixels that `inside` marks."""
    weights = inside.astype(np.float32)
    total, weight = (cv2.GaussianBlur(each, (0, 0), blur) for each in (picture * weights, weights))
    return np.asarray(total / (weight + 1e-6))


def _band_pass(picture: Array, inside: Array) -> Array:
    """Remove the finest grain and the shading."""
    grey = grey_bytes(picture)
    return np.asarray((_blurred(grey, inside, 0.8) - _blurred(grey, inside, 3)) * inside)


def _mismatched_share(one: Array, two: Array) -> float:
    """Return the share of the energy that lies where the two do not correlate, in whichever has more.

    Another word in the same frame correlates well overall, but not where the word is.
    """
    products, energy, other_energy = (cv2.GaussianBlur(each, (0, 0), 2.5) for each in (one * two, one * one, two * two))
    is_mismatched = products < _MISMATCH * np.sqrt(energy * other_energy)
    return max(float(each[is_mismatched].sum() / (each.sum() + 1e-6)) for each in (energy, other_energy))


def _is_another_color(own: Array, other: Array, inside: Array) -> bool:
    """Whether the colours differ. A grey picture matches any colours, and a paler one matches the same hues."""
    chromas = (cv2.cvtColor(rgb_bytes(each), cv2.COLOR_RGB2YCrCb)[..., 1:] for each in (own, other))
    one, two = (_blurred(each, np.dstack([inside] * 2), 2)[inside > 0] - 128 for each in chromas)
    if min(np.abs(one).max(), np.abs(two).max()) < _GREY:
        return False
    gain = np.clip(np.vdot(one, two) / np.vdot(one, one), 0.6, 1.6)
    return bool(np.linalg.norm(gain * one - two, axis=1).mean() > _OTHER_COLOR)
