"""The differences between samples and their centres, and the codes that the completed LBP makes of them.

These serve methods that need more than the exact sign of a difference. Differences have the shape
(rows, points, width).
"""

from typing import Any

import numpy as np

from spirula.aliases import Array
from spirula.kernels.arithmetic import add
from spirula.kernels.compiler import fused_kernel, helper, kernel

TIE = 2.0**-18  # A difference below this share of a float32 pixel may be only the rounding of blurs and resizing.


@helper
def unless_tied(difference: Any, centre: Any, tolerance: Any) -> Any:
    """Return `difference`, or 0 if it is within `tolerance` × `centre`."""
    return difference if abs(difference) > tolerance * abs(centre) else type(difference)(0)


@helper
def _sampler(first: int, taps: Array, weights: Array, p: int) -> tuple[Any, ...]:
    """Return the index of a row's first centre, the indices of the four pixels of sample p, and their weights.

    These are plain numbers, because slicing the arrays for each row and sample would cost more than the sums.
    """
    indices = (
        np.uintp(first + taps[p, 0]),
        np.uintp(first + taps[p, 1]),
        np.uintp(first + taps[p, 2]),
        np.uintp(first + taps[p, 3]),
    )
    return np.uintp(first), indices, (weights[p, 0], weights[p, 1], weights[p, 2], weights[p, 3])


@helper
def difference_at(image: Array, sampler: tuple[Any, ...], x: Any, tolerance: Any) -> Any:
    """Return a bilinear sample minus its centre, for the pixel that is `x` further along than `sampler` says."""
    first, (a, b, c, d), (wa, wb, wc, wd) = sampler
    z = image[first + x]
    if wb == 0:
        return unless_tied(image[a + x] - z, z, tolerance)
    value = wa * (image[a + x] - z) + wb * (image[b + x] - z) + wc * (image[c + x] - z) + wd * (image[d + x] - z)
    return unless_tied(value, z, tolerance)


@fused_kernel
def sample_differences(image: Array, centres: Array, taps: Array, weights: Array, tie: float, out: Array) -> None:
    """Fill row i of `out` for the pixels of the flat `image` from `centres[i]` on.

    Sample p reads four flat offsets `taps[p]` with `weights[p]`. A difference within `tie` × the centre is 0.
    """
    for i in range(len(centres)):
        for p in range(len(taps)):
            sampler = _sampler(centres[i], taps, weights, p)
            for x in range(np.uintp(out.shape[2])):
                out[i, p, x] = difference_at(image, sampler, x, out.dtype.type(tie))


@kernel
def threshold_codes(values: Array, thresholds: Array, out: Array) -> None:
    """Set bit p of each code in `out` if value p is at least the pixel's threshold."""
    points, width = values.shape[1:]
    code = np.empty(width, np.uint32)
    for i in range(len(values)):
        threshold = thresholds[i]
        for x in range(width):
            code[x] = 0
        for p in range(points):
            row, bit = values[i, p], np.uint32(1 << p)
            for x in range(width):
                code[x] = add(code[x], bit if row[x] >= threshold[x] else np.uint32(0))
        for x in range(width):
            out[i, x] = code[x]


@kernel
def variances(differences: Array, out: Array) -> None:
    """Write the variance of each pixel's samples, or NaN where they are all equal."""
    points, width = differences.shape[1:]
    for i in range(len(differences)):
        total, squares = np.zeros(width), np.zeros(width)
        for p in range(points):
            row = differences[i, p]
            for x in range(width):
                total[x] += row[x]
                squares[x] += row[x] * row[x]
        for x in range(width):
            spread = squares[x] - total[x] * total[x] / points
            out[i, x] = spread / points if spread > 1e-14 * squares[x] else np.nan


@kernel
def dominant_codes(differences: Array, slack: Any, out: Array) -> None:
    """Write each sign code, rotated so that the largest difference is bit 0. Within `slack`, the first one wins."""
    points, width = differences.shape[1:]
    code, rotation, largest = np.empty(width, np.uint32), np.empty(width, np.uint32), np.empty(width, np.float32)
    for i in range(len(differences)):
        for x in range(width):
            code[x], largest[x] = 0, -1
        for p in range(points):
            row, bit = differences[i, p], np.uint32(1 << p)
            for x in range(width):
                code[x] = add(code[x], bit if row[x] >= 0 else np.uint32(0))
                larger = abs(row[x]) > largest[x] + slack
                rotation[x], largest[x] = (
                    (np.uint32(p) if larger else rotation[x]),
                    (abs(row[x]) if larger else largest[x]),
                )
        for x in range(width):
            out[i, x] = (code[x] | code[x] << points) >> rotation[x] & (1 << points) - 1
