"""Compute and whiten the features of an image's tiles. The whitening is fitted once, so all tiles are treated alike."""

import itertools
from typing import NamedTuple, Self

import numpy as np

from spirula.aliases import Array, Box
from spirula.dense.boxes import around, shape_of, spread_squares
from spirula.dense.channels import Channels, shrink_planes
from spirula.dense.scan import with_data
from spirula.images.conversion import Pixels
from spirula.images.ranges import ValueRange
from spirula.images.raster import Raster
from spirula.kernels.neighbourhoods import CELL
from spirula.maps.texture.cells import NODE, cell_features, nodes_of
from spirula.maps.texture.discriminant import variance_floor
from spirula.maps.texture.refinement import BLOCK

_SIDE, _SQUARES = 256, 16  # the size and the number of the squares that are sampled from a large image
_AXES = 20  # the number of whitened features that are kept
_SHRINKAGE = 0.05
_APART = 2  # Nodes that are this far apart share hardly any pixels.


class Features(NamedTuple):
    """The planes of features of a tile, whose edges are mirrored until it fills whole blocks."""

    cells: Array
    nodes: Array

    @classmethod
    def of(cls, pixels: Pixels, channels: Channels, value_range: ValueRange, step: int) -> Self:
        cells = cell_features(channels.planes(pixels, value_range, BLOCK * CELL * step), step)
        return cls(cells, nodes_of(cells))


class FeatureExtractor(NamedTuple):
    """Computes the features of one image's tiles, and whitens them."""

    channels: Channels
    value_range: ValueRange
    step: int  # the factor by which the image is shrunk
    axes: Array  # Along each, neighbouring nodes differ by about 1. The regions differ most along the last ones.
    origin: Array  # the mean of the sample along those axes
    whole: Features | None  # those of an image that is a single tile, which are kept to save computing them twice

    def features(self, pixels: Pixels) -> Features:
        return self.whole or Features.of(pixels, self.channels, self.value_range, self.step)

    def whiten(self, features: Array) -> Array:
        whitened = self.axes @ features.reshape(len(features), -1)
        whitened -= self.origin[:, np.newaxis]
        return np.asarray(whitened.reshape(-1, *features.shape[1:]))


def fit_extractor(
    raster: Raster, boxes: list[Box], channels: Channels, value_range: ValueRange, step: int
) -> tuple[FeatureExtractor | None, list[Array]]:
    """Fit the whitening on a sample of the boxes.

    Returns the extractor, or None if there is no data, and the nodes' features for each sampled square.
    """
    sample = []
    whole = None
    for box, pixels in itertools.islice(with_data(raster, _candidates(boxes, _SIDE * step)), _SQUARES):
        features = Features.of(pixels, channels, value_range, step)
        rows, columns = (-(-side // (_APART * NODE * CELL * step)) * _APART for side in shape_of(box))
        sample.append(np.ascontiguousarray(features.nodes[:, :rows, :columns]))
        whole = features if boxes == [box] == [(0, 0, raster.width, raster.height)] else None
    if not sample:
        return None, sample
    return FeatureExtractor(channels, value_range, step, *_whitening(sample), whole), sample


def _candidates(boxes: list[Box], side: int) -> list[Box]:
    """Return the boxes to sample from: all of a small area as one box, or the squares of a large one."""
    whole = around(boxes)
    return [whole] if np.prod(shape_of(whole)) <= _SQUARES * side**2 else spread_squares(boxes, side)


def _whitening(sample: list[Array]) -> tuple[Array, Array]:
    """Return the axes and origin of the nodes' maximum autocorrelation factors (Switzer and Green, 1984)."""
    spaced = [shrink_planes(nodes, _APART) for nodes in sample]
    features = np.hstack([each.reshape(len(each), -1) for each in spaced], dtype=np.float64)
    steps = np.hstack([np.diff(each, axis=axis).reshape(len(each), -1) for each in spaced for axis in (1, 2)])
    noise = (steps @ steps.T).astype(np.float64) / max(2 * steps.shape[1], 1)
    noise += np.diag(_SHRINKAGE * noise.diagonal() + variance_floor(features.T))
    to_white = np.linalg.inv(np.linalg.cholesky(noise))
    mean = features.mean(axis=1)
    whitened = to_white @ (features - mean[:, np.newaxis])
    axes = np.linalg.eigh(whitened @ whitened.T)[1][:, -_AXES:].T @ to_white
    return axes.astype(np.float32), (axes @ mean).astype(np.float32)
