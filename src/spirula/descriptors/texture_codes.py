"""Compute and count the local codes of `texture` at one scale. The docstring of `texture` defines them."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, lru_cache, reduce
from typing import NamedTuple

import cv2
import numpy as np

from spirula.aliases import Array
from spirula.descriptors import texture_moments as moments
from spirula.descriptors import topology
from spirula.descriptors.cells import Cells, Samples, scatter, spread
from spirula.kernels.counting import count_codes
from spirula.kernels.lbp import Coder
from spirula.kernels.moments import ROWS
from spirula.kernels.simd import LANES
from spirula.kernels.smoothing import ACROSS
from spirula.kernels.taps import bilinear_weights
from spirula.kernels.texture import PLANES
from spirula.kernels.texture_strip import Pattern, code_strip
from spirula.threads import in_shares

RINGS = ((1, 0.0), (2, 0.8), (4, 1.5), (6, 2.2))  # each ring's radius, and the sigma of the blur before it
SPIRAL_ARMS = 8

REACH = 6  # how many pixels from the centre a code reads
CODED_PIXELS = 36_000  # in a larger image, rows are skipped so that about this many pixels are coded
_SPARSEST = 8  # but at least one row in this many is coded
SAMPLES = 2400  # the pixels of a region that are sampled for the moments, at each scale
_STRIP_PIXELS = 1 << 19
_NO_MASK = np.empty((0, 0), bool)


class Counts(NamedTuple):
    """The histograms and sums of one scale."""

    rings: Array  # of shape (cell rows, cell columns, planes of codes, 256)
    spirals: Array  # of shape (cell rows, cell columns, 256)
    sums: Array  # of shape (cell rows, cell columns, moments.STRUCTURE.size); the last axis is empty in revision 1


def inset(shape: tuple[int, ...]) -> int:
    """Return the width of the uncoded border. A small image cannot spare all of `REACH`, and is mirrored instead."""
    return REACH if min(shape[:2]) >= 40 else REACH // 2


@dataclass(frozen=True)
class Plan:
    """Decides which pixels to code in an image of `shape`, when each histogram will cover `area` pixels."""

    shape: tuple[int, ...]
    area: float

    @property
    def cut(self) -> int:
        """The width of the border that is left uncoded."""
        return inset(self.shape)

    @property
    def width(self) -> int:
        """The number of coded columns."""
        return self.shape[1] - 2 * self.cut

    @property
    def spacing(self) -> float:
        """The mean distance between coded rows."""
        return min(max(self.area / CODED_PIXELS, 1), _SPARSEST)

    @property
    def strips(self) -> list[tuple[int, int]]:
        """The first row and the end of each strip. Working in strips bounds the memory, and lets threads share it."""
        height = self.shape[0] - 2 * self.cut
        count = math.ceil(height / max(_STRIP_PIXELS // self.width, 256))
        return list(itertools.pairwise(self.cut + strip * height // count for strip in range(count + 1)))

    @property
    def neighbourhood(self) -> tuple[int, int]:
        """The size of the box over which local means are taken, in columns and in coded rows."""
        return ACROSS, int(ACROSS / self.spacing) | 1

    @property
    def spiral_step(self) -> int:
        """Spirals are coded on one in this many coded rows. All arms share one histogram, so a quarter fills it."""
        return 4 if self.area > 4096 else 1

    def rows(self, strip: tuple[int, int]) -> Array:
        return spread(*strip, self.spacing)

    def samples(self, rows: Array, cells: Cells, covered: Array | None) -> Samples:
        """Choose the pixels for the moments. Their coordinates, like `covered`, refer to the coded rows and columns."""
        edges = cells.edges(self.shape, rows, self.cut, self.width)
        return scatter(*edges, self.area / self.spacing / SAMPLES, covered)


class Strip(NamedTuple):
    """The layout of one strip. It does not depend on the pixels, so without a mask it can be cached."""

    rows: Array  # the rows to code
    covered: Array | None  # the mask on those rows, without the border
    edges: tuple[Array, Array]  # of the cells, among the coded rows and columns
    spiral_edges: tuple[Array, Array]  # the same, among the rows on which spirals are coded
    samples: Array  # the (row, column) of each pixel that is sampled for the moments
    sample_edges: Array  # where each cell's samples start


def count_level(grey: Array, mask: Array | None, cells: Cells, area: float, with_moments: bool) -> Counts:
    """Count the codes of a float32 image where `mask` is set."""
    plan = Plan(grey.shape, area)
    stride = math.ceil(plan.width / LANES) * LANES  # rows are padded to whole SIMD vectors
    step = plan.spiral_step
    down = plan.neighbourhood[1]

    def count(spans: Sequence[tuple[int, int]]) -> tuple[Array, Array]:
        counts = cells.zeros(PLANES + SPIRAL_ARMS)
        sums = np.zeros((*cells.shape, moments.STRUCTURE.size if with_moments else 0), np.float32)
        for span in spans:
            strip = _cached_strip(plan, span, cells) if mask is None else plan_strip(plan, span, cells, mask)
            rows, covered = strip.rows, strip.covered
            if covered is not None and not covered.any():
                continue
            planes = np.empty((PLANES, len(rows), stride), np.uint8)
            spirals = np.empty((SPIRAL_ARMS, math.ceil(len(rows) / step), stride), np.uint8)
            samples = strip.samples if with_moments else strip.samples[:0]
            measures = np.empty((ROWS, len(samples)), np.float32)
            marked = _NO_MASK if covered is None else covered
            code_strip(grey, rows, plan.cut, down, marked, samples, step, pattern(), planes, spirals, measures)
            count_codes(planes, covered, 0, *strip.edges, counts[:PLANES])
            covered = None if covered is None else np.ascontiguousarray(covered[::step])
            count_codes(spirals, covered, 0, *strip.spiral_edges, counts[PLANES:])
            if with_moments:
                moments.STRUCTURE.add(measures, strip.sample_edges, sums.reshape(-1, sums.shape[-1]))
        return counts, sums

    counts, sums = (reduce(np.add, each) for each in zip(*in_shares(count, plan.strips, grey.size), strict=True))
    return Counts(counts[:PLANES].transpose(1, 2, 0, 3), counts[PLANES:].sum(axis=0, dtype=np.uint32), sums)


def plan_strip(plan: Plan, span: tuple[int, int], cells: Cells, mask: Array | None = None) -> Strip:
    rows = plan.rows(span)
    covered = None if mask is None else np.ascontiguousarray(mask[rows, plan.cut : plan.cut + plan.width])
    edges = cells.edges(plan.shape, rows, plan.cut, plan.width)
    spiral_edges = cells.edges(plan.shape, rows[:: plan.spiral_step], plan.cut, plan.width)
    samples = plan.samples(rows, cells, covered)
    coordinates = np.stack([samples.rows, samples.columns], axis=1, dtype=np.int32)
    return Strip(rows, covered, edges, spiral_edges, coordinates, samples.edges)


_cached_strip = lru_cache(maxsize=128)(plan_strip)  # the images of a set usually have a few sizes


@cache
def pattern() -> Pattern:
    """Return the constants that `code_strip` needs: each ring's radius and blur, and each spiral sample's weights."""
    halves = [gaussian(sigma)[math.ceil(2.5 * sigma) :, 0] if sigma else np.ones(1) for _, sigma in RINGS]
    blurs = np.array([np.pad(half, (0, REACH + 1 - len(half))) for half in halves], np.float32)
    offsets = np.array(spiral_coder().arms)
    corners = np.floor(offsets).astype(np.int64)
    weights = np.zeros((*offsets.shape[:2], 4), np.float32)
    for sample in np.ndindex(offsets.shape[:2]):
        for pixel, weight in bilinear_weights(tuple(offsets[sample])).items():
            down, across = pixel - corners[sample]
            weights[*sample, 2 * down + across] = weight
    radii = np.array([radius for radius, _ in RINGS])
    reaches = np.array([len(half) - 1 for half in halves])
    return Pattern(radii, reaches, blurs, corners, weights)


@cache
def gaussian(sigma: float) -> Array:
    return cv2.getGaussianKernel(2 * math.ceil(2.5 * sigma) + 1, sigma, cv2.CV_32F)


@cache
def spiral_coder() -> Coder:
    return topology.coder_for(topology.spirals(8, 0, 0.6, SPIRAL_ARMS), REACH)


@cache
def smoothing(size: int) -> Array:
    """Return a matrix that blurs a histogram, so that a small shift of level or colour changes the vector little."""
    weights = np.exp(-(np.subtract.outer(np.arange(size), np.arange(size)) ** 2) / (2 * 0.7**2))
    weights[weights < 1e-3] = 0
    return np.asarray(weights / weights.sum(axis=1, keepdims=True), np.float32)
