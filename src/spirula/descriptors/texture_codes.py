"""The local codes of `texture` at one scale, counted in cells. `texture` defines them."""

import math
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import cv2
import numpy as np

from spirula.aliases import Array
from spirula.descriptors import topology
from spirula.images.arrays import to_byte_scale
from spirula.kernels import texture as bins
from spirula.kernels.counting import count_codes
from spirula.kernels.differences import TIE, magnitude_codes, sign_codes
from spirula.kernels.lbp import Coder

RINGS = ((1, 0.0), (2, 0.8), (4, 1.5), (6, 2.2))  # a radius, and the blur that goes with it
SPIRAL_ARMS = 8
# The planes of bins, which have one byte a pixel.
COMPLETED, SIGNS, ENERGIES, PAIRS, BRIGHTNESS = slice(0, 4), slice(4, 8), slice(8, 12), slice(12, 15), 15
_PLANES = 16

_REACH = 6
_BORDER = _REACH + 6  # the widest blur's radius too
_NEIGHBOURHOOD = 31  # pixels across, for local thresholds
_CODED_PIXELS = 36_000  # of a larger image, only some rows are coded
_SPARSEST = 8
_STRIP_PIXELS = 1 << 19


class Counts(NamedTuple):
    """Each has the shape (cell rows, cell columns, …, 256)."""

    rings: Array
    spirals: Array


@dataclass(frozen=True)
class Cells:
    """A grid over an image, as the fractions of its height and width at which cells meet."""

    rows: Array
    columns: Array

    def edges(self, shape: tuple[int, ...], rows: Array, left: int, width: int) -> tuple[Array, Array]:
        """The cells' edges among the coded `rows`, and among the `width` coded columns that start at `left`."""
        across = np.rint(self.columns * shape[1]).astype(np.int64) - left
        return np.searchsorted(rows, self.rows * shape[0] - 0.5), np.minimum(np.maximum(across, 0), width)

    def zeros(self, planes: int) -> Array:
        return np.zeros((planes, len(self.rows) - 1, len(self.columns) - 1, 256), np.uint32)


WHOLE = Cells(np.array([0.0, 1.0]), np.array([0.0, 1.0]))


def inset(shape: tuple[int, ...]) -> int:
    """The border that is left uncoded. A small image cannot spare the whole reach, and is mirrored instead."""
    return _REACH if min(shape[:2]) >= 40 else _REACH // 2


