"""Label every pixel of an image.

Windows overlap in steps of a quarter of their side. Each cell of that grid takes, for each class, a soft minimum of the
costs of the windows that cover it: a window that lies within one region fits its class far better than one astride a
border, so borders stay sharp. A cell is unknown where even the best of its windows is strange. The image is worked
in tiles, so only the labels and a few costs a cell grow with it.

Gaps in the data are filled with the mirror image of what lies beside them, and a window that is mostly gap takes the
costs of the nearest one that is not.
"""

import logging
from numbers import Integral
from typing import Any

import cv2
import numpy as np

from spirula.aliases import Array, Progress
from spirula.dense.scan import Grid, scan
from spirula.descriptors.histograms import cell_edges
from spirula.descriptors.preparation import range_for
from spirula.descriptors.windows import Windows
from spirula.errors import OptionError, TooSmallError
from spirula.images.gaps import nearest_valid
from spirula.images.ranges import BYTES, UNKNOWN_RANGE, Certainty
from spirula.images.raster import Raster
from spirula.maps.pieces import UNKNOWN
from spirula.maps.scoring import TileWork, WindowScorer, at_known_scale
from spirula.memory import require_bytes

log = logging.getLogger(__name__)

SMALLEST_WINDOW = 16
_SPAN = 4  # cells along a window's side
_TILE_VALUES = 1 << 21  # of windows' vectors at a time
_CONTEXT = 32  # pixels round a tile, so that its codes are those of the whole image
_SOFTNESS = 0.05
_AGREEMENT = 0.8  # the cost that a cell saves by agreeing with all its neighbours
_ROUNDS = 12
_NETWORK_PIXELS = 448  # a side of a tile, as a network sees it
_GAP_ALLOWANCE = 6  # of strangeness, for the share of a window that is a mirrored fill
_STRIP_ROWS = 256
_TILE_PIXEL_VALUES = 1 << 25


