"""`glcm`: scikit-image's properties of grey-level co-occurrence matrices, pooled over four directions.

The 8-bit luma is divided evenly into `levels`. There is a symmetric matrix for 0°, 45°, 90° and 135° at each of
`scales` distances, which double from `distance`. For each property and distance, the vector holds the mean over the
four angles and their range, as Haralick proposed. With a mask, a pair counts if both its pixels are covered.

The range from `low` to `high` is mapped to those 8 bits. By default it runs from black to white if the image is an
8-bit picture, stored in any type, or if its white level is declared. Otherwise it is the image's own range, leaving out
outliers.
"""

from dataclasses import dataclass

import numpy as np

from spirula.aliases import Array
from spirula.descriptors import naming
from spirula.descriptors.base import Descriptor
from spirula.descriptors.cooccurrence import ANGLES, Matrices, count_matrices, offset_at
from spirula.errors import ImageError, OptionError
from spirula.images.eight_bit import grey_bytes
from spirula.images.ranges import BYTES, ValueRange, to_levels

# The properties keep scikit-image's units, which differ widely, so a classifier must rescale them. Each entry is the
# property's typical value in a photograph of 32 levels, and the power with which it grows with the number of levels.
# ASM and variance are left out, because they are the squares of energy and std.
_TYPICAL_VALUES = {
    "contrast": (30, 2),
    "dissimilarity": (2, 1),
    "homogeneity": (0.2, 0),
    "energy": (0.2, 0),
    "correlation": (0.2, 0),
    "mean": (30, 1),
    "std": (5, 1),
    "entropy": (1, 0),
}


@dataclass(frozen=True)
class Glcm(Descriptor):
    name = "glcm"
    pixel_form = "bytes"
    reads_outside_mask = False
    levels: int = 32
    distance: int = 1
    scales: int = 3
    low: float | None = None
    high: float | None = None

    def __post_init__(self) -> None:
        self.require("levels", 2, 256)
        self.require("distance", 1, 1000)
        self.require("scales", 1, 8)
        if (self.low is None) != (self.high is None) or (self.low is not None and self.low >= (self.high or 0)):
            raise OptionError("glcm: give both low and high, with high above low, or neither")

    @property
    def distances(self) -> list[int]:
        return [self.distance << scale for scale in range(self.scales)]

    @property
    def size(self) -> int:
        return len(_TYPICAL_VALUES) * self.scales * 2

    @property
    def feature_names(self) -> list[str]:
        return naming.product(list(_TYPICAL_VALUES), naming.measured("distance", self.distances), ["mean", "range"])

    @property
    def metric(self) -> str:
        return "canberra"

    @property
    def parts(self) -> dict[str, slice]:
        length = 2 * self.scales
        return {name: slice(index * length, (index + 1) * length) for index, name in enumerate(_TYPICAL_VALUES)}

    @property
    def fixed_weights(self) -> dict[str, float]:
        return {name: 1 / (size * (self.levels / 32) ** power) for name, (size, power) in _TYPICAL_VALUES.items()}

    def to_bytes(self, values: Array, value_range: ValueRange) -> Array:
        if self.low is not None and self.high is not None:
            span = self.low, self.high
        elif value_range is BYTES:
            return values
        elif value_range.is_declared or (value_range.is_eight_bit and value_range.lowest >= 0):
            span = 0, value_range.white
        else:
            is_flat = value_range.lowest == value_range.highest
            span = value_range.lowest, value_range.highest + 1 if is_flat else value_range.highest
        return to_levels(values, 256, span).astype(np.uint8)

    def compute(self, image: Array, mask: Array | None) -> Array:
        self.require_size(image, self.distances[-1] + 1, self.distances[-1] + 1)
        grey = (grey_bytes(image) * np.uint16(self.levels) >> 8).astype(np.uint8)
        offsets = [offset_at(distance, angle) for distance in self.distances for angle in ANGLES]
        matrices = Matrices(count_matrices(grey, mask, offsets, self.levels, symmetric=True, normed=False))
        if not matrices.seconds.any(axis=0).all():
            raise ImageError(f"the mask is too thin for pairs {self.distances[-1]} pixels apart: widen it")
        values = np.array([matrices[name] for name in _TYPICAL_VALUES]).reshape(-1, len(ANGLES))
        return np.stack([values.mean(axis=1), np.ptp(values, axis=1)], axis=1, dtype=np.float32).reshape(1, -1)
