"""A piece that is looked for, and the check of its pixels against the place that its points propose."""

from typing import NamedTuple

import cv2
import numpy as np

from spirula.aliases import Array, Box
from spirula.errors import ImageError
from spirula.images.display import as_picture
from spirula.images.eight_bit import grey_bytes, rgb_bytes, shrunk
from spirula.images.raster import Raster
from spirula.search.details.matching import Consensus
from spirula.search.details.points import LONGEST_SIDE, Points

_SMALLEST_SIDE = 16
_ENLARGED_SIDE, _LONGEST_SIDE = 160, 640  # a piece of up to the first is doubled, as it may have been halved
_POINTS = 500
_COMPARED_SIDE = 96  # at most, as the root of the area
_LEAST_SHOWN = 0.6  # of the piece, within the image
# The more the points agree, the less the pixels must: a brick wall is much like itself anywhere, but shares few points.
_WEIGHTS, _LEAST_CORRELATIONS = (3, 10), (0.93, 0.7)
_BACKDROP_LEVELS = 12  # by which a plain surround may vary
_GREY, _OTHER_COLOR = 3, 14  # levels of chroma


class Sighting(NamedTuple):
    box: Box
    score: float


class Piece:
    def __init__(self, raster: Raster) -> None:
        self.shape = raster.level_shapes[0]
        if min(self.shape) < _SMALLEST_SIDE:
            raise ImageError(
                f"the piece is {raster.width}×{raster.height} pixels and must be at least "
                f"{_SMALLEST_SIDE}×{_SMALLEST_SIDE}; cut a larger one"
            )
        self._picture, valid = as_picture(raster, _LONGEST_SIDE)
        if valid is not None and valid.any() and self._picture[valid].mean() > 200:
            self._picture[~valid] = 0  # a light logo would not show on white
        side = max(self._picture.shape[:2])
        zoom = 2 if side <= _ENLARGED_SIDE else min(1, _LONGEST_SIDE / side)
        self.points = Points.of(self._picture, self.shape, zoom, _POINTS)
        if len(self.points.codes) < 2:
            raise ImageError("the piece is too plain to be found; cut one with more detail")
        # What surrounds a logo or a turned crop need not be in the image, so the piece is also tried without it.
        masks = [np.ones(self._picture.shape[:2], bool), _without_surround(self._picture), valid]
        self._masks = [each.view(np.uint8) for each in masks if each is not None]

    def locate(self, raster: Raster, match: Consensus) -> Sighting | None:
        """Where the piece is in the raster, if the pixels bear out the matched points."""
        picture = as_picture(raster, LONGEST_SIDE).values
        placement = _resizing(raster.level_shapes[0], picture.shape) @ _placement(match)
        placement = placement @ _resizing(self._picture.shape, self.shape)
        # Both are brought to the coarser of their two resolutions.
        zoom = min(_zoom(placement), 1, _COMPARED_SIDE / np.sqrt(self._masks[0].size))
        own = shrunk(self._picture, max(round(zoom * max(self._picture.shape[:2])), _SMALLEST_SIDE))
        placement = placement @ _resizing(own.shape, self._picture.shape)
        other = shrunk(picture, max(round(max(picture.shape[:2]) / _zoom(placement)), 1))
        placement = _resizing(picture.shape, other.shape) @ placement
        for mask in self._masks:
            covered = cv2.resize(mask, own.shape[1::-1], interpolation=cv2.INTER_NEAREST)
            score, refined = _compare(own, other, placement, covered)
            if score >= np.interp(match.weight, _WEIGHTS, _LEAST_CORRELATIONS):
                outline = _resizing(other.shape, raster.level_shapes[0]) @ refined
                return Sighting(_box(outline, covered, raster.level_shapes[0]), score)
        return None


def _placement(match: Consensus) -> Array:
    """The turn, zoom and shift that fit best, as a 3 × 3 matrix. Points are complex numbers, and a turn is a factor."""
    own, other = (each[:, 0] + 1j * each[:, 1].astype(float) for each in (match.own, match.other))
    factors = match.other[:, 2] / match.own[:, 2] * np.exp(1j * (match.other[:, 3] - match.own[:, 3]))
    trust = (2 * match.own[:, 2]) ** 2  # a point's own scale and angle count as would a second point so far away
    offsets = own - own.mean()
    factor = (np.vdot(offsets, other - other.mean()) + trust @ factors) / (np.vdot(offsets, offsets) + trust.sum())
    shift = other.mean() - factor * own.mean()
    return np.array([[factor.real, -factor.imag, shift.real], [factor.imag, factor.real, shift.imag], [0, 0, 1]])


