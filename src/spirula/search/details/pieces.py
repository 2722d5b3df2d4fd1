"""A piece to be searched for, such as a crop or a logo, and the search for its location in one image."""

from typing import NamedTuple

import cv2
import numpy as np

from spirula.aliases import Array, Box
from spirula.errors import ImageError
from spirula.images.display import as_picture
from spirula.images.eight_bit import rgb_bytes, shrunk
from spirula.images.raster import Raster
from spirula.search.details.matching import Consensus
from spirula.search.details.points import LONGEST_SIDE, Points
from spirula.search.details.verification import Template, compare

_SMALLEST_SIDE = 16
_ENLARGED_SIDE = 160  # a piece up to this size is doubled to detect points, since it may have been halved
_LONGEST_SIDE = 640
_POINTS = 500
_COMPARED_SIDE = 128  # pixels are compared at a size whose area is at most the square of this
# The correlation that a match needs falls from 0.9 to 0.7 as the weight of its points rises from 3 to 10. Any two
# regions of a brick wall correlate well, but they share few points.
_WEIGHTS, _LEAST_CORRELATIONS = (3, 10), (0.9, 0.7)
_BACKDROP_LEVELS = 12  # a plain background may vary by this many levels


class Location(NamedTuple):
    box: Box
    score: float


class Piece:
    """A piece's `points`, and the templates with which a match is verified."""

    def __init__(self, raster: Raster) -> None:
        self.shape = raster.level_shapes[0]
        if min(self.shape) < _SMALLEST_SIDE:
            raise ImageError(
                f"the piece is {raster.width}×{raster.height} pixels and must be at least "
                f"{_SMALLEST_SIDE}×{_SMALLEST_SIDE}; cut a larger one"
            )
        picture, valid = as_picture(raster, _LONGEST_SIDE)
        self._templates = [] if valid is not None else [Template(picture, np.ones(picture.shape[:2], np.uint8))]
        variants = [picture]
        # The background of a logo or a rotated crop need not be in the image, so the piece is also tried without it.
        # Points are then detected on black and on white, since the real background may be dark or light.
        shape = _foreground(picture, valid)
        if shape.any():
            covered = shape if picture.ndim == 2 else shape[..., np.newaxis]
            self._templates += [Template(picture, _hull(shape)), Template(picture * covered, shape, is_cut_out=True)]
            variants = [np.where(covered, picture, np.uint8(level)) for level in (0, 255)]
            if valid is None:
                variants.append(picture)
        self._size = picture.shape[:2]
        side = max(self._size)
        zoom = 2 if side <= _ENLARGED_SIDE else min(1, _LONGEST_SIDE / side)
        found = [Points.of(each, self.shape, zoom, _POINTS) for each in variants]
        _, frames, codes, margins = zip(*found, strict=True)
        self.points = Points(self.shape, np.concatenate(frames), np.concatenate(codes), np.concatenate(margins))
        if len(self.points.codes) < 2 or not self._templates:
            raise ImageError("the piece is too plain to be found; cut one with more detail")

    def locate(self, raster: Raster, match: Consensus) -> Location | None:
        """Return where the piece is in the raster, or None if the pixels do not confirm the matched points."""
        picture = as_picture(raster, LONGEST_SIDE).values
        transform = _resizing(raster.level_shapes[0], picture.shape) @ _fit_similarity(match)
        transform = transform @ _resizing(self._size, self.shape)
        # Both are brought to the coarser of their two resolutions.
        zoom = min(_zoom(transform), 1, _COMPARED_SIDE / np.sqrt(np.prod(self._size)))
        templates = [
            template.shrunk(max(round(zoom * max(self._size)), _SMALLEST_SIDE)) for template in self._templates
        ]
        transform = transform @ _resizing(templates[0].mask.shape, self._size)
        other = shrunk(picture, max(round(max(picture.shape[:2]) / _zoom(transform)), 1))
        transform = _resizing(picture.shape, other.shape) @ transform
        for template in templates:
            score, refined = compare(template, other, transform)
            # A cut-out takes its background from the image, which raises its score, so it gets the strict threshold.
            if score >= np.interp(0 if template.is_cut_out else match.weight, _WEIGHTS, _LEAST_CORRELATIONS):
                outline = _resizing(other.shape, raster.level_shapes[0]) @ refined
                return Location(_box(outline, template.mask > 0.5, raster.level_shapes[0]), score)
        return None


