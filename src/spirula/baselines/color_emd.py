"""Colour signatures under the earth mover's distance (EMD).

The box round the image's CIE Lab colours is halved along its longest side until no side exceeds 25 units. The means of
the boxes are then pooled on a grid of that size, shifted by half, which rejoins clusters that were cut in two. Clusters
of under 0.1% are dropped. The vector holds (share, L, a, b) for each, heaviest first, padded with zeros. The distance
is the least work that moves one signature's shares onto the other's.

After Rubner, Guibas and Tomasi, DARPA Image Understanding Workshop, 1997. The details of the clustering are our
choices. It reads at most 20,000 evenly spread pixels.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import cv2
import numpy as np

from spirula.aliases import Array, Metric
from spirula.descriptors.base import Descriptor
from spirula.descriptors.naming import numbered, product
from spirula.images.arrays import GOLDEN_FRACTION
from spirula.images.eight_bit import rgb_bytes

_CLUSTERS = 128
_BOX = 25
_LEAST_SHARE = 0.001
_PIXELS = 20_000


@dataclass(frozen=True)
class ColorEmd(Descriptor):
    name = "color-emd"
    pixel_form = "bytes"
    reads_outside_mask = False
    drift = 0.5  # rounding may swap two clusters in the vector

    @property
    def size(self) -> int:
        return 4 * _CLUSTERS

    @property
    def feature_names(self) -> list[str]:
        return product(numbered("cluster", _CLUSTERS), ("share", "l", "a", "b"))

    @property
    def metric(self) -> Metric:
        return emd

    def compute(self, image: Array, mask: Array | None) -> Array:
        pixels = rgb_bytes(image).reshape(-1, 3) if mask is None else rgb_bytes(image)[mask]
        if len(pixels) > _PIXELS:
            # Unlike a fixed step, steps of the golden ratio cannot fall in with the width of a row or with a pattern.
            pixels = pixels[(np.arange(_PIXELS) * GOLDEN_FRACTION % 1 * len(pixels)).astype(np.int64)]
        lab = cv2.cvtColor(pixels[np.newaxis] / np.float32(255), cv2.COLOR_RGB2Lab)[0]
        # A row of `boxes` or `clusters` holds a number of pixels, and then the sums of their L, a and b.
        boxes = np.array([[box.shape[1], *box.sum(axis=1, dtype=np.float64)] for box in _boxes(lab.T.copy())])
        cells = np.unique((boxes[:, 1:] / boxes[:, :1] + _BOX / 2) // _BOX, axis=0, return_inverse=True)[1].ravel()
        clusters = np.zeros((cells.max() + 1, 4))
        np.add.at(clusters, cells, boxes)
        clusters = clusters[np.argsort(-clusters[:, 0], kind="stable")[:_CLUSTERS]]
        clusters = clusters[clusters[:, 0] >= _LEAST_SHARE * len(pixels)]
        signature = np.zeros((_CLUSTERS, 4), np.float32)
        signature[: len(clusters)] = np.c_[clusters[:, 0] / clusters[:, 0].sum(), clusters[:, 1:] / clusters[:, :1]]
        return signature.reshape(1, -1)


def emd(first: Array, second: Array) -> float:
    """Return the earth mover's distance between two colour signatures."""
    if np.array_equal(first, second):
        return 0.0
    one, other = (np.asarray(each, np.float32).reshape(-1, 4) for each in (first, second))
    return float(cv2.EMD(one[one[:, 0] > 0], other[other[:, 0] > 0], cv2.DIST_L2)[0])


def _boxes(colors: Array) -> Iterator[Array]:
    """Split `colors`, of shape (3, pixels), in halves until each set fits in a box of side `_BOX`. Yield the sets."""
    lowest, highest = colors.min(axis=1), colors.max(axis=1)
    axis = (highest - lowest).argmax()
    if highest[axis] - lowest[axis] <= _BOX:
        yield colors
        return
    below = colors[axis] < (lowest[axis] + highest[axis]) / 2
    for half in (below, ~below):
        yield from _boxes(colors.compress(half, axis=1))
