"""Find a picture's local points, and describe each by a square root of SIFT's histograms.

The method follows Lowe, "Distinctive image features from scale-invariant keypoints", 2004, with the determinant of
the Hessian in the place of the difference of Gaussians. Points are chosen evenly over the picture, so that a faint
part can be found as well as a bold one.
"""

import math
from collections.abc import Iterator

import cv2
import numpy as np

from spirula.aliases import Array
from spirula.kernels import points as kernels

_STEPS = 3  # levels in an octave
_SCALES = 2 ** (np.arange(_STEPS + 2) / _STEPS)  # of an octave's levels, in its own pixels
_OWN_BLUR = 0.5  # that any picture is taken to have
_LEAST_RESPONSE = 0.02
_SMALLEST_OCTAVE = 12
_POINTS_A_CELL = 30
_BOLDNESS = 0.25  # the power of the response in a point's priority
_MARGIN = 2.5  # times its scale, that a point must lie from the edge


def detect(grey: Array, count: int) -> tuple[Array, Array]:
    """Up to `count` rows of x, y, scale and angle, the most useful first, and a row of 128 values for each."""
    octaves = list(_octaves(grey))
    peaks = [_peaks(levels) for levels in octaves]
    octave = np.repeat(np.arange(len(peaks)), list(map(len, peaks)))
    found = np.concatenate([np.empty((0, 4), np.float32), *peaks])
    responses = found[:, 3].copy()
    found[:, 3] = _SCALES[0] * 2 ** (found[:, 2] / _STEPS)
    places = np.ldexp(found[:, [0, 1, 3, 3]], octave[:, np.newaxis])
    room = np.minimum(places[:, :2], np.array(grey.shape[::-1]) - 1 - places[:, :2]).min(axis=1)
    inside = np.flatnonzero(room >= _MARGIN * places[:, 2])
    chosen = inside[_by_priority(places[inside], responses[inside], grey.shape, count)[:count]]
    places, found, octave = places[chosen], found[chosen], octave[chosen]
    histograms = np.empty((len(chosen), kernels.CELLS**2 * kernels.DIRECTIONS), np.float32)
    for number, levels in enumerate(octaves):
        rows = np.flatnonzero(octave == number)
        angles, described = np.empty(len(rows), np.float32), histograms[rows]
        kernels.describe_points(levels, found[rows], angles, described)
        places[rows, 3], histograms[rows] = angles, described
    return places, np.sqrt(histograms / (histograms.sum(axis=1, keepdims=True) + np.float32(1e-20)))


def _octaves(grey: Array) -> Iterator[Array]:
    source, blur = grey.astype(np.float32), _OWN_BLUR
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
    responses, peaks = np.zeros_like(levels), np.empty((levels[0].size // 8, 4), np.float32)
    kernels.measure_hessian(levels, _SCALES, responses)
    return peaks[: kernels.find_peaks(responses, _LEAST_RESPONSE, peaks)]


def _by_priority(places: Array, responses: Array, shape: tuple[int, ...], count: int) -> Array:
    """A point comes early if it is bold, large, and among the first of its cell of a grid."""
    side = math.sqrt(shape[0] * shape[1] * _POINTS_A_CELL / count)
    down, across = (places[:, 1 - axis] * max(round(shape[axis] / side), 1) // shape[axis] for axis in (0, 1))
    strengths, cells = responses * places[:, 2] ** 2, down * shape[1] + across
    order = np.lexsort((-strengths, cells))
    ranks = np.arange(len(order)) - np.searchsorted(cells[order], cells[order])
    return np.asarray(order[np.argsort((ranks + 3) / strengths[order] ** _BOLDNESS, kind="stable")])
