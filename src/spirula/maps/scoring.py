"""From a tile of an image to the costs of its windows, at the scale that the model knows."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from spirula.aliases import Array, Label
from spirula.dense.scan import Tile
from spirula.descriptors.base import Descriptor
from spirula.descriptors.preparation import convert
from spirula.descriptors.windows import Windows
from spirula.images.conversion import Pixels
from spirula.images.gaps import fill_gaps
from spirula.images.ranges import Certainty, ValueRange
from spirula.images.raster import Raster
from spirula.images.sampling import shrink

_SHRINKINGS = (2, 3, 4, 6, 8)
_PROBES = (0.04, 0.29, 0.61, 0.93)  # where windows lie along each side; unevenly, so that no grid keeps step
_PLAIN = -0.15  # the strangeness of a window that is plainly known


class WindowScorer(NamedTuple):
    """What a map needs of a model."""

    descriptor: Descriptor
    size: int  # of a view
    classes: list[Label]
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
        return costs.reshape(*views.shape[:2], -1)


def at_known_scale(work: TileWork, raster: Raster) -> TileWork:
    """The work, for an image that may have been taken at a higher resolution than the training images were.

    A few windows are tried. If most are strange, but plainly known in a shrunken image, that is the one to map.
    """
    if not work.scorer.finds_scale or (own := np.median(_probe(work, raster))) < 0:
        return work
    room = min(raster.level_shapes[0])
    others = [replace(work, window=min(work.window, room // step), shrinking=step) for step in _SHRINKINGS]
    tried = [(np.median(_probe(each, raster)), each) for each in others if 2 * each.window > work.window]
    least, best = min(tried, key=lambda each: each[0], default=(own, work))
    return best if least < _PLAIN else work


def _probe(work: TileWork, raster: Raster) -> list[float]:
    """The strangeness of some windows."""
    side, found = work.window * work.shrinking, []
    windows = Windows(np.array([0, side]), np.array([0, side]), (1, 1))
    corners = [np.multiply(_PROBES, length - side).astype(int) for length in raster.level_shapes[0]]
    for top, left in set(itertools.product(*(each.tolist() for each in corners))):
        values, valid = raster.pixels((left, top, left + side, top + side))
        if valid is None or valid.mean() > 0.9:
            found.append(work(Tile(values, valid, windows))[0, 0, -1])
    return found or [0.0]
