"""Colour and texture of tiles, and the shape of edges from gradient vector flow (GVF).

The image, at 384 × 256, gives 24 tiles of 64 × 64, and 6 more at half that size. A tile has the mean and deviation of
L, a and b, and of the magnitudes of 24 Gabor filters on L; fitting standardises those 54 values. In each of R, G and B,
80 steps of GVF spread the gradient of the edge map. The pixels where the flow is strong give four moments of their
distances from their centroid.

The distance matches tiles greedily, the most similar pair first, at each size. It adds the matched distances and the
Canberra distance of the moments.

After Hiremath and Pujari, ADCOM 2007. The Gabor bank, the scaling and the settings of the flow are our choices. With a
mask, its bounding box is described, with the mean colour in the place of the uncovered pixels.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Self

import cv2
import numpy as np

from spirula.aliases import Array, ImageSource, Label, Metric
from spirula.baselines.learning import Learner
from spirula.descriptors.naming import RGB, directions, measured, numbered, product
from spirula.descriptors.orientations import gradient
from spirula.images.eight_bit import isolated, rgb_bytes
from spirula.images.regions import cut_out
from spirula.kernels.matching import match_tiles

_TILE, _TILE_VALUES = 64, 54
_GRIDS = (24, 6)
_MOMENTS = 12
_FREQUENCIES, _ORIENTATIONS = (0.05, 0.1, 0.2, 0.4), 6
_PADDING = 32  # keeps the filters from wrapping round
_FLOW_STEPS, _SMOOTHNESS, _TIME_STEP = 80, 0.2, 0.5


@dataclass(frozen=True)
class TilesGvf(Learner):
    name = "tiles-gvf"
    pixel_form = "bytes"
    reads_outside_mask = False
    sees_layout = True

    @property
    def size(self) -> int:
        return sum(_GRIDS) * _TILE_VALUES + _MOMENTS

    @property
    def feature_names(self) -> list[str]:
        # Tiles are numbered row by row, since the grid's shape depends on which way up the picture is.
        tiles = numbered("full_tile", _GRIDS[0]) + numbered("half_tile", _GRIDS[1])
        planes = ["l", "a", "b", *product("gabor", measured("freq", _FREQUENCIES), directions(_ORIENTATIONS))]
        moments = product("edges", RGB, ("variation", "moment3", "moment4", "moment5"))
        return product(tiles, ("mean", "deviation"), planes) + moments

    @property
    def metric(self) -> Metric:
        return tile_distance

    def fit(self, images: Sequence[ImageSource], labels: Sequence[Label] | None = None) -> Self:
        tiles = self.collect(images, lambda image: _tiles(_standardise(image, None)))
        return self.with_state({"mean": tiles.mean(axis=0), "deviation": np.maximum(tiles.std(axis=0), 0.01)})

    def compute(self, image: Array, mask: Array | None) -> Array:
        picture = _standardise(image, mask)
        tiles = (_tiles(picture) - self.learnt("mean")) / self.learnt("deviation")
        moments = [edge_moments(channel) for channel in cv2.split(picture)]
        return np.concatenate([tiles.ravel(), *moments], dtype=np.float32)[np.newaxis]


def tile_distance(first: Array, second: Array) -> float:
    """Return the distance between two vectors of `tiles-gvf`, as the module's docstring defines it."""
    one, other = np.ascontiguousarray(first, np.float32), np.ascontiguousarray(second, np.float32)
    return float(match_tiles(one, other, _GRIDS[0], _GRIDS[1], _TILE_VALUES))


def edge_moments(channel: Array) -> Array:
    """Describe the shape of a channel's edges by four moments of the strong flow's distances from its centroid."""
    edges = cv2.magnitude(*gradient(cv2.GaussianBlur(channel, (0, 0), 1)))
    if edges.max() < 1e-5:
        return np.zeros(4)
    strength = cv2.magnitude(*gradient_vector_flow(edges / edges.max()))
    points = np.argwhere(strength > 2.5 * strength.std())
    if len(points) < 3:
        return np.zeros(4)
    distances = np.linalg.norm(points - points.mean(axis=0), axis=1)
    if distances.std() < 1e-9:
        return np.zeros(4)
    scores = (distances - distances.mean()) / distances.std()
    return np.array([distances.std() / distances.mean(), *(np.mean(scores**power) for power in (3, 4, 5))])


def gradient_vector_flow(edges: Array) -> list[Array]:
    """Return the flow's x and y components, by steps of v += Δt·(μ∇²v − |∇f|²(v − ∇f)) from ∇f, after Xu and Prince."""
    slopes = gradient(edges)
    pull = _TIME_STEP * (slopes[0] ** 2 + slopes[1] ** 2)
    spread = np.array([[0, 1, 0], [1, -4, 1], [0, 1, 0]], np.float32) * np.float32(_TIME_STEP * _SMOOTHNESS)
    kept = 1 - pull
    flows = []
    for flow in slopes:
        source = pull * flow + np.float32(1e-20)  # the constant avoids subnormal numbers, which are slow
        for _ in range(_FLOW_STEPS):
            stepped = cv2.filter2D(flow, -1, spread, borderType=cv2.BORDER_REPLICATE)
            stepped += source
            cv2.accumulateProduct(flow, kept, stepped)
            flow = stepped
        flows.append(flow)
    return flows


def _standardise(image: Array, mask: Array | None) -> Array:
    """Return the masked region as float RGB of 384 × 256 pixels, or of 256 × 384 if it is upright."""
    picture = rgb_bytes(isolated(*cut_out(image, mask)))
    size = (384, 256) if picture.shape[1] >= picture.shape[0] else (256, 384)
    return np.asarray(cv2.resize(picture, size, interpolation=cv2.INTER_AREA) / np.float32(255))


def _tiles(picture: Array) -> Array:
    """Return a row of 54 values for each of the 24 tiles at full size, and then for the 6 at half size."""
    rows = []
    for level in (picture, cv2.resize(picture, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)):
        lab = cv2.split(cv2.cvtColor(level, cv2.COLOR_RGB2Lab))
        planes = np.stack([*lab, *_gabor_magnitudes(lab[0])])
        tiles = planes.reshape(len(planes), -1, _TILE, planes.shape[2] // _TILE, _TILE).swapaxes(2, 3)
        values = tiles.reshape(len(planes), -1, _TILE**2)
        rows.append(np.vstack([values.mean(axis=2), values.std(axis=2)]).T)
    return np.vstack(rows)


def _gabor_magnitudes(lightness: Array) -> Array:
    from scipy import fft

    padded = np.pad(lightness - lightness.mean(), _PADDING, "symmetric")
    responses = fft.ifft2(fft.fft2(padded) * _gabor_bank(*padded.shape), overwrite_x=True)
    return np.asarray(np.abs(responses[:, _PADDING:-_PADDING, _PADDING:-_PADDING]))


@cache
def _gabor_bank(height: int, width: int) -> Array:
    """Gaussians in the frequency plane that fall to a half at 2/3 and 4/3 of their frequency: one octave."""
    down, across = np.fft.fftfreq(height)[:, np.newaxis], np.fft.fftfreq(width)
    bank = np.array(
        [
            0.5 ** (((across - centre * np.cos(angle)) ** 2 + (down - centre * np.sin(angle)) ** 2) / (centre / 3) ** 2)
            for centre in _FREQUENCIES
            for angle in np.pi * np.arange(_ORIENTATIONS) / _ORIENTATIONS
        ]
    )
    return np.where(bank > 1e-8, bank, 0).astype(np.float32)
