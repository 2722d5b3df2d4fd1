"""Convert a tile's pixels, of any depth and any bands, to the float planes from which features are computed."""

from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from spirula.aliases import Array
from spirula.images.arrays import to_grey, white_level
from spirula.images.conversion import Pixels
from spirula.images.gaps import fill_gaps
from spirula.images.ranges import ValueRange, to_type_range
from spirula.kernels.labelling import interpolate

# The most planes of each kind. Where an image has more bands, neighbouring ones are averaged.
_MOST_VALUES = 24
_MOST_DETAILED = 4


class Planes(NamedTuple):
    """Two float32 arrays of shape (planes, height, width), with values from 0 to about 1."""

    values: Array  # the planes whose brightness is measured
    detailed: Array  # the planes whose patterns are measured, which costs more, so there are fewer of them

    def halved(self) -> Planes:
        values = halve(self.values)
        return Planes(values, values if self.detailed is self.values else halve(self.detailed))


@dataclass(frozen=True)
class Channels:
    """Says which planes a model computes from an image. In a colour picture, only the luma's patterns are measured."""

    bands: int
    is_picture: bool  # whether the bands are grey or RGB, rather than those of a sensor

    @property
    def value_count(self) -> int:
        return min(self.bands, _MOST_VALUES)

    @property
    def detailed_count(self) -> int:
        return 1 if self.is_picture else min(self.bands, _MOST_DETAILED)

    def planes(self, pixels: Pixels, value_range: ValueRange, multiple: int) -> Planes:
        """Return the planes of some pixels, with any gaps in their data filled.

        The bottom and right edges are mirrored until both sides are multiples of `multiple`.
        """
        values = pixels.values if pixels.valid is None else fill_gaps(pixels.values, pixels.valid)[0]
        values = np.atleast_3d(to_type_range(values, value_range))
        missing_rows, missing_columns = (-side % multiple for side in values.shape[:2])
        if missing_rows or missing_columns:
            values = np.pad(values, [(0, missing_rows), (0, missing_columns), (0, 0)], "symmetric")
        # Dividing, unlike multiplying by the inverse, gives 8 and 16 bits the very same planes.
        bands = np.divide(np.moveaxis(values, 2, 0), white_level(values.dtype), dtype=np.float32, order="C")
        if not self.is_picture:
            return Planes(_grouped(bands, self.value_count), _grouped(bands, self.detailed_count))
        luma = bands if len(bands) == 1 else to_grey(np.moveaxis(bands, 0, 2).copy())[np.newaxis]
        if self.bands == 1:
            return Planes(luma, luma)
        return Planes(np.broadcast_to(bands, (3, *bands.shape[1:])), luma)


def blur(planes: Array, sigma: float) -> Array:
    """Return each plane blurred with a Gaussian."""
    blurred = np.empty(planes.shape, np.float32)
    side = 2 * int(2.5 * sigma + 0.5) + 1
    for plane, out in zip(planes, blurred, strict=True):
        cv2.GaussianBlur(plane, (side, side), sigma, out, borderType=cv2.BORDER_REFLECT)
    return blurred


def shrink_planes(planes: Array, factor: int) -> Array:
    """Return the mean of each square of `factor` pixels a side. The planes' sides must be multiples of `factor`."""
    count, height, width = planes.shape
    stacked = np.ascontiguousarray(planes).reshape(count * height, width)
    shrunk = cv2.resize(stacked, (width // factor, count * height // factor), interpolation=cv2.INTER_AREA)
    return shrunk.reshape(count, height // factor, width // factor)


def halve(planes: Array) -> Array:
    """Return the next level of a Gaussian pyramid."""
    return shrink_planes(blur(planes, 0.8), 2)


def enlarge(planes: Array, factor: int) -> Array:
    """Return each plane enlarged by bilinear interpolation."""
    return np.stack([cv2.resize(plane, None, fx=factor, fy=factor) for plane in planes])


def values_at(planes: Array, scale: int, rows: Array, columns: Array) -> Array:
    """Return a row of interpolated values for each of some pixels, from planes that are `scale` times smaller."""
    found = np.empty((len(planes), len(rows)), np.float32)
    interpolate(planes, (rows + 0.5) / scale - 0.5, (columns + 0.5) / scale - 0.5, found)
    return found.T


def _grouped(bands: Array, count: int) -> Array:
    """Average neighbouring bands, so that `count` are left."""
    return bands if count == len(bands) else np.stack([each.mean(axis=0) for each in np.array_split(bands, count)])
