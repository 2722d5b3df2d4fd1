"""Pools of memory, and copies to and from the GPU.

Memory is reused because asking the driver for a block takes longer than most kernels. Copies go straight to the driver,
because Numba's checks take ten times as long as that call. So every array here must be contiguous.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numba import config, cuda

from spirula.aliases import Array

_SMALLEST_BLOCK = 1 << 16


class Pool:
    """Lends arrays from reusable blocks of bytes, which it gets from ``allocate(size, dtype)``."""

    def __init__(self, allocate: Callable[[int, Any], Any]) -> None:
        self._allocate = allocate
        self._free: list[Any] = []
        self.lent: list[Any] = []

    def take(self, shape: tuple[int, ...], dtype: Any) -> Any:
        """Return an uninitialised array in the smallest free block that can hold it, or else in a new block."""
        size = math.prod(shape) * np.dtype(dtype).itemsize
        self._free.sort(key=len)
        index = next((index for index, block in enumerate(self._free) if len(block) >= size), None)
        if index is None:
            # The new block replaces the largest free one, so that images of growing sizes do not pile up blocks.
            del self._free[-1:]
            self.lent.append(self._allocate(max(size, _SMALLEST_BLOCK), np.uint8))
        else:
            self.lent.append(self._free.pop(index))
        return _as_array(self.lent[-1], size, shape, np.dtype(dtype))

    def take_back(self, keep: int = 0) -> None:
        """Free the blocks that are lent, except for the first `keep` of them."""
        self._free += self.lent[keep:]
        del self.lent[keep:]

    def trim(self, size: int) -> None:
        """Keep at most `size` bytes of free blocks."""
        self._free.sort(key=len)
        while sum(map(len, self._free)) > size:
            self._free.pop()


def upload(array: Array, on_device: Any, stream: Any) -> None:
    if config.ENABLE_CUDASIM:
        on_device.copy_to_device(array)
    else:
        cuda.cudadrv.driver.host_to_device(on_device, array, array.nbytes, stream)


def download(on_device: Any, array: Array, stream: Any) -> None:
    if config.ENABLE_CUDASIM:
        on_device.copy_to_host(array)
    else:
        cuda.cudadrv.driver.device_to_host(array, on_device, array.nbytes, stream)


def fill_with_zeros(on_device: Any, stream: Any) -> None:
    if config.ENABLE_CUDASIM:
        on_device[...] = 0
    else:
        cuda.cudadrv.driver.device_memset(on_device, 0, on_device.nbytes, stream)


def _as_array(block: Any, size: int, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Any:
    if config.ENABLE_CUDASIM or isinstance(block, np.ndarray):
        return block[:size].view(dtype).reshape(shape)
    # Slicing, viewing and reshaping a device array would each cost as much as building it directly.
    strides = tuple(dtype.itemsize * math.prod(shape[axis + 1 :]) for axis in range(len(shape)))
    return cuda.devicearray.DeviceNDArray(shape, strides, dtype, gpu_data=block.gpu_data)
