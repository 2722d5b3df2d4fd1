"""Detect a picture's local points, and describe each by the square root of SIFT's histograms (RootSIFT).

The method follows Lowe, "Distinctive image features from scale-invariant keypoints", 2004, with the determinant of the
Hessian instead of the difference of Gaussians. Points are chosen evenly over the picture, so that a region of low
contrast can be found as well as one of high contrast.
"""

import math
from collections.abc import Iterator

import cv2
import numpy as np

from spirula.aliases import Array
from spirula.kernels import points as kernels

_STEPS = 3  # levels in an octave
_SCALES = 2 ** (np.arange(_STEPS + 2) / _STEPS)  # the σ of each level, in its octave's pixels
_INITIAL_BLUR = 0.5  # the σ that every picture is assumed to have already
_LEAST_RESPONSE = 0.02
_SMALLEST_OCTAVE = 12
_POINTS_A_CELL = 30
_STRENGTH_POWER = 0.25  # how much a point's strength counts in its priority, against an even spread
_MARGIN = 2.5  # a point must lie this multiple of its scale from the edge


def detect(grey: Array, count: int) -> tuple[Array, Array]:
    """Return the frames of up to `count` points, the most useful first, and a descriptor of 128 values for each.

    A frame is a row of x, y, scale and angle.
    """
    octaves = list(_octaves(grey))
    peaks = [_peaks(levels) for levels in octaves]
    octave = np.repeat(np.arange(len(peaks)), list(map(len, peaks)))
    found = np.concatenate([np.empty((0, 4), np.float32), *peaks])
    responses = found[:, 3].copy()
    found[:, 3] = _SCALES[0] * 2 ** (found[:, 2] / _STEPS)
    frames = np.ldexp(found[:, [0, 1, 3, 3]], octave[:, np.newaxis])
    edge_distances = np.minimum(frames[:, :2], np.array(grey.shape[::-1]) - 1 - frames[:, :2]).min(axis=1)
    inside = np.flatnonzero(edge_distances >= _MARGIN * frames[:, 2])
    chosen = inside[_by_priority(frames[inside], responses[inside], grey.shape, count)[:count]]
    frames, found, octave = frames[chosen], found[chosen], octave[chosen]
    histograms = np.empty((len(chosen), kernels.CELLS**2 * kernels.DIRECTIONS), np.float32)
    for number, levels in enumerate(octaves):
        rows = np.flatnonzero(octave == number)
        angles, described = np.empty(len(rows), np.float32), histograms[rows]
        kernels.describe_points(levels, found[rows], angles, described)
        frames[rows, 3], histograms[rows] = angles, described
    return frames, np.sqrt(histograms / (histograms.sum(axis=1, keepdims=True) + np.float32(1e-20)))


def _octaves(grey: Array) -> Iterator[Array]:
    """Yield the Gaussian scale space, an octave at a time."""
    source, blur = grey.astype(np.float32), _INITIAL_BLUR
    while min(source.shape) >= _SMALLEST_OCTAVE:
        levels = np.empty((len(_SCALES), *source.shape), np.float32)
        for level, scale in zip(levels, _SCALES, strict=True):
            if scale > blur:
                added = math.sqrt(scale**2 - blur**2)
                cv2.GaussianBlur(source, (2 * math.ceil(3 * added) + 1,) * 2, added, level)
            else:
                level[:] = source
            source, blur = level, scale
        yield levels
        source, blur = levels[_STEPS, ::2, ::2], _SCALES[0]


def _peaks(levels: Array) -> Array:
    """Return a row of x, y, level and response for each local maximum of the Hessian's determinant."""
    responses, peaks = np.zeros_like(levels), np.empty((levels[0].size // 8, 4), np.float32)
    kernels.measure_hessian(levels, _SCALES, responses)
    return peaks[: kernels.find_peaks(responses, _LEAST_RESPONSE, peaks)]


def _by_priority(frames: Array, responses: Array, shape: tuple[int, ...], count: int) -> Array:
    """Order the points, so that one comes early if it is strong, large, and among the best in its cell of a grid."""
    side = math.sqrt(shape[0] * shape[1] * _POINTS_A_CELL / count)
    down, across = (frames[:, 1 - axis] * max(round(shape[axis] / side), 1) // shape[axis] for axis in (0, 1))
    strengths = responses * frames[:, 2] ** 2
    cells = down * shape[1] + across
    order = np.lexsort((-strengths, cells))
    ranks = np.arange(len(order)) - np.searchsorted(cells[order], cells[order])
    return np.asarray(order[np.argsort((ranks + 3) / strengths[order] ** _STRENGTH_POWER, kind="stable")])
