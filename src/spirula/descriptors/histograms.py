"""Histograms of local codes over a grid of cells, in one pass and in bounded memory."""

from collections.abc import Callable, Sequence
from functools import lru_cache, reduce

import numpy as np

from spirula.aliases import Array
from spirula.descriptors.base import mask_misses
from spirula.kernels.counting import count_codes, normalise_rows
from spirula.threads import in_shares

_STRIP_PIXELS = 1 << 17  # a strip's codes are counted while they are still in the cache


@lru_cache(maxsize=256)
def cell_edges(length: int, cells: int) -> Array:
    """The edges of cells whose sizes differ by at most a pixel."""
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
    """Counts of shape (planes, grid, grid, bins), for `shape` = (planes, grid, bins).

    `code` takes a slice of the image's rows and returns (planes, rows, width) bins for the pixels inside `margin`,
    each row from its first coded pixel on. The cells divide the coded region.
    """
    top, bottom, left, right = margin
    planes, grid, bins = shape
    height, width = image.shape[0] - top - bottom, image.shape[1] - left - right
    rows, columns = cell_edges(height, grid), cell_edges(width, grid)
    step = max(_STRIP_PIXELS // width, top + bottom, 1)

    def count(firsts: Sequence[int]) -> Array:
        counts = np.zeros((planes, grid, grid, bins), np.uint32)
        for first in firsts:
            last, covered = min(first + step, height), None
            if mask is not None:
                covered = np.ascontiguousarray(mask[top + first : top + last, left : left + width])
                if not covered.any():
                    continue
            count_codes(code(slice(first, top + last + bottom)), covered, first, rows, columns, counts)
        return counts

    return reduce(np.add, in_shares(count, range(0, height, step), height * width))


def as_frequencies(counts: Array) -> Array:
    """One view: every histogram scaled to sum 1, end to end. A cell that a mask misses stays at 0."""
    rows = counts.reshape(-1, counts.shape[-1])
    frequencies = np.empty(rows.shape, np.float32)
    if not normalise_rows(rows, frequencies):
        raise mask_misses()
    return frequencies.reshape(1, -1)
