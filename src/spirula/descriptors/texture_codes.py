"""The local codes of `texture` at one scale, counted in cells. `texture` defines them."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, reduce
from typing import NamedTuple

import cv2
import numpy as np

from spirula.aliases import Array
from spirula.descriptors import texture_moments as moments
from spirula.descriptors import topology
from spirula.descriptors.cells import Cells, Samples, scatter, spread
from spirula.kernels import texture as bins
from spirula.kernels.counting import count_codes
from spirula.kernels.differences import sample_ring, sample_signs
from spirula.kernels.lbp import Coder
from spirula.kernels.moments import RING_ROWS, level_measures, ring_measures
from spirula.kernels.texture import PLANES
from spirula.threads import in_shares

RINGS = ((1, 0.0), (2, 0.8), (4, 1.5), (6, 2.2))  # a radius, and the blur that goes with it
SPIRAL_ARMS = 8

REACH = 6
_BORDER = REACH + 6  # the widest blur's radius too
_NEIGHBOURHOOD = 31  # pixels across, for local thresholds
CODED_PIXELS = 36_000  # of a larger image, only some rows are coded
_SPARSEST = 8
SAMPLES = 2400  # of a region's pixels at each scale, for its moments
_STRIP_PIXELS = 1 << 19


class Counts(NamedTuple):
    """The first two axes of each are the cells."""

    rings: Array  # then the planes, and 256 bins
    spirals: Array  # then 256 bins
    sums: Array  # then those of `moments.STRUCTURE`, or none


def inset(shape: tuple[int, ...]) -> int:
    """The border that is left uncoded. A small image cannot spare the whole reach, and is mirrored instead."""
    return REACH if min(shape[:2]) >= 40 else REACH // 2


@dataclass(frozen=True)
class Plan:
    """Which pixels of a scale are coded, when each histogram will pool about `area` of them."""

    shape: tuple[int, ...]
    area: float

    @property
    def cut(self) -> int:
        return inset(self.shape)

    @property
    def width(self) -> int:
        return self.shape[1] - 2 * self.cut

    @property
    def spacing(self) -> float:
        return min(max(self.area / CODED_PIXELS, 1), _SPARSEST)

    @property
    def strips(self) -> list[tuple[int, int]]:
        height = self.shape[0] - 2 * self.cut
        count = math.ceil(height / max(_STRIP_PIXELS // self.width, 256))
        return list(itertools.pairwise(self.cut + strip * height // count for strip in range(count + 1)))

    @property
    def neighbourhood(self) -> tuple[int, int]:
        """In columns and coded rows."""
        return _NEIGHBOURHOOD, int(_NEIGHBOURHOOD / self.spacing) | 1

    @property
    def spiral_rows(self) -> slice:
        """The arms share one histogram, so a quarter of the coded rows fills it."""
        return slice(None, None, 4 if self.area > 4096 else 1)

    def rows(self, strip: tuple[int, int]) -> Array:
        return spread(*strip, self.spacing)

    def samples(self, rows: Array, cells: Cells, covered: Array | None) -> Samples:
        """Among the coded `rows` and columns, which `covered` marks."""
        edges = cells.edges(self.shape, rows, self.cut, self.width)
        return scatter(*edges, self.area / self.spacing / SAMPLES, covered)


def count_level(grey: Array, mask: Array | None, cells: Cells, area: float, with_moments: bool) -> Counts:
    """Count the codes of a float32 image where `mask` is set."""
    plan = Plan(grey.shape, area)
    cut, width, some = plan.cut, plan.width, plan.spiral_rows

    def count(strips: Sequence[tuple[int, int]]) -> tuple[Array, Array]:
        counts = cells.zeros(PLANES + SPIRAL_ARMS)
        sums = np.zeros((*cells.shape, moments.STRUCTURE.size * with_moments), np.float32)
        for strip in strips:
            rows = plan.rows(strip)
            covered = None if mask is None else np.ascontiguousarray(mask[rows, cut : cut + width])
            if covered is not None and not covered.any():
                continue
            padded, samples = _Strip(grey, *strip, cut), plan.samples(rows, cells, covered) if with_moments else None
            local_mean = _LocalMean(covered, width, plan.neighbourhood)
            planes, measures = _code_rings(padded, rows - padded.top, local_mean, samples)
            count_codes(planes, covered, 0, *cells.edges(grey.shape, rows, cut, width), counts[:PLANES])
            if samples is not None:
                sums += moments.STRUCTURE.of(measures, samples.edges).reshape(sums.shape)
            covered = None if covered is None else np.ascontiguousarray(covered[some])
            planes = _spiral_planes(padded.sharp, rows[some] - padded.top, planes.shape[2])
            count_codes(planes, covered, 0, *cells.edges(grey.shape, rows[some], cut, width), counts[PLANES:])
        return counts, sums

    counts, sums = (reduce(np.add, each) for each in zip(*in_shares(count, plan.strips, grey.size), strict=True))
    return Counts(counts[:PLANES].transpose(1, 2, 0, 3), counts[PLANES:].sum(axis=0, dtype=np.uint32), sums)


class _Strip:
    """Some rows of an image, with what their samples need. A narrow one is widened to whole vectors."""

    def __init__(self, grey: Array, first: int, last: int, cut: int) -> None:
        top, side, width = max(first - _BORDER, 0), REACH - cut, grey.shape[1] - 2 * cut
        self._rows = grey[top : last + _BORDER]
        self._border = max(REACH - first, 0), max(last + REACH - len(grey), 0), side, side + -width % 32 * (width < 256)
        self.top = top - self._border[0]  # the number of the first row
        self.sharp = self._mirrored(self._rows)

    def blurred(self, sigma: float) -> Array:
        return (
            self._mirrored(cv2.sepFilter2D(self._rows, -1, gaussian(sigma), gaussian(sigma))) if sigma else self.sharp
        )

    def _mirrored(self, rows: Array) -> Array:
        return cv2.copyMakeBorder(rows, *self._border, cv2.BORDER_REFLECT_101) if any(self._border) else rows


class _LocalMean:
    """The mean of the coded pixels in each one's neighbourhood."""

    def __init__(self, covered: Array | None, width: int, window: tuple[int, int]) -> None:
        self.width = width
        self.window = window
        self.weights = None if covered is None else covered.astype(np.float32)
        self.shares = None if self.weights is None else np.maximum(self._blur(self.weights), 1e-6)

    def __call__(self, values: Array, out: Array) -> None:
        coded = values[:, : self.width]
        if self.weights is None:
            self._blur(coded, out[:, : self.width])
        else:
            out[:, : self.width] = self._blur(coded * self.weights) / self.shares

    def _blur(self, values: Array, into: Array | None = None) -> Array:
        return cv2.blur(values, self.window, into, borderType=cv2.BORDER_REFLECT)


