"""Divide a tile into segments of one texture each, by Ward's clustering, without knowing any class."""

from collections.abc import Iterator

import cv2
import numpy as np

from spirula.aliases import Array
from spirula.descriptors.windows import Window
from spirula.images.regions import bounds_of
from spirula.kernels.merging import merge_alike

# These were chosen on mosaics and discs made from KTH-TIPS and UIUC.
_AXES = 16  # the number of the whitened features that are used
# The highest cost of a merge, per node of a window's area: for the segments, and then for two levels of groups of them.
_LIMITS = 18, 40, 100
_FLOOR = 3  # is added to every squared distance, which bounds the size of a segment even in a uniform area


def nested_segments(whitened: Array, valid: Array, area: float) -> list[Array]:
    """Return each node's segment, and then its group at each coarser level. `area` is a typical window's, in nodes.

    A segment is numbered by the flat index of one of its nodes. A node that is not `valid` is a segment by itself.
    """
    owners = np.arange(valid.size, dtype=np.int32)
    grid = owners.reshape(valid.shape)  # a view, which `merge_alike` updates
    down = np.stack([grid[:-1], grid[1:]], axis=-1)[valid[:-1] & valid[1:]]
    across = np.stack([grid[:, :-1], grid[:, 1:]], axis=-1)[valid[:, :-1] & valid[:, 1:]]
    edges = np.concatenate([down, across])
    means = whitened[-_AXES:].reshape(-1, valid.size).T.copy()
    sizes = np.ones(valid.size, np.float32)
    levels = []
    for limit in _LIMITS:
        edges = edges[: merge_alike(edges, means, sizes, owners, float(_FLOOR), float(limit * area))]
        levels.append(grid.copy())
    return levels


def windows_of(segments: Array, numbers: Array, side: int, valid: Array) -> Iterator[Window]:
    """Yield a window with the `valid` pixels of each of some segments. `side` is that of a node, in pixels."""
    for number in numbers:
        nodes = (segments == number).view(np.uint8)
        left, top, width, height = cv2.boundingRect(nodes)
        mask = cv2.resize(nodes[top : top + height, left : left + width], None, None, side, side, cv2.INTER_NEAREST)
        there = valid[top * side : (top + height) * side, left * side : (left + width) * side]
        covered = mask[: there.shape[0], : there.shape[1]].view(bool) & there
        rows, columns = bounds_of(covered)
        yield Window(top * side + rows.start, left * side + columns.start, covered[rows, columns])
