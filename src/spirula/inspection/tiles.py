"""A tile of an image, as an inspector measures it and stores it."""

from typing import NamedTuple, Self

import cv2
import numpy as np

from spirula.aliases import Array, Box
from spirula.dense.boxes import shape_of
from spirula.dense.channels import Channels, shrink_planes
from spirula.images.conversion import Pixels
from spirula.images.ranges import ValueRange

CELL = 4  # pixels a side
BLOCK = 4  # cells a side; surroundings are averaged on the coarser grid of these blocks
MULTIPLE = 32  # a tile is padded with its mirror image until its sides are multiples of this

_TRIMS = CELL, 3  # pixels that `Tile.trimmed` cuts off the top and left, and off the bottom and right


class Tile(NamedTuple):
    values: Array  # (bands, rows, columns), from 0 to about 1, with gaps filled, and padded to `MULTIPLE`
    usable: Array  # for each cell within the box, whether most of it has data and lies under the mask
    box: Box
    image_shape: tuple[int, int]

    @classmethod
    def of(cls, pixels: Pixels, channels: Channels, value_range: ValueRange, box: Box, shape: tuple[int, int]) -> Self:
        height, width = pixels.values.shape[:2]
        usable = np.ones((cells(height), cells(width)), bool)
        if pixels.valid is not None:
            padded = np.pad(pixels.valid, [(0, -height % CELL), (0, -width % CELL)], "edge").astype(np.float32)
            usable = shrink_planes(padded[np.newaxis], CELL)[0] >= 0.5
        return cls(channels.planes(pixels, value_range, MULTIPLE).values, usable, box, shape)

    @property
    def is_whole(self) -> bool:
        return self.box == (0, 0, self.image_shape[1], self.image_shape[0])

    def as_stored(self) -> Self:
        """Return the tile rounded as a model's file rounds it, so that `add` gives the same before and after saving."""
        return self._replace(values=self.values.clip(-1e4, 1e4).astype(np.float16).astype(np.float32))

    def trimmed(self) -> Self:
        """Return the tile as if its image had been cropped by a few pixels all round. A small tile stays as it is."""
        (left, top), (height, width) = self.box[:2], shape_of(self.box)
        if min(height, width) < 2 * MULTIPLE:
            return self
        height, width = height - sum(_TRIMS), width - sum(_TRIMS)
        first = _TRIMS[0]
        values = self.values[:, first : first + height, first : first + width]
        values = np.pad(values, [(0, 0), (0, -height % MULTIPLE), (0, -width % MULTIPLE)], "symmetric")
        usable = self.usable[first // CELL :, first // CELL :][: cells(height), : cells(width)]
        shape = self.image_shape[0] - sum(_TRIMS), self.image_shape[1] - sum(_TRIMS)
        return type(self)(values, usable, (left, top, left + width, top + height), shape)

    def contrast(self) -> float:
        """Return how much cells differ from their neighbours: the upper quartile, which a few edges do not change."""
        height, width = self.usable.shape
        laplacian = cv2.Laplacian(shrink_planes(self.values, CELL).mean(axis=0), -1)[:height, :width][self.usable]
        step = len(laplacian) // 1000 | 1  # about a thousand cells are enough; an odd step seldom stays in one column
        some = np.abs(laplacian[::step])
        quartile = len(some) * 3 // 4
        return float(np.partition(some, quartile)[quartile])

    def check(self) -> None:
        """Raise an error unless the arrays of a tile from a file fit its box. The kernels do not check their bounds."""
        height, width = shape_of(self.box)
        padded = height + -height % MULTIPLE, width + -width % MULTIPLE
        if (
            self.values.shape[1:] != padded
            or self.usable.shape != (cells(height), cells(width))
            or self.usable.dtype != bool
        ):
            raise ValueError("the tile does not match its box")

    def sample_positions(self, rows: int, count: int, random: np.random.Generator) -> tuple[Array, Array]:
        """Return the rows and columns of up to `count` random usable positions.

        They are in the coordinates of a plane that covers the tile with so many `rows`, such as a level of its pyramid.
        """
        scale = rows * CELL / self.values.shape[1]
        usable = np.flatnonzero(self.usable)
        chosen = random.choice(usable, min(count, len(usable)), replace=False)
        positions = (
            np.array(np.divmod(chosen, self.usable.shape[1])) + random.random((2, len(chosen))) * 0.999
        ) * scale
        return positions[0].astype(int), positions[1].astype(int)


class Sample(NamedTuple):
    """A training tile. An inspector keeps these, so that it can be trained again when it is given more images."""

    tile: Tile
    image: int  # the fingerprint of the image that it is from
    group: int  # a digest of the group's name, or else the fingerprint


def cells(pixels: int) -> int:
    """Return the number of cells that cover a length in pixels."""
    return -(-pixels // CELL)


def masked(pixels: Pixels, mask: Array | None) -> Pixels:
    """Return the pixels, with those outside the mask marked as having no data."""
    if mask is None or mask.all():
        return pixels
    return pixels._replace(valid=mask if pixels.valid is None else mask & pixels.valid)
