"""Divide a tile's cells into zones, in which the detectors may respond differently to a good surface.

A zone is a combination of three *depths*, each a range of distances: from the image's top or bottom border, from its
left or right border, and from a strong edge in the picture, such as the outline of the part.
"""

from typing import NamedTuple, Self

import cv2
import numpy as np

from spirula.aliases import Array
from spirula.dense.channels import shrink_planes
from spirula.inspection.tiles import CELL, Tile

DEPTHS = 4  # for each of the three distances; the last is the farthest
ZONES = DEPTHS**3

# The distances in pixels at which the next depth starts.
_FROM_BORDER = 8, 16, 32
_FROM_EDGE = 4, 16, 40
_EDGE = 0.45  # the step in log brightness between two wide areas that counts as an edge


class Zones(NamedTuple):
    """The zone of each cell of a padded tile, run-length encoded in row-major order."""

    starts: Array  # the first cell of each run, and then the end of the last run
    zones: Array  # the zone of each run, or −1 for cells that are not counted

    @classmethod
    def of(cls, tile: Tile, counted: Array, with_edges: bool) -> Self:
        """Find the zones of the cells that `counted` marks. Without `with_edges`, all count as far from any edge."""
        height, width = tile.usable.shape
        left, top = tile.box[:2]
        down = _to_border(top, height, tile.image_shape[0])[:, np.newaxis]
        across = _to_border(left, width, tile.image_shape[1])
        if not tile.usable.all():  # a gap is filled with a mirror image, so its rim acts as a border
            to_gap = CELL * (cv2.distanceTransform(tile.usable.view(np.uint8), cv2.DIST_L2, 3) - 1)
            down, across = np.minimum(down, to_gap), np.minimum(across, to_gap)
        depths = (np.digitize(down, _FROM_BORDER) * DEPTHS + np.digitize(across, _FROM_BORDER)) * DEPTHS
        if with_edges:
            depths = depths + np.digitize(_to_edge(tile.values)[:height, :width], _FROM_EDGE)
        else:
            depths = depths + (DEPTHS - 1)
        zones = np.full([side // CELL for side in tile.values.shape[1:]], -1)
        zones[:height, :width] = np.where(counted, depths, -1)
        starts = np.flatnonzero(np.diff(zones.ravel(), prepend=-2, append=-2))
        return cls(starts, zones.ravel()[starts[:-1]])

    @property
    def counts(self) -> Array:
        """The number of cells in each zone."""
        return np.bincount(self.zones + 1, np.diff(self.starts), ZONES + 1)[1:]


def _to_border(first: int, count: int, side: int) -> Array:
    """Return the distance in pixels from the nearer end of an image's `side`, for `count` cells from pixel `first`."""
    starts = first + CELL * np.arange(count)
    return np.asarray(np.minimum(starts, side - CELL - starts))


def _to_edge(values: Array) -> Array:
    """Return each cell's distance in pixels from a strong edge. A median filter stops a small flaw from making one."""
    grey = shrink_planes(values, 2 * CELL).mean(axis=0).clip(0)
    areas = np.log(cv2.medianBlur(grey, 5) + np.float32(0.15) * cv2.blur(grey, (17, 17)) + np.float32(1e-5))
    is_plain = cv2.morphologyEx(areas, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8)) <= _EDGE
    distances = np.minimum(cv2.distanceTransform(is_plain.view(np.uint8), cv2.DIST_L2, 3), 99)
    return cv2.resize(distances * (2 * CELL), None, fx=2, fy=2)
