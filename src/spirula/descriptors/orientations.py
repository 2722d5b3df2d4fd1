"""The two steps of every HOG: histograms of orientation in cells, and the normalisation of blocks of cells."""

from functools import cache

import numpy as np

from spirula.aliases import Array
from spirula.kernels.blocks import NORMS, normalise_blocks
from spirula.kernels.gradients import cell_histograms

_SINGLE_TYPES = np.dtype(np.uint8), np.dtype(np.float32)
_SINGLE_ZERO, _DOUBLE_ZERO = np.float32(0), np.float64(0)


def gradient(plane: Array) -> tuple[Array, Array]:
    """Return the horizontal and vertical derivatives, as float32 central differences."""
    import cv2

    across, down = (cv2.Sobel(plane, cv2.CV_32F, x, 1 - x, ksize=1, scale=0.5) for x in (1, 0))
    return across, down


def orientation_cells(images: Array, mask: Array | None, rows: Array, columns: Array, bins: int, signed: bool) -> Array:
    """Sum the gradient magnitudes in each cell, by orientation.

    `images` has the shape (n, channels, H, W), and `rows` and `columns` are the edges of the cells. The result has the
    shape (n, cell rows, cell columns, bins).
    """
    cells = np.empty((len(images), len(rows) - 1, len(columns) - 1, bins))
    # Float32 is exact on the gradients of 8-bit images, and of a single 16-bit channel.
    single = images.dtype in _SINGLE_TYPES or (images.dtype == np.uint16 and images.shape[1] == 1)
    zero = _SINGLE_ZERO if single else _DOUBLE_ZERO  # its type selects the precision of the kernel
    cell_histograms(images, mask, rows, columns, _bin_edges(bins, signed), signed, zero, cells)
    return cells


def normalised_blocks(cells: Array, block: tuple[int, int], norm: str, scale: float = 1.0) -> Array:
    """Group cells into overlapping blocks, one cell apart, and normalise each block.

    `cells` has the shape (rows, columns, bins), and is first multiplied by `scale`. The result has the shape (block
    rows, block columns, *block, bins).
    """
    rows, columns, bins = cells.shape
    blocks = np.empty((rows - block[0] + 1, columns - block[1] + 1, *block, bins))
    normalise_blocks(cells, scale, NORMS.index(norm), blocks)
    return blocks


@cache
def _bin_edges(bins: int, signed: bool) -> Array:
    if signed:
        return np.append(np.arange(bins) * 360 / bins, np.inf)
    # scikit-image computes these edges in float32. Doing the same puts an angle near an edge in the same bin.
    return (np.arange(bins + 1, dtype=np.float32) * np.float32(180 / bins)).astype(np.float64)
