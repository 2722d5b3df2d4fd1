"""Whether two files show the same picture: after alignment, their colours and their details must both agree."""

from typing import NamedTuple

import cv2
import numpy as np

from spirula.aliases import Array
from spirula.errors import SpirulaError
from spirula.images.display import for_display
from spirula.images.raster import open_image

_SIDE = 192
_ROUGH_SIDES = (24, 64)  # for aligning
_LEAST_CORRELATION = 0.85
_LEAST_OVERLAP = 0.65  # of either picture
_COLOR_TOLERANCE = 12  # levels, on average
_FLAT = 0.3  # levels of detail, below which only colour is left to compare


class Miniature(NamedTuple):
    rgb: Array
    rough: list[Array]
    aspect: float
    shorter_side: int


def miniature(path: str) -> Miniature | None:
    try:
        image = open_image(path)
        if image.pages > 1:  # a likeness of the first pages says nothing of the others
            return None
        shown = for_display(image, 4 * _SIDE)
    except SpirulaError:  # it has changed since the last update
        return None
    rgb = cv2.resize(shown, (_SIDE, _SIDE), interpolation=cv2.INTER_AREA)
    rough = [cv2.resize(_grey(rgb), (side, side), interpolation=cv2.INTER_AREA) for side in _ROUGH_SIDES]
    return Miniature(rgb, rough, image.width / image.height, min(image.width, image.height))


def are_copies(first: Miniature | None, second: Miniature | None) -> bool:
    if first is None or second is None or abs(np.log(first.aspect / second.aspect)) > 0.25:
        return False
    if max(first.rough[-1].std(), second.rough[-1].std()) < _FLAT:
        return bool(cv2.absdiff(first.rgb, second.rgb).mean() < 1)
    if (warp := _alignment(first, second)) is None:
        return False
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    moved = cv2.warpAffine(second.rgb, warp, (_SIDE, _SIDE), flags=flags, borderMode=cv2.BORDER_REPLICATE)
    shared = cv2.warpAffine(np.ones((_SIDE, _SIDE), np.uint8), warp, (_SIDE, _SIDE), flags=flags)
    if shared.mean() * min(1, abs(np.linalg.det(warp[:, :2]))) < _LEAST_OVERLAP:
        return False
    inside = cv2.erode(shared, np.ones((9, 9), np.uint8), borderValue=[0]).view(bool)
    colors = cv2.absdiff(cv2.blur(first.rgb, (9, 9)), cv2.blur(moved, (9, 9)))[inside].mean()
    blur = max(1.0, _SIDE / min(first.shorter_side, second.shorter_side))
    details = [_details(each, blur)[inside] for each in (first.rgb, moved)]
    return bool(colors < _COLOR_TOLERANCE and _correlation(*details) > _LEAST_CORRELATION)


def _alignment(first: Miniature, second: Miniature) -> Array | None:
    """The affine map from the first miniature into the second, found from rough to fine."""
    if _correlation(first.rough[0], second.rough[0]) < 0.2:
        return None
    warp, side = np.eye(2, 3, dtype=np.float32), _ROUGH_SIDES[0]
    stop = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 20, 1e-3)
    for one, other in zip(first.rough, second.rough, strict=True):
        warp, side = _rescaled(warp, len(one) / side), len(one)
        try:
            fit = cv2.findTransformECC(one, other, warp, cv2.MOTION_AFFINE, stop)[0]
        except cv2.error:  # it did not converge
            return None
        if fit < 0.85:
            return None
    return _rescaled(warp, _SIDE / side)


def _rescaled(warp: Array, factor: float) -> Array:
    linear, offset = warp[:, :2], (factor - 1) / 2  # of the pixels' centres
    return np.c_[linear, warp[:, 2] * factor + offset * (1 - linear.sum(axis=1))].astype(np.float32)  # type: ignore[no-any-return]


def _details(rgb: Array, blur: float) -> Array:
    grey = _grey(rgb)
    return cv2.subtract(cv2.GaussianBlur(grey, (0, 0), blur), cv2.GaussianBlur(grey, (0, 0), 3 * blur))


def _grey(rgb: Array) -> Array:
    return cv2.cvtColor(rgb.astype(np.float32), cv2.COLOR_RGB2GRAY)


def _correlation(one: Array, other: Array) -> float:
    one, other = (one - one.mean()).ravel(), (other - other.mean()).ravel()
    return float(one @ other / (np.linalg.norm(one) * np.linalg.norm(other) + 1e-12))
