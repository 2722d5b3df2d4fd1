"""A small copy of a map, put together from its pieces."""

import numpy as np

from spirula.aliases import Array, Box
from spirula.dense.boxes import centres


class Preview:
    """A map at a reduced `shape`. Each of its `codes` is that of the nearest full-size pixel, or `blank` until then."""

    def __init__(self, shape: tuple[int, ...], full_shape: tuple[int, int], blank: int) -> None:
        self.codes = np.full(shape, blank, np.int16)
        self._rows, self._columns = (centres(few, many) for few, many in zip(shape, full_shape, strict=True))

    def add(self, box: Box, codes: Array) -> None:
        left, top, right, bottom = box
        down = slice(*np.searchsorted(self._rows, [top, bottom]))
        across = slice(*np.searchsorted(self._columns, [left, right]))
        self.codes[down, across] = codes.take(self._rows[down] - top, 0).take(self._columns[across] - left, 1)
