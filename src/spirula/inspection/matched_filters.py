"""Matched filters for spots and for short lines, which respond as little as possible to the good surface's pattern.

Each filter is the flaw's shape, multiplied by the inverse covariance of the surface's patches.
"""

from collections.abc import Sequence

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from spirula.aliases import Array
from spirula.inspection.tiles import Tile
from spirula.kernels.flaws import REACH, TAPS

ANGLES = np.arange(8) * np.pi / 8  # of the lines, clockwise from a row
NOISE = 0.003  # the noise that even a flawless surface is assumed to have, as a share of its brightness

_SIDE = 2 * REACH + 1
_SPOT, _LINE = 1.0, 0.6  # the standard deviations of the shapes' profiles, in pixels
_RIDGE = 0.01
_LIMIT = 2  # a patch's norm is limited to this many times the median
_PATCHES = 500  # sampled from each tile


def some_patches(padded: Array, tile: Tile, random: np.random.Generator) -> Array:
    """Return random patches as rows, each minus its mean. `padded` is a level of the tile's pyramid."""
    windows = sliding_window_view(padded, (_SIDE, _SIDE))
    patches = windows[tile.sample_positions(len(windows), _PATCHES, random)].reshape(-1, _SIDE**2)
    return np.asarray(patches - patches.mean(axis=1, keepdims=True))


def fit_filters(patches: Sequence[Array]) -> Array:
    """Return the spot's filter and then those of the lines, scaled to a standard deviation of 1 on the good surface.

    A filter is symmetric about its centre, so only its first half is returned, as `filter_peaks` expects.
    """
    rows = np.concatenate(patches, dtype=np.float64)
    if len(rows):
        # A few strong edges must not decide what the surface is like.
        norms = np.linalg.norm(rows, axis=1)
        rows *= np.minimum(_LIMIT * np.median(norms) / (norms + 1e-12), 1)[:, np.newaxis]
    covariance = rows.T @ rows / max(len(rows), 1)
    covariance = (covariance + covariance[::-1, ::-1]) / 2 + NOISE**2 * np.eye(_SIDE**2)
    shapes = _shapes()
    shapes -= shapes.mean(axis=1, keepdims=True)
    filters = np.linalg.solve(covariance + _RIDGE * covariance.diagonal().mean() * np.eye(_SIDE**2), shapes.T).T
    filters -= filters.mean(axis=1, keepdims=True)
    filters /= np.sqrt(np.vecdot(filters @ covariance, filters))[:, np.newaxis]
    filters[:, TAPS - 1] /= 2  # the kernel adds each pixel to its opposite, which counts the centre twice
    return np.ascontiguousarray(filters[:, :TAPS], np.float32)


def _shapes() -> Array:
    y, x = np.indices((_SIDE, _SIDE)).reshape(2, -1) - REACH
    # A line must not taper: on a surface with a grain, its filter would then see only the ends of lines.
    across = y * np.cos(ANGLES)[:, np.newaxis] - x * np.sin(ANGLES)[:, np.newaxis]
    return np.asarray(np.exp(-np.vstack([(x**2 + y**2) / _SPOT**2, (across / _LINE) ** 2]) / 2))
