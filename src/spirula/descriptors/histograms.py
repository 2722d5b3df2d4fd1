"""Histograms of local codes over a grid of cells, in one pass and in bounded memory."""

from collections.abc import Callable, Sequence
from functools import lru_cache, reduce

import numpy as np

from spirula.aliases import Array
from spirula.descriptors.base import mask_on_border_error
from spirula.kernels.counting import count_codes, normalise_rows
from spirula.threads import in_shares

_STRIP_PIXELS = 1 << 17  # a strip's codes are counted while they are still in the cache


@lru_cache(maxsize=256)
def cell_edges(length: int, cells: int) -> Array:
    """Return the edges that divide `length` pixels into `cells` cells, whose sizes differ by at most one pixel."""
    edges = np.arange(cells + 1) * length // cells
    edges.flags.writeable = False
    return edges


def count_in_cells(
    image: Array,
    mask: Array | None,
    code: Callable[[slice], Array],
    margin: tuple[int, int, int, int],
    shape: tuple[int, int, int],
) -> Array:
    """Compute local codes in strips of rows, and count them in a grid of cells.

    Parameters
    ----------
    image, mask : arrays
        As `Descriptor.compute` takes them. A code counts if the mask covers its centre.
    code : callable
        Takes a slice of the image's rows, which includes the margin. Returns the bin of each pixel inside the margin,
        with shape (planes, rows, columns). Column 0 is the first coded pixel, and any surplus columns are ignored.
    margin : (top, bottom, left, right)
        The border of the image that has no codes. The cells divide the rest.
    shape : (planes, grid, bins)
        The number of code maps, of cells along each side, and of bins.

    Returns
    -------
    Uint32 counts of shape (planes, grid, grid, bins).
    """
    top, bottom, left, right = margin
    planes, grid, bins = shape
    height, width = image.shape[0] - top - bottom, image.shape[1] - left - right
    rows, columns = cell_edges(height, grid), cell_edges(width, grid)
    step = max(_STRIP_PIXELS // width, top + bottom, 1)

    def count(firsts: Sequence[int]) -> Array:
        counts = np.zeros((planes, grid, grid, bins), np.uint32)
        for first in firsts:
            last = min(first + step, height)
            covered = None
            if mask is not None:
                covered = np.ascontiguousarray(mask[top + first : top + last, left : left + width])
                if not covered.any():
                    continue
            count_codes(code(slice(first, top + last + bottom)), covered, first, rows, columns, counts)
        return counts

    return reduce(np.add, in_shares(count, range(0, height, step), height * width))


def as_frequencies(counts: Array) -> Array:
    """Scale each histogram to sum to 1, and join them into a single view. An empty histogram stays at 0."""
    rows = counts.reshape(-1, counts.shape[-1])
    frequencies = np.empty(rows.shape, np.float32)
    if not normalise_rows(rows, frequencies):
        raise mask_on_border_error()
    return frequencies.reshape(1, -1)
