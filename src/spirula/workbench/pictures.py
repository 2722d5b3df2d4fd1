"""Images that are kept open for painting, and cut into tiles at every zoom for the page to show."""

import math
import threading
from pathlib import Path

import cv2

from spirula.aliases import Array, Box
from spirula.errors import OptionError
from spirula.images.display import display_range, to_picture
from spirula.images.eight_bit import rgb_bytes
from spirula.images.ranges import ValueRange
from spirula.images.raster import open_image
from spirula.images.sampling import overview
from spirula.recent import Recent
from spirula.workbench.workspace import stamp_of

TILE = 512
_OVERVIEW_SIDE = 2048  # at least, and under twice that
_CACHED_BYTES = 1 << 30


class Picture:
    """The first page of a file. A format that cannot be read by region is decoded once, here."""

    def __init__(self, path: Path) -> None:
        self.raster = open_image(path, page=0)
        self.raster.pixels((0, 0, 1, 1))
        self._lock = threading.Lock()
        self._overview: tuple[Array, ValueRange] | None = None

    @property
    def memory(self) -> int:
        """About how many bytes it holds."""
        raster = self.raster
        decoded = 0 if raster.stored.by_region else math.prod(raster.shape) * raster.dtype.itemsize
        return decoded + 3 * min(raster.width * raster.height, (2 * _OVERVIEW_SIDE) ** 2)

    def box_of(self, column: int, row: int, side: int) -> Box:
        """A square of a grid over the image, cut off at its edges."""
        left, top = column * side, row * side
        if not (0 <= left < self.raster.width and 0 <= top < self.raster.height):
            raise OptionError(f"the image has no tile in column {column} and row {row}")
        return left, top, min(left + side, self.raster.width), min(top + side, self.raster.height)

    def tile(self, column: int, row: int, level: int) -> Array:
        """RGB bytes, of the image shrunk 2 ** `level` times."""
        box = left, top, right, bottom = self.box_of(column, row, TILE << level)
        size = math.ceil((right - left) / 2**level), math.ceil((bottom - top) / 2**level)
        small, value_range = self._small()
        across, down = small.shape[1] / self.raster.width, small.shape[0] / self.raster.height
        if across * 2**level >= 1:
            shown = small[int(top * down) : math.ceil(bottom * down), int(left * across) : math.ceil(right * across)]
        else:
            shown = to_picture(overview(self.raster, max(size), box), self.raster, value_range).values
        return rgb_bytes(cv2.resize(shown, size, interpolation=cv2.INTER_AREA))

    def _small(self) -> tuple[Array, ValueRange]:
        """An overview, which serves the low zooms. Every tile is shown in its range, so that they all match."""
        with self._lock:
            if self._overview is None:
                pixels = overview(self.raster, _OVERVIEW_SIDE)
                value_range = display_range(pixels, self.raster)
                self._overview = to_picture(pixels, self.raster, value_range).values, value_range
            return self._overview


class Pictures:
    """The pictures that were used last. A file that has changed is opened again."""

    def __init__(self) -> None:
        self._recent: Recent[Picture] = Recent(_CACHED_BYTES, lambda picture: picture.memory)
        self._opening = threading.Lock()

    def open(self, path: Path) -> Picture:
        key = path, stamp_of(path)
        with self._opening:  # the page asks for many tiles at once, and the file should be decoded only once
            if (picture := self._recent.get(key)) is None:
                self._recent.put(key, picture := Picture(path))
            return picture
