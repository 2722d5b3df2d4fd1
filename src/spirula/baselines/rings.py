"""Circles of samples for the relatives of LBP, worked through in strips."""

from collections.abc import Callable

import numpy as np

from spirula.aliases import Array
from spirula.descriptors.base import Descriptor
from spirula.descriptors.histograms import count_in_cells
from spirula.kernels.differences import threshold_codes
from spirula.kernels.lbp import Coder

SLACK = np.float32(1e-3)  # of a level out of 255: what interpolation may lose of a value that equals its threshold


def differences(coder: Coder, strip: Array) -> Array:
    """Each sample minus its centre, within the margin of a float32 strip: (rows, points, width)."""
    return coder.differences(strip, np.arange(coder.margin[0], len(strip) - coder.margin[1]))


def at_least(values: Array, threshold: Array | float) -> Array:
    """From (rows, points, width) to codes whose bit p says that value p reaches the threshold."""
    codes = np.empty((len(values), values.shape[2]), np.min_scalar_type((1 << values.shape[1]) - 1))
    if np.ndim(threshold) == 3 and np.shape(threshold)[1] > 1:  # one for each point
        values, threshold = values - threshold, 0
    threshold_codes(values, np.full((len(values), 1, values.shape[2]), threshold - SLACK, np.float32)[:, 0], codes)
    return codes


def count(
    image: Array,
    mask: Array | None,
    margin: int,
    shape: tuple[int, int],
    code: Callable[[Array], Array],
    descriptor: Descriptor,
) -> Array:
    """Counts of `shape` = (planes, bins). `code` turns a strip of `image` into the bins within its margin."""
    descriptor.require_size(image, 2 * margin + 1, 2 * margin + 1)
    counts = count_in_cells(image, mask, lambda rows: code(image[rows]), (margin,) * 4, (shape[0], 1, shape[1]))
    return counts.reshape(shape)


def covered_mean(values: Array, mask: Array | None) -> float:
    chosen = values if mask is None else values[mask]
    return float(chosen.sum(dtype=np.float64) / max(chosen.size, 1))
