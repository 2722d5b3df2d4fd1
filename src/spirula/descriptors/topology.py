"""Where an LBP samples. A topology is an array of shape (arms, points, 2) of (row, column) offsets.

Rows grow downwards. Angles start at the east and turn anticlockwise.
"""

import math
from functools import lru_cache

import numpy as np

from spirula.aliases import Array
from spirula.kernels.lbp import Coder, coder
from spirula.kernels.taps import snap

MAX_REACH = 1000  # the furthest that a sample may lie from the centre, in pixels


def circle(points: int, radius: float) -> Array:
    """Return the topology of a circle, which has one arm.

    >>> circle(4, 1).round().astype(int).tolist()
    [[[0, 1], [-1, 0], [0, -1], [1, 0]]]
    """
    return _from_polar(radius, _angles(points)[np.newaxis])


def ellipse(points: int, a: float, b: float, degrees: float = 0) -> Array:
    """Samples at equal polar angles on an ellipse with semi-axes `a` and `b`, turned by `degrees`."""
    angles = _angles(points)
    radii = a * b / np.hypot(a * np.sin(angles), b * np.cos(angles))
    return _from_polar(radii, angles[np.newaxis] + math.radians(degrees))


def spirals(points: int, a: float, b: float, arms: int, start: int = 1, clockwise: bool = False) -> Array:
    """Sample one turn of the spiral r = a + b·θ, from step `start` on. The other arms are evenly rotated copies.

    >>> spirals(8, 0, 0.3, 1)[0, [0, 7]].round(4).tolist()
    [[-0.1666, 0.1666], [0.0, 1.885]]
    """
    angles = _angles(points) + 2 * np.pi * start / points
    return _from_polar(a + b * angles, (-angles if clockwise else angles) + _angles(arms)[:, np.newaxis])


def coder_for(topology: Array, least_margin: int = 0) -> Coder:
    """Return the `Coder` that computes the codes of a topology.

    Its margin is the border of the image that gets no codes. That is just wide enough for the samples, but at least
    `least_margin` on every side.
    """
    arms = tuple(tuple((snap(row), snap(column)) for row, column in arm) for arm in topology.tolist())
    rows, columns = np.array(arms).reshape(-1, 2).T
    reaches = (-rows.min(), rows.max(), -columns.min(), columns.max())
    top, bottom, left, right = (max(least_margin, math.ceil(reach)) for reach in reaches)
    return coder(arms, (top, bottom, left, right))


@lru_cache(maxsize=256)
def circle_coder(points: int, radius: float, least_margin: int = 0) -> Coder:
    """Return the `Coder` for a circle, with the same margin on every side."""
    return coder_for(circle(points, radius), max(least_margin, math.ceil(snap(radius))))


def _angles(count: int) -> Array:
    return 2 * np.pi * np.arange(count) / count


def _from_polar(radii: Array | float, angles: Array) -> Array:
    return np.stack([-radii * np.sin(angles), radii * np.cos(angles)], axis=-1)
