"""The colours in which classes are shown."""

from collections.abc import Sequence

import cv2
import numpy as np

from spirula.aliases import Array
from spirula.annotations.legend import Color

_DEFAULT_COLORS = (
    # Okabe and Ito's colours, which most colour-blind readers can tell apart. Over a grey image their second blue and
    # their purple look like the others, so violet and a pale pink stand in for those.
    (230, 159, 0),
    (86, 180, 233),
    (0, 158, 115),
    (213, 94, 0),
    (120, 40, 200),
    (255, 190, 220),
    (240, 228, 66),
    # Each of these was chosen as the farthest, by CIEDE2000, from grey and from all the colours before it, both as it
    # is and as a tint over mid-grey.
    (187, 0, 68),
    (85, 85, 0),
    (34, 255, 119),
    (170, 136, 255),
    (0, 255, 255),
    (0, 85, 136),
    (255, 68, 187),
    (119, 68, 34),
    (119, 153, 0),
    (255, 119, 119),
    (255, 204, 170),
    (0, 102, 102),
    (0, 119, 17),
)
_UNKNOWN_COLOR = (128, 128, 128)  # Mid-grey shows on light and dark pages alike.
_NEAR_DISTANCE = 25  # in CIELAB. A default colour that is nearer than this to one of the user's is not used.
_LIGHTNESS_RANGE = (34, 92)  # in CIELAB. Colours outside it vanish on a dark or a light page.


def class_colors(own: Sequence[Color | None]) -> Array:
    """Return a uint8 RGB row for each class, and a last row for unknown pixels.

    `own` holds the user's colour for each class, or None. A class without one gets a colour unlike all the others.

    >>> class_colors([(230, 160, 10), None]).tolist()
    [[230, 160, 10], [86, 180, 233], [128, 128, 128]]
    """
    given = [color for color in own if color is not None]
    taken = [*given, _UNKNOWN_COLOR]
    is_free = _distances(_to_lab(_DEFAULT_COLORS), _to_lab(taken)) >= _NEAR_DISTANCE
    spare = [color for color, free in zip(_DEFAULT_COLORS, is_free, strict=True) if free]
    shortfall = len(own) - len(given) - len(spare)
    if shortfall > 0:
        spare += _farthest_colors(taken + spare, shortfall)
    unused = iter(spare)
    return np.array([*(color or next(unused) for color in own), _UNKNOWN_COLOR], np.uint8)


def _farthest_colors(taken: Sequence[Color], count: int) -> list[Color]:
    """Pick `count` colours from a grid, each as far as possible from `taken` and from those picked before it."""
    grid = np.indices((16, 16, 16)).reshape(3, -1).T * 17
    lab = _to_lab(grid)
    is_visible = (lab[:, 0] > _LIGHTNESS_RANGE[0]) & (lab[:, 0] < _LIGHTNESS_RANGE[1])
    grid, lab = grid[is_visible], lab[is_visible]
    distances = _distances(lab, _to_lab(taken))
    picked = []
    for _ in range(count):
        best = distances.argmax()
        picked.append(tuple(grid[best].tolist()))
        distances = np.minimum(distances, _distances(lab, lab[[best]]))
    return picked


def _to_lab(colors: Sequence[Color] | Array) -> Array:
    return np.asarray(cv2.cvtColor(np.array([colors], np.float32) / 255, cv2.COLOR_RGB2Lab)[0])


def _distances(colors: Array, others: Array) -> Array:
    """Return the distance from each of `colors` to the nearest of `others`."""
    return np.asarray(np.linalg.norm(colors[:, np.newaxis] - others, axis=2).min(axis=1))
