"""The local codes of `texture` at one scale, counted in cells. `texture` defines them."""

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

RINGS = ((1, 0.0), (2, 0.8), (4, 1.5), (6, 2.2))  # a radius, and the blur that goes with it
SPIRAL_ARMS = 8

REACH = 6
CODED_PIXELS = 36_000  # of a larger image, only some rows are coded
_SPARSEST = 8
SAMPLES = 2400  # of a region's pixels at each scale, for its moments
_STRIP_PIXELS = 1 << 19
_NO_MASK = np.empty((0, 0), bool)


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
        return ACROSS, int(ACROSS / self.spacing) | 1

    @property
    def spiral_step(self) -> int:
        """The arms share one histogram, so a quarter of the coded rows fills it."""
        return 4 if self.area > 4096 else 1

    def rows(self, strip: tuple[int, int]) -> Array:
        return spread(*strip, self.spacing)

    def samples(self, rows: Array, cells: Cells, covered: Array | None) -> Samples:
        """Among the coded `rows` and columns, which `covered` marks."""
        edges = cells.edges(self.shape, rows, self.cut, self.width)
        return scatter(*edges, self.area / self.spacing / SAMPLES, covered)


class Strip(NamedTuple):
    """The coded rows of a strip, and what depends only on them and on a mask."""

    rows: Array
    covered: Array | None
    edges: tuple[Array, Array]  # of the cells
    spiral_edges: tuple[Array, Array]
    samples: Array  # as `code_strip` takes them
    sample_edges: Array


def count_level(grey: Array, mask: Array | None, cells: Cells, area: float, with_moments: bool) -> Counts:
    """Count the codes of a float32 image where `mask` is set."""
    plan = Plan(grey.shape, area)
    stride, step, down = -(-plan.width // LANES) * LANES, plan.spiral_step, plan.neighbourhood[1]

    def count(spans: Sequence[tuple[int, int]]) -> tuple[Array, Array]:
        counts = cells.zeros(PLANES + SPIRAL_ARMS)
        sums = np.zeros((*cells.shape, moments.STRUCTURE.size * with_moments), np.float32)
        for span in spans:
            strip = _plain_strip(plan, span, cells) if mask is None else plan_strip(plan, span, cells, mask)
            rows, covered = strip.rows, strip.covered
            if covered is not None and not covered.any():
                continue
            planes = np.empty((PLANES, len(rows), stride), np.uint8)
            spirals = np.empty((SPIRAL_ARMS, -(-len(rows) // step), stride), np.uint8)
            samples = strip.samples if with_moments else strip.samples[:0]
            measures, marked = np.empty((ROWS, len(samples)), np.float32), _NO_MASK if covered is None else covered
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
    edges = (cells.edges(plan.shape, each, plan.cut, plan.width) for each in (rows, rows[:: plan.spiral_step]))
    samples = plan.samples(rows, cells, covered)
    listed = np.stack([samples.rows, samples.columns], axis=1, dtype=np.int32)
    return Strip(rows, covered, next(edges), next(edges), listed, samples.edges)


_plain_strip = lru_cache(maxsize=128)(plan_strip)  # the images of a set usually have a few sizes


@cache
def pattern() -> Pattern:
    halves = [gaussian(sigma)[math.ceil(2.5 * sigma) :, 0] if sigma else np.ones(1) for _, sigma in RINGS]
    blurs = np.array([np.pad(half, (0, REACH + 1 - len(half))) for half in halves], np.float32)
    offsets = np.array(spiral_coder().arms)
    corners, weights = np.floor(offsets).astype(np.int64), np.zeros((*offsets.shape[:2], 4), np.float32)
    for sample in np.ndindex(offsets.shape[:2]):
        for pixel, weight in bilinear_weights(tuple(offsets[sample])).items():
            down, across = pixel - corners[sample]
            weights[*sample, 2 * down + across] = weight
    radii, reaches = np.array([radius for radius, _ in RINGS]), np.array([len(half) - 1 for half in halves])
    return Pattern(radii, reaches, blurs, corners, weights)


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
