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
from spirula.images.arrays import to_byte_scale
from spirula.images.bands import three_bands
from spirula.kernels import texture as bins
from spirula.kernels.counting import count_codes
from spirula.kernels.differences import sample_ring, sample_signs
from spirula.kernels.lbp import Coder
from spirula.kernels.moments import COLOR_ROWS, RING_ROWS, color_measures, level_measures, ring_measures
from spirula.kernels.texture import PLANES
from spirula.threads import in_shares

RINGS = ((1, 0.0), (2, 0.8), (4, 1.5), (6, 2.2))  # a radius, and the blur that goes with it
SPIRAL_ARMS = 8
DARK = 0.05  # of the mean level: darker pixels have little colour to speak of

REACH = 6
_BORDER = REACH + 6  # the widest blur's radius too
_NEIGHBOURHOOD = 31  # pixels across, for local thresholds
_CODED_PIXELS = 36_000  # of a larger image, only some rows are coded
_SPARSEST = 8
_SAMPLES = 2400  # of a region's pixels at each scale, for its moments
_CACHED_NUMBERS = 10_000
_STRIP_PIXELS = 1 << 19


class Counts(NamedTuple):
    """The first two axes of each are the cells."""

    rings: Array  # then the planes, and 256 bins
    spirals: Array  # then 256 bins
    sums: Array  # then those of `moments.STRUCTURE`, or none


class Samples(NamedTuple):
    """Scattered pixels, in the order of their cells."""

    rows: Array
    columns: Array
    edges: Array  # of each cell's share


@dataclass(frozen=True)
class Cells:
    """A grid over an image, as the fractions of its height and width at which cells meet."""

    rows: Array
    columns: Array

    def edges(self, shape: tuple[int, ...], rows: Array, left: int, width: int) -> tuple[Array, Array]:
        """The cells' edges among the coded `rows`, and among the `width` coded columns that start at `left`."""
        across = np.rint(self.columns * shape[1]).astype(np.int64) - left
        return np.searchsorted(rows, self.rows * shape[0] - 0.5), np.minimum(np.maximum(across, 0), width)

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.rows) - 1, len(self.columns) - 1

    def zeros(self, planes: int) -> Array:
        return np.zeros((planes, *self.shape, 256), np.uint32)


WHOLE = Cells(np.array([0.0, 1.0]), np.array([0.0, 1.0]))
QUARTERS = Cells(np.array([0.0, 0.5, 1.0]), np.array([0.0, 0.5, 1.0]))


def in_cells(counts: Array, cells: Cells) -> Array:
    """Counts that were made for the whole image go in the first of the `cells`."""
    if counts.shape[:2] == cells.shape:
        return counts
    spread = np.zeros((*cells.shape, *counts.shape[2:]), counts.dtype)
    spread[:1, :1] = counts
    return spread


def scatter(down: Array, across: Array, spacing: float, covered: Array | None) -> Samples:
    """One pixel in about `spacing`, of those that are `covered`, in the cells with the edges `down` and `across`."""
    height, width = int(down[-1] - down[0]), int(across[-1] - across[0])
    rows, columns = np.divmod(_spread(0, height * width, max(spacing, 1)), max(width, 1))
    rows, columns = rows + down[0], columns + across[0]
    if covered is not None:
        kept = covered[rows, columns]
        rows, columns = rows[kept], columns[kept]
    if (count := (len(down) - 1) * (len(across) - 1)) == 1:
        return Samples(rows, columns, np.array([0, len(rows)]))
    row_cells, column_cells = (np.repeat(np.arange(len(each)), np.diff(each, prepend=0)) - 1 for each in (down, across))
    cells = row_cells[rows] * (len(across) - 1) + column_cells[columns]
    order = np.argsort(cells.astype(np.min_scalar_type(count)), kind="stable")
    return Samples(rows[order], columns[order], np.r_[0, np.bincount(cells, minlength=count).cumsum()])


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
        return min(max(self.area / _CODED_PIXELS, 1), _SPARSEST)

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
        return _spread(*strip, self.spacing)

    def samples(self, rows: Array, cells: Cells, covered: Array | None) -> Samples:
        """Among the coded `rows` and columns, which `covered` marks."""
        edges = cells.edges(self.shape, rows, self.cut, self.width)
        return scatter(*edges, self.area / self.spacing / _SAMPLES, covered)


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


def chroma_rows(height: int, area: float) -> Array:
    return _spread(0, height, max(3 * area / _CODED_PIXELS, 1))


def count_chroma(image: Array, mask: Array | None, cells: Cells, area: float) -> Array:
    """Counts of shape (cell rows, cell columns, 256)."""
    rows = chroma_rows(len(image), area)
    covered = None if mask is None else mask[rows]
    if covered is not None and not covered.any():
        return count_chroma(image, mask, cells, 0)
    rgb = to_byte_scale(three_bands(image[rows])).astype(np.float32, copy=False)
    level = np.abs(rgb if covered is None else rgb[covered]).mean()
    planes, counts = np.empty((1, *rgb.shape[:2]), np.uint8), cells.zeros(1)
    bins.chroma_bins(rgb.reshape(-1), DARK * float(level), planes.reshape(-1))
    count_codes(planes, covered, 0, *cells.edges(image.shape, rows, 0, image.shape[1]), counts)
    chroma: Array = counts[0]
    return chroma


def color_samples(shape: tuple[int, ...], mask: Array | None, cells: Cells, area: float) -> Samples:
    """Their colour is measured from the pixels around them, which must be within the image and the mask too."""
    down = np.rint(cells.rows * shape[0]).astype(np.int64).clip(2, shape[0] - 3)
    across = np.rint(cells.columns * shape[1]).astype(np.int64).clip(2, shape[1] - 3)
    inner = (
        None if mask is None else cv2.erode(mask.view(np.uint8), np.ones((6, 6), np.uint8), anchor=(2, 2)).view(bool)
    )
    return scatter(down, across, area / _SAMPLES, inner)


def sum_colors(image: Array, mask: Array | None, cells: Cells, area: float) -> Array:
    """The sums of `moments.COLOR_TEXTURE`, after the two axes of the cells."""
    rgb, (rows, columns, edges) = three_bands(image), color_samples(image.shape, mask, cells, area)
    rgb = np.ascontiguousarray(rgb if rgb.dtype in (np.uint8, np.uint16) else rgb.astype(np.float32, copy=False))
    level = np.abs(rgb[rows[::8], columns[::8]], dtype=np.float32).mean() if len(rows) else 0
    color_measures(rgb, rows, columns, DARK * float(level), measures := np.empty((COLOR_ROWS, len(rows)), np.float32))
    return moments.COLOR_TEXTURE.of(measures, edges).reshape(*cells.shape, -1)


def _spread(first: int, last: int, spacing: float) -> Array:
    """A number from each band of `spacing`. Its place in the band varies, so that no weave keeps step with it."""
    count = min(max(round((last - first) / spacing), 1), last - first)
    if count == last - first:
        return np.arange(first, last)
    return _jittered(first, last, count) if count > _CACHED_NUMBERS else _cached_jittered(first, last, count)


def _jittered(first: int, last: int, count: int) -> Array:
    bands = np.arange(count + 1) * (last - first) // count
    return first + bands[:-1] + (np.arange(count) * 0.6180339887 % 1 * (bands[1:] - bands[:-1])).astype(np.int64)


_cached_jittered = lru_cache(64)(_jittered)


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
