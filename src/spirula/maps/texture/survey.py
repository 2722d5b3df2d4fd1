"""The first pass over an image. It takes a sample, so that every tile is then treated alike."""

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

_SIDE, _SQUARES = 256, 16
_AXES = 20
_SHRINKAGE = 0.05
_APART = 2  # nodes, between two that hardly share pixels


class Features(NamedTuple):
    """Of a tile that is mirrored until it fills whole blocks."""

    cells: Array
    nodes: Array

    @classmethod
    def of(cls, pixels: Pixels, channels: Channels, value_range: ValueRange, step: int) -> Self:
        cells = cell_features(channels.planes(pixels, value_range, BLOCK * CELL * step), step)
        return cls(cells, nodes_of(cells))


class Survey(NamedTuple):
    """How the features of an image's tiles are taken."""

    channels: Channels
    value_range: ValueRange
    step: int  # by which the image is shrunk
    axes: Array  # along which neighbouring nodes differ by about 1; the regions differ most along the last ones
    origin: Array
    whole: Features | None  # of an image that is a single tile, so that they are taken only once

    def features(self, pixels: Pixels) -> Features:
        return self.whole or Features.of(pixels, self.channels, self.value_range, self.step)

    def whiten(self, features: Array) -> Array:
        whitened = self.axes @ features.reshape(len(features), -1)
        whitened -= self.origin[:, np.newaxis]
        return np.asarray(whitened.reshape(-1, *features.shape[1:]))


def take_survey(
    raster: Raster, boxes: list[Box], channels: Channels, value_range: ValueRange, step: int
) -> tuple[Survey | None, list[Array]]:
    """The survey, unless there is no data, and the nodes of its sample."""
    sample, whole = [], None
    for box, pixels in itertools.islice(with_data(raster, _candidates(boxes, _SIDE * step)), _SQUARES):
        features = Features.of(pixels, channels, value_range, step)
        rows, columns = (-(-side // (_APART * NODE * CELL * step)) * _APART for side in shape_of(box))
        sample.append(np.ascontiguousarray(features.nodes[:, :rows, :columns]))
        whole = features if boxes == [box] == [(0, 0, raster.width, raster.height)] else None
    return Survey(channels, value_range, step, *_whitening(sample), whole) if sample else None, sample


def _candidates(boxes: list[Box], side: int) -> list[Box]:
    """All of a small area, or the squares of a large one."""
    whole = around(boxes)
    return [whole] if np.prod(shape_of(whole)) <= _SQUARES * side**2 else spread_squares(boxes, side)


def _whitening(sample: list[Array]) -> tuple[Array, Array]:
    """Maximum autocorrelation factors (Switzer and Green, 1984) of the sample's nodes."""
    spaced = [shrink_planes(nodes, _APART) for nodes in sample]
    features = np.hstack([each.reshape(len(each), -1) for each in spaced], dtype=np.float64)
    steps = np.hstack([np.diff(each, axis=axis).reshape(len(each), -1) for each in spaced for axis in (1, 2)])
    noise = (steps @ steps.T).astype(np.float64) / max(2 * steps.shape[1], 1)
    noise += np.diag(_SHRINKAGE * noise.diagonal() + variance_floor(features.T))
    to_white, mean = np.linalg.inv(np.linalg.cholesky(noise)), features.mean(axis=1)
    whitened = to_white @ (features - mean[:, np.newaxis])
    axes = np.linalg.eigh(whitened @ whitened.T)[1][:, -_AXES:].T @ to_white
    return axes.astype(np.float32), (axes @ mean).astype(np.float32)
