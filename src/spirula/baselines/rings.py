"""Helpers for the variants of LBP that need the differences between samples and centre, and not just their signs.

There are many differences for each pixel, so an image is processed in strips of rows.
"""

from collections.abc import Callable

import numpy as np

from spirula.aliases import Array
from spirula.descriptors.base import Descriptor
from spirula.descriptors.histograms import count_in_cells
from spirula.kernels.differences import threshold_codes
from spirula.kernels.lbp import Coder

# Interpolation may leave a value just below a threshold that it equals, so this much is allowed, on a scale of 0 to
# 255.
SLACK = np.float32(1e-3)


def differences(coder: Coder, strip: Array) -> Array:
    """Return each sample minus its centre, inside the margin of a float32 strip, with shape (rows, points, width)."""
    return coder.differences(strip, np.arange(coder.margin[0], len(strip) - coder.margin[1]))


def at_least(values: Array, threshold: Array | float) -> Array:
    """Pack `values`, of shape (rows, points, width), into codes whose bit p is set if value p reaches the threshold.

    The threshold is a number, or an array with one for each pixel or for each sample.
    """
    codes = np.empty((len(values), values.shape[2]), np.min_scalar_type((1 << values.shape[1]) - 1))
    if np.ndim(threshold) == 3 and np.shape(threshold)[1] > 1:  # one for each sample, which the kernel does not take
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
    """Return histograms of the whole image, with `shape` = (planes, bins).

    `code` turns a strip of the image into the bins of the pixels inside its `margin`, with shape (planes, rows, width).
    """
    descriptor.require_size(image, 2 * margin + 1, 2 * margin + 1)
    counts = count_in_cells(image, mask, lambda rows: code(image[rows]), (margin,) * 4, (shape[0], 1, shape[1]))
    return counts.reshape(shape)


def covered_mean(values: Array, mask: Array | None) -> float:
    chosen = values if mask is None else values[mask]
    return float(chosen.sum(dtype=np.float64) / max(chosen.size, 1))
