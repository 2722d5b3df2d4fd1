"""The first pass over an image. It takes a sample, so that every tile is then treated alike."""

from typing import NamedTuple, Self

import numpy as np

from spirula.aliases import Array, Box
from spirula.images.conversion import Pixels
from spirula.images.ranges import ValueRange
from spirula.images.raster import Raster
from spirula.kernels.neighbourhoods import CELL
from spirula.maps.channels import Channels, shrink_planes
from spirula.maps.pieces import shape_of, squares
from spirula.maps.texture.cells import NODE, cell_features, nodes_of
from spirula.maps.texture.discriminant import variance_floor

_SIDE, _SQUARES = 256, 12

_AXES = 20
_SHRINKAGE = 0.05
_APART = 2  # nodes, between two that hardly share pixels


class Survey(NamedTuple):
    """How the features of an image's tiles are taken."""

    channels: Channels
    value_range: ValueRange
    step: int  # by which the image is shrunk
    axes: Array  # along which neighbouring nodes differ by about 1; the regions differ most along the last ones
    origin: Array

    @classmethod
    def of(cls, sample: list[Array], channels: Channels, value_range: ValueRange, step: int) -> Self:
        return cls(channels, value_range, step, *_whitening(sample))

    def cells(self, pixels: Pixels, multiple: int) -> Array:
        """Their features, for an image that is mirrored until its sides are multiples of so many cells."""
        return cell_features(self.channels.planes(pixels, self.value_range, multiple * CELL * self.step), self.step)

    def whitened_nodes(self, pixels: Pixels) -> Array:
        return nodes_of(self.whiten(self.cells(pixels, NODE)))

    def whiten(self, features: Array) -> Array:
        whitened = self.axes @ features.reshape(len(features), -1)
        whitened -= self.origin[:, np.newaxis]
        return np.asarray(whitened.reshape(-1, *features.shape[1:]))


def sample_nodes(
    raster: Raster, boxes: list[Box], channels: Channels, value_range: ValueRange, step: int
) -> list[Array]:
    """The nodes' features in all of a small area, or in some squares from all over a large one that have data."""
    side = _SIDE * step
    lefts, tops, rights, bottoms = zip(*boxes, strict=True)
    whole = min(lefts), min(tops), max(rights), max(bottoms)
    if np.prod(shape_of(whole)) <= _SQUARES * side**2:
        candidates = [whole]
    else:
        # The golden ratio spreads any number of first choices evenly. Slivers at the edges come last.
        candidates = [square for box in boxes for square in squares(box, side)]
        order = np.arange(len(candidates)) * 0.6180339887 % 1 + [min(shape_of(each)) < side / 2 for each in candidates]
        candidates = [candidates[number] for number in np.argsort(order)]
    found, multiple = [], _APART * NODE * CELL * step
    for box in candidates:
        pixels = raster.pixels(box)
        if pixels.valid is None or pixels.valid.any():
            found.append(nodes_of(cell_features(channels.planes(pixels, value_range, multiple), step)))
        if len(found) == _SQUARES:
            break
    return found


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