def _resizing(before: tuple[int, ...], after: tuple[int, ...]) -> Array:
    """The matrix that takes pixels' centres from a picture of one shape to the same picture in another."""
    across, down = after[1] / before[1], after[0] / before[0]
    return np.array([[across, 0, (across - 1) / 2], [0, down, (down - 1) / 2], [0, 0, 1]])


def _zoom(placement: Array) -> float:
    return float(np.sqrt(abs(np.linalg.det(placement))))


def _compare(own: Array, other: Array, placement: Array, covered: Array) -> tuple[float, Array]:
    """The correlation of the details under `covered`, and the placement after it has been refined for that."""

    def seen(picture: Array, border: int = cv2.BORDER_REPLICATE) -> Array:
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        return cv2.warpAffine(picture, placement[:2], own.shape[1::-1], flags=flags, borderMode=border)

    def shared() -> Array:
        return covered & seen(np.ones(other.shape[:2], np.uint8), cv2.BORDER_CONSTANT)

    grey, other_grey = grey_bytes(own), grey_bytes(other)
    inside = shared()
    if inside.sum() < _LEAST_SHOWN * covered.sum() or not inside.any():
        return 0, placement
    try:
        stop, start = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 10, 2e-3), np.eye(2, 3, dtype=np.float32)
        pair = _details(grey, inside), _details(seen(other_grey), inside)
        step = np.vstack([cv2.findTransformECC(*pair, start, cv2.MOTION_AFFINE, stop, inside, 3)[1], [0, 0, 1]])
    except cv2.error:  # it did not converge
        return 0, placement
    placement = placement @ step
    inside = cv2.erode(shared(), np.ones((3, 3), np.uint8))
    if abs(step[:2, :2] - np.eye(2)).max() > 0.3 or inside.sum() < _LEAST_SHOWN / 2 * covered.sum() + 1:
        return 0, placement
    if _is_another_color(own, seen(other), inside):
        return 0, placement
    one, two = (_details(each, inside)[inside > 0] for each in (grey, seen(other_grey)))
    return float(one @ two / (np.linalg.norm(one) * np.linalg.norm(two) + 1e-6)), placement


def _details(grey: Array, inside: Array) -> Array:
    """Without the finest grain or the shading, and from the pixels `inside` alone."""
    weights = inside.astype(np.float32)
    fine, coarse = (
        cv2.GaussianBlur(grey * weights, (0, 0), blur) / (cv2.GaussianBlur(weights, (0, 0), blur) + 1e-6)
        for blur in (0.8, 3)
    )
    return np.asarray((fine - coarse) * weights)


def _is_another_color(own: Array, other: Array, inside: Array) -> bool:
    """A grey picture may stand for any colours, and a paler one for the same hues."""
    one, two = (
        cv2.blur(cv2.cvtColor(rgb_bytes(each), cv2.COLOR_RGB2YCrCb), (7, 7))[inside > 0][:, 1:] - 128.0
        for each in (own, other)
    )
    if min(np.abs(one).max(), np.abs(two).max()) < _GREY:
        return False
    gain = np.clip(np.vdot(one, two) / np.vdot(one, one), 0.6, 1.6)
    return bool(np.linalg.norm(gain * one - two, axis=1).mean() > _OTHER_COLOR)


def _without_surround(picture: Array) -> Array | None:
    """The convex hull of what differs from the corners, if those have one plain colour."""
    rgb = rgb_bytes(picture).astype(np.int16)
    differs = np.abs(rgb - rgb[0, 0]).max(axis=2) > _BACKDROP_LEVELS
    if differs[[0, -1, -1], [-1, 0, -1]].any():
        return None
    solid = cv2.morphologyEx(differs.view(np.uint8), cv2.MORPH_OPEN, np.ones((3, 3), np.uint8))
    if not solid.any():
        return None
    hull = cv2.fillConvexPoly(np.zeros_like(solid), cv2.convexHull(cv2.findNonZero(solid)), [1])
    return cv2.erode(hull, np.ones((5, 5), np.uint8)) > 0


def _box(placement: Array, covered: Array, shape: tuple[int, int]) -> Box:
    """The least box in the image that holds the covered pixels."""
    centres = cv2.convexHull(cv2.findNonZero(covered)).reshape(-1, 1, 2)
    corners = (centres + np.array([[-0.5, -0.5], [-0.5, 0.5], [0.5, -0.5], [0.5, 0.5]])).reshape(-1, 2)
    moved = np.rint(corners @ placement[:2, :2].T + placement[:2, 2] + 0.5).clip(0, shape[::-1]).astype(int)
    (left, top), (right, bottom) = moved.min(axis=0).tolist(), moved.max(axis=0).tolist()
    return left, top, right, bottom
