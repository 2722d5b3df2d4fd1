"""A piece that is looked for, and its place in an image."""

from typing import NamedTuple

import cv2
import numpy as np

from spirula.aliases import Array, Box
from spirula.errors import ImageError
from spirula.images.display import as_picture
from spirula.images.eight_bit import rgb_bytes, shrunk
from spirula.images.raster import Raster
from spirula.search.details.likeness import Part, compare
from spirula.search.details.matching import Consensus
from spirula.search.details.points import LONGEST_SIDE, Points

_SMALLEST_SIDE = 16
_ENLARGED_SIDE, _LONGEST_SIDE = 160, 640  # a piece of up to the first is doubled, as it may have been halved
_POINTS = 500
_COMPARED_SIDE = 128  # at most, as the root of the area
# The more the points agree, the less the pixels must: a brick wall is much like itself anywhere, but shares few points.
_WEIGHTS, _LEAST_CORRELATIONS = (3, 10), (0.9, 0.7)
_BACKDROP_LEVELS = 12  # by which a plain surround may vary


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
        picture, valid = as_picture(raster, _LONGEST_SIDE)
        self._parts = [] if valid is not None else [Part(picture, np.ones(picture.shape[:2], np.uint8))]
        grounds = [picture]
        # What surrounds a logo or a turned crop need not be in the image, so the piece is also tried without it.
        if (shape := _shape(picture, valid)).any():
            covered = shape if picture.ndim == 2 else shape[..., np.newaxis]
            self._parts += [Part(picture, _hull(shape)), Part(picture * covered, shape, is_cut_out=True)]
            grounds = [np.where(covered, picture, np.uint8(level)) for level in (0, 255)] + grounds * (valid is None)
        self._size = picture.shape[:2]
        side = max(self._size)
        zoom = 2 if side <= _ENLARGED_SIDE else min(1, _LONGEST_SIDE / side)
        found = [Points.of(each, self.shape, zoom, _POINTS) for each in grounds]
        self.points = Points(self.shape, *(np.concatenate([each[k] for each in found]) for k in (1, 2, 3)))
        if len(self.points.codes) < 2 or not self._parts:
            raise ImageError("the piece is too plain to be found; cut one with more detail")

    def locate(self, raster: Raster, match: Consensus) -> Sighting | None:
        """Where the piece is in the raster, if the pixels bear out the matched points."""
        picture = as_picture(raster, LONGEST_SIDE).values
        placement = _resizing(raster.level_shapes[0], picture.shape) @ _placement(match)
        placement = placement @ _resizing(self._size, self.shape)
        # Both are brought to the coarser of their two resolutions.
        zoom = min(_zoom(placement), 1, _COMPARED_SIDE / np.sqrt(np.prod(self._size)))
        parts = [part.shrunk(max(round(zoom * max(self._size)), _SMALLEST_SIDE)) for part in self._parts]
        placement = placement @ _resizing(parts[0].mask.shape, self._size)
        other = shrunk(picture, max(round(max(picture.shape[:2]) / _zoom(placement)), 1))
        placement = _resizing(picture.shape, other.shape) @ placement
        for part in parts:
            score, refined = compare(part, other, placement)
            # A cut-out borrows its ground from the image, which flatters it.
            if score >= np.interp(0 if part.is_cut_out else match.weight, _WEIGHTS, _LEAST_CORRELATIONS):
                outline = _resizing(other.shape, raster.level_shapes[0]) @ refined
                return Sighting(_box(outline, part.mask > 0.5, raster.level_shapes[0]), score)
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


def _shape(picture: Array, valid: Array | None) -> Array:
    """1 where the piece stands out from a surround that is transparent, or plain as far as the corners. Else all 0."""
    rgb = rgb_bytes(picture).astype(np.int16)
    contrast = np.abs(rgb - (rgb[0, 0] if valid is None else 255)).max(axis=2).astype(np.uint8)
    differs = contrast > _BACKDROP_LEVELS
    if valid is None and differs[[0, -1, -1], [-1, 0, -1]].any():
        return np.zeros_like(contrast)
    # A soft edge counts from half way up.
    is_core = differs & (contrast >= cv2.dilate(contrast, np.ones((3, 3), np.uint8)) // 2)
    if valid is None:
        return is_core.view(np.uint8)
    is_inner = cv2.erode(valid.view(np.uint8), np.ones((3, 3), np.uint8)) > 0
    return np.asarray(valid & (is_core | is_inner | ~differs.any()), np.uint8)


def _hull(shape: Array) -> Array:
    """Without its rim, which is mixed with the surround."""
    solid = cv2.morphologyEx(shape, cv2.MORPH_OPEN, np.ones((3, 3), np.uint8))  # JPEG leaves specks in a surround
    if not solid.any():
        return solid
    hull = cv2.fillConvexPoly(np.zeros_like(shape), cv2.convexHull(cv2.findNonZero(solid)), [1])
    return cv2.erode(hull, np.ones((5, 5), np.uint8))


def _box(placement: Array, covered: Array, shape: tuple[int, int]) -> Box:
    """The least box in the image that holds the covered pixels."""
    centres = cv2.convexHull(cv2.findNonZero(covered.view(np.uint8))).reshape(-1, 1, 2)
    corners = (centres + np.array([[-0.5, -0.5], [-0.5, 0.5], [0.5, -0.5], [0.5, 0.5]])).reshape(-1, 2)
    moved = np.rint(corners @ placement[:2, :2].T + placement[:2, 2] + 0.5).clip(0, shape[::-1]).astype(int)
    (left, top), (right, bottom) = moved.min(axis=0).tolist(), moved.max(axis=0).tolist()
    return left, top, right, bottom
