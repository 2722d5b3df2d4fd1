"""Divide a tile into segments of one texture each, without knowing any class."""

from collections.abc import Iterator

import cv2
import numpy as np

from spirula.aliases import Array
from spirula.descriptors.windows import Window
from spirula.images.regions import bounds_of
from spirula.kernels.merging import merge_alike

# These were chosen on mosaics and discs made from KTH-TIPS and UIUC.
_AXES = 16  # of the whitened features
_LIMITS = 18, 40, 100  # of the cost of joining, for each node of a window's area: for segments, and for groups of them
_FLOOR = 3  # the squared distance that even equal neighbours are taken to have, which bounds a segment's size


def nested_segments(whitened: Array, valid: Array, area: float) -> list[Array]:
    """Each node's segment, and then its group at each coarser level. `area` is that of a usual segment, in nodes.

    A segment is known by the flat place of one of its nodes. A node that is not `valid` is alone in its own.
    """
    owners = np.arange(valid.size, dtype=np.int32)
    places = owners.reshape(valid.shape)
    edges = np.concatenate(
        [
            np.stack([places[one], places[other]], axis=-1)[valid[one] & valid[other]]
            for one, other in (np.s_[:-1, 1:], (np.s_[:, :-1], np.s_[:, 1:]))
        ]
    )
    means, sizes = whitened[-_AXES:].reshape(-1, valid.size).T.copy(), np.ones(valid.size, np.float32)
    levels = []
    for limit in _LIMITS:
        edges = edges[: merge_alike(edges, means, sizes, owners, float(_FLOOR), float(limit * area))]
        levels.append(places.copy())
    return levels


def windows_of(segments: Array, numbers: Array, side: int, valid: Array) -> Iterator[Window]:
    """The `valid` pixels of some segments, whose nodes have that `side`."""
    for number in numbers:
        nodes = (segments == number).view(np.uint8)
        left, top, width, height = cv2.boundingRect(nodes)
        mask = cv2.resize(nodes[top : top + height, left : left + width], None, None, side, side, cv2.INTER_NEAREST)
        there = valid[top * side : (top + height) * side, left * side : (left + width) * side]
        covered = mask[: there.shape[0], : there.shape[1]].view(bool) & there
        rows, columns = bounds_of(covered)
        yield Window(top * side + rows.start, left * side + columns.start, covered[rows, columns])