def _code_rings(strip: _Strip, rows: Array, local_mean: _LocalMean, samples: Samples | None) -> tuple[Array, Array]:
    """The planes of bins, and the measures of the samples."""
    shape = (len(rows), strip.sharp.shape[1] - 2 * REACH)
    planes, differences = np.empty((PLANES, *shape), np.uint8), np.empty((shape[0], 8, shape[1]), np.float32)
    means, (energy, usual) = np.zeros(shape, np.float32), np.zeros((2, *shape), np.float32)
    local_mean(strip.sharp[rows, REACH:-REACH], means)
    places = np.arange(0) if samples is None else samples.rows * shape[1] + samples.columns
    measures = np.empty((moments.ROWS, len(places)), np.float32)
    for ring, (radius, sigma) in enumerate(RINGS):
        image, centres, taps, weights = topology.circle_coder(8, radius, REACH).sampling(strip.blurred(sigma), rows)
        sample_ring(image, centres, taps, weights, differences, planes[bins.SIGNS + ring], energy)
        local_mean(energy, usual)
        bins.ring_bins(differences, image, centres, means, energy, usual, ring, planes)
        if samples is not None:
            ring_measures(differences, usual, samples.rows, samples.columns, measures[ring * RING_ROWS :])
            if ring == moments.SURROUNDED_RING:
                level_measures(
                    image.take(centres.take(samples.rows) + samples.columns),
                    means.take(places),
                    measures[moments.ONES :],
                )
    return planes, measures


def _spiral_planes(padded: Array, rows: Array, width: int) -> Array:
    codes = np.empty((SPIRAL_ARMS, len(rows), width), np.uint8)
    sample_signs(*spiral_coder().sampling(padded, rows), codes)
    return codes


@cache
def gaussian(sigma: float) -> Array:
    return cv2.getGaussianKernel(2 * math.ceil(2.5 * sigma) + 1, sigma, cv2.CV_32F)


@cache
def spiral_coder() -> Coder:
    return topology.coder_for(topology.spirals(8, 0, 0.6, SPIRAL_ARMS), REACH)


@cache
def smoothing(size: int) -> Array:
    """Shares each bin with its neighbours, so that a small shift of level or colour is a small change."""
    weights = np.exp(-(np.subtract.outer(np.arange(size), np.arange(size)) ** 2) / (2 * 0.7**2))
    weights[weights < 1e-3] = 0
    return np.asarray(weights / weights.sum(axis=1, keepdims=True), np.float32)
