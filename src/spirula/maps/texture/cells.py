"""The features of texture in each cell of 4 × 4 pixels.

For each detailed plane there are the features of `pool_ring` at two radii. Then come the mean of each plane of values,
and the square root of its difference from its surroundings, which responds to patterns of colour.
"""

from functools import cache

import cv2
import numpy as np

from spirula.aliases import Array
from spirula.dense.channels import Channels, Planes, blur, shrink_planes
from spirula.kernels.neighbourhoods import CELL, CODES, DIRECTED, pool_ring

NODE = 2  # cells a side

_RINGS = ((1, 1), (2, 2))  # for each ring: the offset of a neighbour along a row, and that of a diagonal one
_MARGIN = 2  # pixels that the wider ring reaches
_RING_SIZE = DIRECTED + CODES
_SURROUNDINGS = 7, 7  # pixels
_NODE_BLUR = 0.9  # nodes


def feature_count(channels: Channels) -> int:
    return channels.detailed_count * len(_RINGS) * _RING_SIZE + 2 * channels.value_count


def cell_features(planes: Planes, step: int = 1) -> Array:
    """Return an array of shape (features, rows, columns), for planes that are first shrunk by the factor `step`."""
    values, detailed = (each if step == 1 else shrink_planes(each, step) for each in planes)
    ring_count = len(detailed) * len(_RINGS) * _RING_SIZE
    features = np.empty((ring_count + 2 * len(values), values.shape[1] // CELL, values.shape[2] // CELL), np.float32)
    rings = features[:ring_count].reshape(len(detailed), len(_RINGS), _RING_SIZE, *features.shape[1:])
    for plane, own_rings in zip(detailed, rings, strict=True):
        padded = cv2.copyMakeBorder(plane, _MARGIN, _MARGIN, _MARGIN, _MARGIN, cv2.BORDER_REFLECT_101)
        for (radius, diagonal), out in zip(_RINGS, own_rings, strict=True):
            pool_ring(padded, _MARGIN, radius, diagonal, out)
    departures = np.stack([cv2.sqrt(cv2.absdiff(plane, cv2.blur(plane, _SURROUNDINGS))) for plane in values])
    features[ring_count:] = np.concatenate([shrink_planes(each, CELL) for each in (values, departures)])
    return features


def nodes_of(cells: Array) -> Array:
    """Return the features of the nodes, from those of the cells."""
    return blur(shrink_planes(cells, NODE), _NODE_BLUR)


def gain_response(features: Array, channels: Channels) -> Array:
    """Return the derivative of each row of features with respect to the logarithm of the image's exposure."""
    # Each feature grows as some power of the exposure: 1 for values, ½ for square roots, and 0 for LBP codes.
    ring = [0.5] * DIRECTED + [0.0] * CODES
    powers = ring * len(_RINGS) * channels.detailed_count + [1.0] * channels.value_count + [0.5] * channels.value_count
    return np.asarray(features * powers)


@cache
def undirected_axes(channels: Channels) -> Array:
    """Return a matrix that sums the features over their directions, which makes them nearly invariant to rotation."""
    # Of each ring, the 4 slopes are summed, as are the 4 bends and their 2 differences. The codes are kept.
    ring = np.repeat(np.arange(3 + CODES), [4, 4, 2] + [1] * CODES)
    rings = np.kron(np.eye(len(_RINGS) * channels.detailed_count), ring == np.arange(3 + CODES)[:, np.newaxis])
    axes = np.zeros(np.add(rings.shape, 2 * channels.value_count), np.float32)
    axes[: len(rings), : rings.shape[1]] = rings
    axes[len(rings) :, rings.shape[1] :] = np.eye(2 * channels.value_count)
    return axes
