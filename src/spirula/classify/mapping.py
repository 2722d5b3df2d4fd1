"""Label every pixel of an image.

Windows overlap in steps of a quarter of their side. Each cell of that grid takes, for each class, a soft minimum of the
costs of the windows that cover it: a window that lies within one region fits its class far better than one astride a
border, so borders stay sharp. A cell is unknown where even the best of its windows is strange. The image is worked
in tiles, so only the labels and a few costs a cell grow with it.
"""

import itertools
from collections.abc import Sequence
from numbers import Integral

import cv2
import numpy as np

from spirula.aliases import Array, Progress
from spirula.classify.heads import route
from spirula.classify.judge import Judge, heads_of
from spirula.descriptors.base import Descriptor
from spirula.descriptors.histograms import cell_edges
from spirula.descriptors.windows import Windows
from spirula.errors import OptionError, TooSmallError
from spirula.threads import in_order, thread_count

SMALLEST_WINDOW = 16
_SPAN = 4  # cells along a window's side
_TILE_VALUES = 1 << 21  # of windows' vectors at a time
_CONTEXT = 32  # pixels round a tile, so that its codes are those of the whole image
_SOFTNESS = 0.05
_AGREEMENT = 0.8  # the cost that a cell saves by agreeing with all its neighbours
_ROUNDS = 12
_STRIP_ROWS = 256


def map_image(
    image: Array,
    descriptor: Descriptor,
    judges: Sequence[Judge],
    window: int,
    jobs: int | None,
    progress: Progress | None,
) -> Array:
    """Each pixel's class, or −1 for unknown."""
    if not isinstance(window, Integral) or window < SMALLEST_WINDOW:
        raise OptionError(f"the window must be a whole number of at least {SMALLEST_WINDOW} pixels, not {window!r}")
    if min(image.shape[:2]) < SMALLEST_WINDOW:
        raise TooSmallError(f"the image is too small to map: it must be at least {SMALLEST_WINDOW} pixels each way")
    window = min(window, *image.shape[:2])
    rows, columns = (cell_edges(side, max(side * _SPAN // window, _SPAN)) for side in image.shape[:2])
    shape, across = (
        Windows(rows, columns, (_SPAN, _SPAN)).shape,
        max(int((_TILE_VALUES / judges[0].head.size) ** 0.5), 1),
    )
    tiles = list(itertools.product(*(np.array_split(np.arange(count), -(-count // across)) for count in shape)))

    def score(tile: tuple[Array, ...]) -> Array:
        edges = [each[places[0] : places[-1] + _SPAN + 1] for each, places in zip((rows, columns), tile, strict=True)]
        top, left = (max(each[0] - _CONTEXT, 0) for each in edges)
        piece = np.ascontiguousarray(image[top : edges[0][-1] + _CONTEXT, left : edges[1][-1] + _CONTEXT])
        views = descriptor.window_views(piece, Windows(edges[0] - top, edges[1] - left, (_SPAN, _SPAN)))
        return _costs(judges, list(views.reshape(-1, *views.shape[2:])), window).reshape(*views.shape[:2], -1)

    costs = np.empty((*shape, len(judges[0].whole.usual) + 1), np.float32)
    for done, (tile, found) in enumerate(zip(tiles, in_order(score, tiles, thread_count(jobs)), strict=True), 1):
        costs[np.ix_(*tile)] = found
        if progress:
            progress("Mapping", done, len(tiles))
    return _pixel_labels(_tidy(_cell_costs(costs)), image.shape[:2])


def _costs(judges: Sequence[Judge], views: list[Array], window: int) -> Array:
    """A column for each class, then one that is above 0 for a strange window."""
    found = np.empty((len(views), len(judges[0].whole.usual) + 1))
    for choice, places in route(heads_of(judges), views):
        scores, calibration = judges[choice].head.score([views[n] for n in places]), judges[choice].for_window(window)
        found[places] = np.c_[scores.costs, np.maximum(calibration.strangeness(scores) - calibration.threshold, -1)]
    return found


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
