"""Blocks of memory that are used again, because asking the driver for one takes longer than most kernels.

Copies go straight to the driver, because Numba's checks of the arrays take ten times as long. All are contiguous.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numba import config, cuda

from spirula.aliases import Array

_SMALLEST_BLOCK = 1 << 16


class Pool:
    """Lends blocks of bytes, and takes the latest ones back first."""

    def __init__(self, allocate: Callable[[int, Any], Any]) -> None:
        self._allocate = allocate
        self._free: list[Any] = []
        self.lent: list[Any] = []

    def take(self, shape: tuple[int, ...], kind: Any) -> Any:
        size = math.prod(shape) * np.dtype(kind).itemsize
        self._free.sort(key=len)
        place = next((place for place, block in enumerate(self._free) if len(block) >= size), None)
        if place is None:
            del self._free[-1:]  # a larger block replaces it, so that images of growing sizes leave no trail
            self.lent.append(self._allocate(max(size, _SMALLEST_BLOCK), np.uint8))
        else:
            self.lent.append(self._free.pop(place))
        return _as_array(self.lent[-1], size, shape, np.dtype(kind))

    def take_back(self, but: int = 0) -> None:
        """All the blocks `but` so many of the first."""
        self._free += self.lent[but:]
        del self.lent[but:]

    def trim(self, size: int) -> None:
        """Keep at most `size` bytes of free blocks."""
        self._free.sort(key=len)
        while sum(map(len, self._free)) > size:
            self._free.pop()


def upload(array: Array, there: Any, stream: Any) -> None:
    if config.ENABLE_CUDASIM:
        there.copy_to_device(array)
    else:
        cuda.cudadrv.driver.host_to_device(there, array, array.nbytes, stream)


def download(there: Any, array: Array, stream: Any) -> None:
    if config.ENABLE_CUDASIM:
        there.copy_to_host(array)
    else:
        cuda.cudadrv.driver.device_to_host(array, there, array.nbytes, stream)


def fill_with_zeros(there: Any, stream: Any) -> None:
    if config.ENABLE_CUDASIM:
        there[...] = 0
    else:
        cuda.cudadrv.driver.device_memset(there, 0, there.nbytes, stream)


def _as_array(block: Any, size: int, shape: tuple[int, ...], kind: np.dtype[Any]) -> Any:
    if config.ENABLE_CUDASIM or isinstance(block, np.ndarray):
        return block[:size].view(kind).reshape(shape)
    # On the card, each of those three steps costs as much as this one.
    strides = tuple(kind.itemsize * math.prod(shape[axis + 1 :]) for axis in range(len(shape)))
    return cuda.devicearray.DeviceNDArray(shape, strides, kind, gpu_data=block.gpu_data)