def count_level(grey: Array, mask: Array | None, cells: Cells, area: float) -> Counts:
    """Count the codes of a float32 image where `mask` is set. Each histogram will pool about `area` pixels."""
    cut = inset(grey.shape)
    height, width = grey.shape[0] - 2 * cut, grey.shape[1] - 2 * cut
    spacing = min(max(area / _CODED_PIXELS, 1), _SPARSEST)
    rings, spirals = cells.zeros(_PLANES), cells.zeros(SPIRAL_ARMS)
    strips = math.ceil(height / max(_STRIP_PIXELS // width, 256))
    for strip in range(strips):
        first, last = cut + strip * height // strips, cut + (strip + 1) * height // strips
        rows = _spread_rows(first, last, spacing)
        covered = None if mask is None else np.ascontiguousarray(mask[rows, cut : cut + width])
        if covered is not None and not covered.any():
            continue
        padded, top = _bordered(grey, first, last, cut)
        planes = _ring_planes(padded, rows - top, _LocalMean(covered, width, spacing))
        count_codes(planes, covered, 0, *cells.edges(grey.shape, rows, cut, width), rings)
        # The arms share one histogram, so a quarter of the rows fills it.
        some = slice(None, None, 4 if area > 4096 else 1)
        covered = None if covered is None else np.ascontiguousarray(covered[some])
        planes = _spiral_planes(padded, rows[some] - top, planes.shape[2])
        count_codes(planes, covered, 0, *cells.edges(grey.shape, rows[some], cut, width), spirals)
    return Counts(rings.transpose(1, 2, 0, 3), spirals.sum(axis=0, dtype=np.uint32))


def count_chroma(image: Array, mask: Array | None, cells: Cells, area: float) -> Array:
    """Counts of shape (cell rows, cell columns, 256)."""
    rows = _spread_rows(0, len(image), max(3 * area / _CODED_PIXELS, 1))
    covered = None if mask is None else mask[rows]
    if covered is not None and not covered.any():
        return count_chroma(image, mask, cells, 0)
    rgb = to_byte_scale(image[rows]).astype(np.float32, copy=False)
    level = np.abs(rgb if covered is None else rgb[covered]).mean()
    planes, counts = np.empty((1, *rgb.shape[:2]), np.uint8), cells.zeros(1)
    bins.chroma_bins(rgb.reshape(-1), 0.05 * float(level), planes.reshape(-1))
    count_codes(planes, covered, 0, *cells.edges(image.shape, rows, 0, image.shape[1]), counts)
    chroma: Array = counts[0]
    return chroma


def _spread_rows(first: int, last: int, spacing: float) -> Array:
    """A row from each band of `spacing` rows. Its place in the band varies, so that no weave keeps step with it."""
    count = max(round((last - first) / spacing), 1)
    if count == last - first:
        return np.arange(first, last)
    bands = np.arange(count + 1) * (last - first) // count
    return first + bands[:-1] + (np.arange(count) * 0.6180339887 % 1 * (bands[1:] - bands[:-1])).astype(np.int64)


def _bordered(grey: Array, first: int, last: int, cut: int) -> tuple[Array, int]:
    """Rows `first` to `last` with what their samples need, mirrored at the image's edges; and the top row's number.

    The coded width is rounded up to whole vectors.
    """
    top, bottom = max(first - _BORDER, 0), min(last + _BORDER, len(grey))
    above, below = max(_REACH - first, 0), max(last + _REACH - len(grey), 0)
    side, spare = _REACH - cut, -(grey.shape[1] - 2 * cut) % 32
    return cv2.copyMakeBorder(grey[top:bottom], above, below, side, side + spare, cv2.BORDER_REFLECT_101), top - above


class _LocalMean:
    """The mean of the coded pixels in each one's neighbourhood."""

    def __init__(self, covered: Array | None, width: int, spacing: float) -> None:
        self.width = width
        self.window = (_NEIGHBOURHOOD, int(_NEIGHBOURHOOD / spacing) | 1)
        self.weights = None if covered is None else covered.astype(np.float32)
        self.shares = None if self.weights is None else np.maximum(self._blur(self.weights), 1e-6)

    def __call__(self, values: Array) -> Array:
        means, coded = np.zeros_like(values), values[:, : self.width]
        if self.weights is None:
            self._blur(coded, means[:, : self.width])
        else:
            means[:, : self.width] = self._blur(coded * self.weights) / self.shares
        return means

    def _blur(self, values: Array, into: Array | None = None) -> Array:
        return cv2.blur(values, self.window, into, borderType=cv2.BORDER_REFLECT)


def _ring_planes(padded: Array, rows: Array, local_mean: _LocalMean) -> Array:
    shape = (len(rows), padded.shape[1] - 2 * _REACH)
    planes, magnitudes = np.empty((_PLANES, *shape), np.uint8), np.empty(shape, np.uint8)
    energy, ones = np.empty(shape, np.float32), np.empty((len(RINGS), planes[0].size), np.uint8)
    flat = planes.reshape(_PLANES, -1)
    for ring, (radius, sigma) in enumerate(RINGS):
        blurred = cv2.sepFilter2D(padded, -1, _gaussian(sigma), _gaussian(sigma)) if sigma else padded
        centres = blurred[rows, _REACH:-_REACH]
        if ring == 0:
            means = local_mean(centres).reshape(-1)
        elif ring == 1:
            bins.brightness_bins(centres.reshape(-1), flat[BRIGHTNESS])
        differences = _ring(radius).differences(blurred, rows)
        sign_codes(differences, planes[SIGNS][ring], energy)
        usual = local_mean(energy)
        # A little above the mean, so that flat areas and even slopes do not fall to rounding.
        magnitude_codes(differences, usual * np.float32(1 + 64 * TIE) + np.float32(1e-9), magnitudes)
        codes = (flat[SIGNS][ring], magnitudes.reshape(-1), centres.reshape(-1))
        bins.completed_bins(*codes, means, flat[COMPLETED][ring], ones[ring])
        bins.energy_bins(energy.reshape(-1), usual.reshape(-1), means, flat[ENERGIES][ring])
    np.add(ones[:-1], ones[1:] * np.uint8(10), out=flat[PAIRS])
    return planes


def _spiral_planes(padded: Array, rows: Array, width: int) -> Array:
    differences = _spirals().differences(padded, rows).reshape(-1, 8, width)
    codes = np.empty((len(differences), width), np.uint8)
    sign_codes(differences, codes, np.empty(codes.shape, np.float32))
    return np.ascontiguousarray(codes.reshape(len(rows), SPIRAL_ARMS, width).swapaxes(0, 1))


@cache
def _gaussian(sigma: float) -> Array:
    return cv2.getGaussianKernel(2 * math.ceil(2.5 * sigma) + 1, sigma, cv2.CV_32F)


@cache
def _ring(radius: int) -> Coder:
    return topology.coder_for(topology.circle(8, radius), _REACH)


@cache
def _spirals() -> Coder:
    return topology.coder_for(topology.spirals(8, 0, 0.6, SPIRAL_ARMS), _REACH)
