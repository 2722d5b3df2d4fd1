"""Directional binary codes (DBC).

For a direction with step e, the sign map is [I(x) ≥ I(x + e)]. The steps for 0°, 45°, 90° and 135° are (0, −d),
(−d, d), (−d, 0) and (−d, −d), as (row, column). A code has nine bits: from the top one down, the sign at the centre,
then at its eight neighbours at distance d, clockwise from the west. The margin is 2d.

The vector holds a 512-bin histogram for each channel, direction and cell, in that order. Each sums to 1.

Zhang, Zhang, Zhang and Shen, Pattern Recognition Letters 31(14), 2010, as given in equations 3 to 5 of Nagaraja and
Prabhakar, 2015. Neither the bits' weights nor d are stated there.
"""

from dataclasses import dataclass

import numpy as np

from spirula.aliases import Array, ImageSource
from spirula.descriptors.base import Histograms
from spirula.descriptors.histograms import as_frequencies, count_in_cells
from spirula.descriptors.naming import RGB, binary, directions, grid, product
from spirula.descriptors.preparation import prepare
from spirula.images.arrays import to_grey, to_planes
from spirula.kernels.dbc import directional_codes

DIRECTIONS = 4
_BINS = 512


@dataclass(frozen=True)
class Dbc(Histograms):
    """DBC histograms of the grey image or, with `color`, of R, G and B."""

    name = "dbc"
    pixel_form = "exact"
    distance: int = 1
    grid: int = 1
    color: bool = False

    def __post_init__(self) -> None:
        self.require("distance", 1)
        self.require("grid", 1)
        self.require_room("use a smaller grid")

    @property
    def size(self) -> int:
        return (3 if self.color else 1) * DIRECTIONS * self.grid**2 * _BINS

    @property
    def feature_names(self) -> list[str]:
        return product(
            RGB if self.color else ["grey"], directions(DIRECTIONS), grid(self.grid), binary(range(_BINS), 9)
        )

    @property
    def reach(self) -> int:
        return 2 * self.distance

    def compute(self, image: Array, mask: Array | None) -> Array:
        margin = 2 * self.distance
        self.require_size(image, 2 * margin + self.grid, 2 * margin + self.grid)

        def count(channel: Array) -> Array:
            def code(rows: slice) -> Array:
                return padded_codes(to_grey(channel[rows]), self.distance)

            return count_in_cells(channel, mask, code, (margin,) * 4, (DIRECTIONS, self.grid, _BINS))

        channels = to_planes(image) if self.color else [image]
        counts = [count(channel) for channel in channels]
        if self.color and image.ndim == 2:  # a grey image counts as three equal channels
            counts *= 3
        return as_frequencies(np.stack(counts))


def padded_codes(plane: Array, distance: int) -> Array:
    """Return codes of shape (4, coded rows, image width). The last 4 × `distance` columns are meaningless padding."""
    height, width = plane.shape
    codes = np.empty((DIRECTIONS, height - 4 * distance, width), np.uint16)
    directional_codes(plane.reshape(-1), width, distance, codes.reshape(DIRECTIONS, -1))
    return codes


def directional_binary_codes(image: ImageSource, distance: int = 1) -> Array:
    """Compute the directional binary code (DBC) of each pixel, in four directions.

    Parameters
    ----------
    image : path, array, Pillow image or Raster
        A colour image is converted to grey.
    distance : int
        The distance d between the pixels that are compared.

    Returns
    -------
    Uint16 array of shape (4, H − 4d, W − 4d), with a map of 9-bit codes for each of 0°, 45°, 90° and 135°. Pixels
    within 2d of the border have no code.

    Examples
    --------
    >>> patch = [[5, 3, 8, 1, 4], [2, 9, 4, 7, 6], [6, 1, 5, 5, 3], [8, 2, 7, 0, 9], [4, 6, 3, 8, 2]]
    >>> directional_binary_codes(np.array(patch)).ravel().tolist()
    [346, 114, 339, 106]
    """
    grey = to_grey(prepare(Dbc(distance), image).image)
    Dbc(distance).require_size(grey, 4 * distance + 1, 4 * distance + 1)
    return padded_codes(grey, distance)[:, :, : -4 * distance].copy()