def _fit_similarity(match: Consensus) -> Array:
    """Fit a rotation, scale and shift to the matches by least squares, and return them as a 3 × 3 matrix.

    Points are treated as complex numbers, so that the rotation and the scale are one complex factor.
    """
    own, other = (each[:, 0] + 1j * each[:, 1].astype(float) for each in (match.own, match.other))
    factors = match.other[:, 2] / match.own[:, 2] * np.exp(1j * (match.other[:, 3] - match.own[:, 3]))
    # Each match's scales and angles also estimate the factor. That counts as much as a point twice its scale away.
    weights = (2 * match.own[:, 2]) ** 2
    offsets = own - own.mean()
    factor = (np.vdot(offsets, other - other.mean()) + weights @ factors) / (np.vdot(offsets, offsets) + weights.sum())
    shift = other.mean() - factor * own.mean()
    return np.array([[factor.real, -factor.imag, shift.real], [factor.imag, factor.real, shift.imag], [0, 0, 1]])


def _resizing(before: tuple[int, ...], after: tuple[int, ...]) -> Array:
    """Return the matrix that maps pixels' centres from a picture of one shape to the same picture in another."""
    across, down = after[1] / before[1], after[0] / before[0]
    return np.array([[across, 0, (across - 1) / 2], [0, down, (down - 1) / 2], [0, 0, 1]])


def _zoom(transform: Array) -> float:
    return float(np.sqrt(abs(np.linalg.det(transform))))


def _foreground(picture: Array, valid: Array | None) -> Array:
    """Return a mask of where the piece differs from its background, or all zeros if it has no background.

    A background is either transparent, or of one colour that reaches all four corners.
    """
    rgb = rgb_bytes(picture).astype(np.int16)
    contrast = np.abs(rgb - (rgb[0, 0] if valid is None else 255)).max(axis=2).astype(np.uint8)
    differs = contrast > _BACKDROP_LEVELS
    if valid is None and differs[[0, -1, -1], [-1, 0, -1]].any():
        return np.zeros_like(contrast)
    # On a soft edge, the foreground starts where the contrast reaches half of its local maximum.
    is_core = differs & (contrast >= cv2.dilate(contrast, np.ones((3, 3), np.uint8)) // 2)
    if valid is None:
        return is_core.view(np.uint8)
    is_inner = cv2.erode(valid.view(np.uint8), np.ones((3, 3), np.uint8)) > 0
    return np.asarray(valid & (is_core | is_inner | ~differs.any()), np.uint8)


def _hull(shape: Array) -> Array:
    """Return the foreground's convex hull, without its rim, whose pixels are mixed with the background."""
    solid = cv2.morphologyEx(shape, cv2.MORPH_OPEN, np.ones((3, 3), np.uint8))  # JPEG leaves specks in a background
    if not solid.any():
        return solid
    hull = cv2.fillConvexPoly(np.zeros_like(shape), cv2.convexHull(cv2.findNonZero(solid)), [1])
    return cv2.erode(hull, np.ones((5, 5), np.uint8))


def _box(transform: Array, covered: Array, shape: tuple[int, int]) -> Box:
    """Return the bounding box, in an image of `shape`, of the template's covered pixels after the transform."""
    centres = cv2.convexHull(cv2.findNonZero(covered.view(np.uint8))).reshape(-1, 1, 2)
    corners = (centres + np.array([[-0.5, -0.5], [-0.5, 0.5], [0.5, -0.5], [0.5, 0.5]])).reshape(-1, 2)
    moved = np.rint(corners @ transform[:2, :2].T + transform[:2, 2] + 0.5).clip(0, shape[::-1]).astype(int)
    (left, top), (right, bottom) = moved.min(axis=0).tolist(), moved.max(axis=0).tolist()
    return left, top, right, bottom
