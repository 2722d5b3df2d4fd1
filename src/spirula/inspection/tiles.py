"""A tile of an image, as an inspector looks at it and keeps it."""

from typing import NamedTuple, Self

import cv2
import numpy as np

from spirula.aliases import Array, Box
from spirula.dense.boxes import shape_of
from spirula.dense.channels import Channels, shrink_planes
from spirula.images.conversion import Pixels
from spirula.images.ranges import ValueRange

CELL = 4  # pixels a side
BLOCK = 4  # cells a side, on which surroundings are averaged
MULTIPLE = 32  # of a tile's sides, once it is mirrored

_TRIMS = CELL, 3  # pixels, off the near edges and off the far ones


class Tile(NamedTuple):
    values: Array  # (bands, rows, columns), from 0 to about 1, with the gaps filled and the far edges mirrored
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

    def as_kept(self) -> Self:
        """Rounded as a model's file rounds it, so that `add` does the same with a model that was saved."""
        return self._replace(values=self.values.clip(-1e4, 1e4).astype(np.float16).astype(np.float32))

    def trimmed(self) -> Self:
        """As if its image had been cut a few pixels further in. One that has no room for that stays as it is."""
        (left, top), (height, width) = self.box[:2], shape_of(self.box)
        if min(height, width) < 2 * MULTIPLE:
            return self
        height, width, first = height - sum(_TRIMS), width - sum(_TRIMS), _TRIMS[0]
        values = self.values[:, first : first + height, first : first + width]
        values = np.pad(values, [(0, 0), (0, -height % MULTIPLE), (0, -width % MULTIPLE)], "symmetric")
        usable = self.usable[first // CELL :, first // CELL :][: cells(height), : cells(width)]
        shape = self.image_shape[0] - sum(_TRIMS), self.image_shape[1] - sum(_TRIMS)
        return type(self)(values, usable, (left, top, left + width, top + height), shape)

    def contrast(self) -> float:
        """How much most cells differ from their neighbours. A few edges do not change it."""
        height, width = self.usable.shape
        bends = cv2.Laplacian(shrink_planes(self.values, CELL).mean(axis=0), -1)[:height, :width][self.usable]
        some = np.abs(bends[:: len(bends) // 1000 | 1])
        return float(np.partition(some, place := len(some) * 3 // 4)[place])

    def check(self) -> None:
        """The kernels trust the shapes, so those of a stored tile must fit together."""
        height, width = shape_of(self.box)
        padded = height + -height % MULTIPLE, width + -width % MULTIPLE
        if (
            self.values.shape[1:] != padded
            or self.usable.shape != (cells(height), cells(width))
            or self.usable.dtype != bool
        ):
            raise ValueError("the tile does not match its box")

    def some_places(self, rows: int, count: int, random: np.random.Generator) -> tuple[Array, Array]:
        """The rows and columns of up to `count` usable places, in a plane that covers the tile with so many `rows`."""
        scale = rows * CELL / self.values.shape[1]
        usable = np.flatnonzero(self.usable)
        chosen = random.choice(usable, min(count, len(usable)), replace=False)
        places = (np.array(np.divmod(chosen, self.usable.shape[1])) + random.random((2, len(chosen))) * 0.999) * scale
        return places[0].astype(int), places[1].astype(int)


class Sample(NamedTuple):
    """A tile that an inspector learns from. It keeps them, so that it can learn again when it is given more."""

    tile: Tile
    image: int  # its fingerprint
    group: int  # a digest of the group's name, or else the fingerprint


def cells(pixels: int) -> int:
    return -(-pixels // CELL)


def masked(pixels: Pixels, mask: Array | None) -> Pixels:
    """What lies outside a mask counts as having no data."""
    if mask is None or mask.all():
        return pixels
    return pixels._replace(valid=mask if pixels.valid is None else mask & pixels.valid)
