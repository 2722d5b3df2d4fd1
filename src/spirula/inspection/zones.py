"""Where in a picture a cell lies: how near to its border, down and across, and how near to an edge of the part."""

from typing import NamedTuple, Self

import cv2
import numpy as np

from spirula.aliases import Array
from spirula.dense.channels import shrink_planes
from spirula.inspection.tiles import CELL, Tile

DEPTHS = 4  # along each of the three; the last is the farthest
ZONES = DEPTHS**3

_FROM_BORDER, _FROM_EDGE = (8, 16, 32), (4, 16, 40)  # pixels, at which the next depth starts
_EDGE = 0.45  # the step in log brightness between two wide areas


class Zones(NamedTuple):
    """In runs of the flattened cells of a mirrored tile."""

    starts: Array  # and then the end
    zones: Array  # −1 for cells that do not count

    @classmethod
    def of(cls, tile: Tile, counted: Array, with_edges: bool) -> Self:
        """`counted` marks the cells within the tile's box that matter."""
        (height, width), (left, top) = tile.usable.shape, tile.box[:2]
        down, across = (
            np.minimum(places := first + CELL * np.arange(count), side - CELL - places)
            for first, count, side in zip((top, left), (height, width), tile.image_shape, strict=True)
        )
        down = down[:, np.newaxis]
        if not tile.usable.all():  # the fill beyond a mask is a mirror image, as that beyond the border is
            to_gap = CELL * (cv2.distanceTransform(tile.usable.view(np.uint8), cv2.DIST_L2, 3) - 1)
            down, across = np.minimum(down, to_gap), np.minimum(across, to_gap)
        depths = (np.digitize(down, _FROM_BORDER) * DEPTHS + np.digitize(across, _FROM_BORDER)) * DEPTHS
        depths = depths + (
            np.digitize(_to_edge(tile.values)[:height, :width], _FROM_EDGE) if with_edges else DEPTHS - 1
        )
        zones = np.full([side // CELL for side in tile.values.shape[1:]], -1)
        zones[:height, :width] = np.where(counted, depths, -1)
        starts = np.flatnonzero(np.diff(zones.ravel(), prepend=-2, append=-2))
        return cls(starts, zones.ravel()[starts[:-1]])

    @property
    def counts(self) -> Array:
        """The cells in each zone."""
        return np.bincount(self.zones + 1, np.diff(self.starts), ZONES + 1)[1:]


def _to_edge(values: Array) -> Array:
    """Each cell's distance in pixels. A median hides lines and spots, so that a small flaw makes no edge."""
    grey = shrink_planes(values, 2 * CELL).mean(axis=0).clip(0)
    areas = np.log(cv2.medianBlur(grey, 5) + np.float32(0.15) * cv2.blur(grey, (17, 17)) + np.float32(1e-5))
    is_plain = cv2.morphologyEx(areas, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8)) <= _EDGE
    distances = np.minimum(cv2.distanceTransform(is_plain.view(np.uint8), cv2.DIST_L2, 3), 99)
    return cv2.resize(distances * (2 * CELL), None, fx=2, fy=2)
