"""From a tile of an image to the costs of its windows, at the scale that the model knows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from spirula.aliases import Array, Box
from spirula.dense.scan import Tile
from spirula.descriptors.base import Descriptor
from spirula.descriptors.preparation import convert
from spirula.descriptors.windows import Windows
from spirula.images.conversion import Pixels
from spirula.images.gaps import fill_gaps
from spirula.images.ranges import Certainty, ValueRange
from spirula.images.raster import Raster
from spirula.images.sampling import shrink
from spirula.maps.probabilities import as_bytes

_SHRINKINGS = (2, 3, 4, 6, 8)
_PROBES, _FIRST_PROBES = 15, 3  # windows
_SPREADING = np.array([0.618034, 0.754878, 0.569840])  # steps that spread points evenly: over the boxes, and within one
_PLAIN = -0.15  # the strangeness of a window that is plainly known


class WindowScorer(NamedTuple):
    """What a map needs of a model."""

    descriptor: Descriptor
    size: int  # of a view
    class_count: int
    window: int  # the side that suits the model
    # From some windows' views, their side and the certainty of their brightness, to a cost for each class and then a
    # value that is above 0 for a strange window.
    costs: Callable[[Sequence[Array], int, Certainty], Array]
    weighs_brightness: bool
    finds_scale: bool


@dataclass(frozen=True)
class TileWork:
    scorer: WindowScorer
    window: int  # its side, once the tile is shrunk
    value_range: ValueRange
    rgb: tuple[int, ...] | None
    shrinking: int = 1

    def __call__(self, tile: Tile) -> Array:
        descriptor, windows, step = self.scorer.descriptor, tile.windows, self.shrinking
        values = tile.values if tile.valid is None else fill_gaps(tile.values, tile.valid)[0]
        values = shrink(Pixels(values, None), step).values
        windows = replace(windows, rows=windows.rows // step, columns=windows.columns // step)
        views = descriptor.window_views(convert(descriptor, values, self.value_range, self.rgb), windows)
        costs = self.scorer.costs(list(views.reshape(-1, *views.shape[2:])), self.window, self.value_range.certainty)
        return _as_bytes(costs).reshape(*views.shape[:2], -1)


def from_bytes(levels: Array) -> Array:
    """What `TileWork` found: each class's cost above the best one's, and then the strangeness."""
    values = levels / np.float32(255)
    values[..., -1] = 2 * values[..., -1] - 1
    return values


def _as_bytes(costs: Array) -> Array:
    """A huge image has millions of windows, and only small differences between costs matter."""
    excess = costs[:, :-1] - costs[:, :-1].min(axis=1, keepdims=True)
    return as_bytes(np.c_[excess, (costs[:, -1] + 1) / 2].clip(0, 1))


def at_known_scale(work: TileWork, raster: Raster, boxes: list[Box]) -> TileWork:
    """The work, for an image that may have been taken at a higher resolution than the training images were.

    A few windows are tried. If most are strange, but plainly known in a shrunken image, that is the one to map.
    """
    if not work.scorer.finds_scale or max(_probe(work, raster, boxes, _FIRST_PROBES)) < 0:
        return work
    if (own := np.median(_probe(work, raster, boxes, _PROBES))) < 0:
        return work
    room = min(raster.level_shapes[0])
    others = [replace(work, window=min(work.window, room // step), shrinking=step) for step in _SHRINKINGS]
    others = [each for each in others if 2 * each.window > work.window]
    tried = [(np.median(_probe(each, raster, boxes, _PROBES)), each) for each in others]
    least, best = min(tried, key=lambda each: each[0], default=(own, work))
    return best if least < _PLAIN else work


def _probe(work: TileWork, raster: Raster, boxes: list[Box], count: int) -> list[float]:
    """The strangeness of some windows, whose centres lie in the boxes."""
    side, found = work.window * work.shrinking, []
    windows = Windows(np.array([0, side]), np.array([0, side]), (1, 1))
    for which, *shares in (0.5 + np.arange(count)[:, np.newaxis] * _SPREADING) % 1:
        box = np.array(boxes[int(which * len(boxes))])
        corner = box[:2] + shares * (box[2:] - box[:2]) - side / 2
        left, top = corner.clip(0, [raster.width - side, raster.height - side]).astype(int).tolist()
        values, valid = raster.pixels((left, top, left + side, top + side))
        if valid is None or valid.mean() > 0.9:
            found.append(from_bytes(work(Tile(values, valid, windows)))[0, 0, -1])
    return found or [0.0]