def map_windows(
    raster: Raster, scorer: WindowScorer, window: int, jobs: int | None, client: Any, progress: Progress | None
) -> tuple[Array, Array | None]:
    """The labels, and the pixels that have data."""
    if not isinstance(window, Integral) or window < SMALLEST_WINDOW:
        raise OptionError(f"the window must be a whole number of at least {SMALLEST_WINDOW} pixels, not {window!r}")
    descriptor = scorer.descriptor
    shape = raster.level_shapes[0]
    if min(shape) < SMALLEST_WINDOW:
        raise TooSmallError(f"the image is too small to map: it must be at least {SMALLEST_WINDOW} pixels each way")
    require_bytes(3 * shape[0] * shape[1], f"the labels of {shape[1]:,}×{shape[0]:,} pixels", "map a part of the image")
    window = min(window, *shape)
    own_range = BYTES if descriptor.levels == "exact" else raster.value_range
    work = TileWork(scorer, window, range_for(descriptor, own_range, raster.dtype, raster), raster.rgb)
    if scorer.weighs_brightness and work.value_range.certainty == Certainty.NONE:
        log.warning(UNKNOWN_RANGE)
    work = at_known_scale(work, raster)
    window = work.window * work.shrinking
    rows, columns = (cell_edges(side, max(side * _SPAN // window, _SPAN)) for side in shape)
    tile_side = min((_TILE_VALUES / scorer.size) ** 0.5, (_TILE_PIXEL_VALUES / raster.bands) ** 0.5 * _SPAN / window)
    if descriptor.window_pixels:
        tile_side = min(tile_side, _NETWORK_PIXELS / descriptor.window_pixels * _SPAN - _SPAN + 1)
    grid = scan(
        raster,
        Windows(rows, columns, (_SPAN, _SPAN)),
        work,
        len(scorer.classes) + 1,
        halo=_CONTEXT * work.shrinking,
        tile_side=max(int(tile_side), 1),
        jobs=jobs,
        client=client,
        progress=progress,
        activity="Mapping",
    )
    if grid.coverage.any():
        labels = _pixel_labels(_tidy(_cell_costs(_costs_with_data(grid))), shape)
    else:
        labels = np.full(shape, UNKNOWN, np.int16)
    valid = None if grid.coverage.min() == 1 else _valid_pixels(raster)
    return labels, valid


def _costs_with_data(grid: Grid) -> Array:
    """The costs, with those of each window that is mostly gap replaced."""
    costs, coverage = grid
    costs[..., -1] -= _GAP_ALLOWANCE * (1 - coverage)
    # On an island that is smaller than a window, the windows that hold most of it must do.
    best_near = cv2.dilate(coverage, np.ones((2 * _SPAN - 1,) * 2, np.uint8))
    trusted = (coverage >= 0.5) | ((coverage > 0) & (coverage >= 0.8 * best_near))
    if not trusted.all():
        others = np.nonzero(~trusted)
        costs[others] = costs[nearest_valid(trusted, *others)]
    return costs


def _valid_pixels(raster: Raster) -> Array:
    valid = np.ones(raster.level_shapes[0], bool)
    step = max(_TILE_PIXEL_VALUES // (raster.width * raster.bands), 1)
    for top in range(0, raster.height, step):
        found = raster.pixels((0, top, raster.width, min(top + step, raster.height))).valid
        valid[top : top + step] = True if found is None else found
    return valid


def _cell_costs(costs: Array) -> Array:
    """From windows to the cells that they cover."""
    pooled = -costs / np.float32(_SOFTNESS)
    for axis in (0, 1):
        padding = [(_SPAN - 1,) * 2 if each == axis else (0, 0) for each in range(3)]
        runs = np.lib.stride_tricks.sliding_window_view(np.pad(pooled, padding, "edge"), _SPAN, axis)
        pooled = np.logaddexp.reduce(runs, axis=-1) - np.float32(np.log(_SPAN))
    return np.asarray(pooled * np.float32(-_SOFTNESS))


def _tidy(cells: Array) -> Array:
    """Windows astride two classes resemble a third, or none. Clear the slivers that they leave along borders."""
    own, strangeness = cells[..., :-1].copy(), cells[..., -1]
    chances, near = np.zeros_like(own), np.ones((3, 3), np.uint8)
    for _ in range(_ROUNDS):  # mean-field steps of a Potts model
        likelihoods = np.exp((cells[..., :-1].min(axis=2, keepdims=True) - cells[..., :-1]) / (3 * _SOFTNESS))
        chances += (likelihoods / likelihoods.sum(axis=2, keepdims=True) - chances) / 2
        padded = np.pad(chances, ((1, 1), (1, 1), (0, 0)), "edge")
        rows = padded[:-2] + padded[1:-1] + padded[2:]
        cells[..., :-1] = own - (rows[:, :-2] + rows[:, 1:-1] + rows[:, 2:]) * (_AGREEMENT / 9)
    strange, labels = strangeness > 0, own.argmin(axis=2).astype(np.float32)
    highest, lowest = (cv2.dilate(np.where(strange, -np.inf, each), near, iterations=2) for each in (labels, -labels))
    wide = cv2.morphologyEx(strange.view(np.uint8), cv2.MORPH_OPEN, near).view(bool)
    strangeness[strange & ~wide & (highest > -lowest)] = -_SOFTNESS
    return cells


def _pixel_labels(cells: Array, shape: tuple[int, ...]) -> Array:
    """Costs are interpolated between the cells' centres, so that borders are smooth lines and not stairs."""
    labels = np.empty(shape, np.int16 if cells.shape[2] < 1 << 15 else np.int32)
    heights = np.clip((np.arange(shape[0]) + 0.5) * len(cells) / shape[0] - 0.5, 0, len(cells) - 1)
    for first in range(0, shape[0], _STRIP_ROWS):
        strip, here = labels[first : first + _STRIP_ROWS], heights[first : first + _STRIP_ROWS]
        above, share = np.minimum(here.astype(int), len(cells) - 2), here[:, np.newaxis].astype(np.float32)
        share -= above[:, np.newaxis]
        lowest = np.full(strip.shape, np.inf, np.float32)
        for number in [*np.unique(cells[above[0] : above[-1] + 2, :, :-1].argmin(axis=2)), -1]:
            plane: Array = cells[above, :, number] * (1 - share) + cells[above + 1, :, number] * share
            plane = cv2.resize(plane, strip.shape[::-1])
            strip[plane < lowest if number >= 0 else plane > 0] = number
            np.minimum(lowest, plane, out=lowest)
    return labels
