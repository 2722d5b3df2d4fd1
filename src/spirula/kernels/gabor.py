"""Convolve a real image with a complex kernel that is the product of a column and a row.

Each factor is Hermitian: its real part is even and its imaginary part odd. So it is given by its taps from the centre
outwards, as (real or imaginary, taps), and the two pixels that a tap reads share its multiplications.
"""

from typing import Any

import numpy as np

from spirula.aliases import Array
from spirula.kernels.compiler import fused_kernel, helper


@fused_kernel
def add_separable(padded: Array, down: Array, across: Array, factor: Array, out_real: Array, out_imag: Array) -> None:
    """Add the convolution, times the complex `factor`, to the outputs. `padded` has a border of the taps' reach."""
    rows, columns, width = down.shape[1] - 1, across.shape[1] - 1, out_real.shape[1]
    real, imag = np.empty(padded.shape[1], padded.dtype), np.empty(padded.shape[1], padded.dtype)
    sum_real, sum_imag = np.empty(width, padded.dtype), np.empty(width, padded.dtype)
    for y in range(len(out_real)):
        centre, weight = padded[y + rows], down[0, 0]
        for x in range(len(centre)):
            real[x], imag[x] = weight * centre[x], 0
        for tap in range(1, rows + 1, 2):
            _add_down(padded, y + rows, down, tap, real, imag)
        centre, other, weight = real[columns:], imag[columns:], across[0, 0]
        for x in range(width):
            sum_real[x], sum_imag[x] = weight * centre[x], weight * other[x]
        for tap in range(1, columns + 1, 2):
            _add_across(real, imag, columns, across, tap, sum_real, sum_imag)
        a, b, row_real, row_imag = factor[0], factor[1], out_real[y], out_imag[y]
        for x in range(width):
            u, v = sum_real[x], sum_imag[x]
            row_real[x] += a * u - b * v
            row_imag[x] += a * v + b * u


@helper
def _two_taps(taps: Array, near: int) -> tuple[Any, ...]:
    """Return the index of the tap after `near`, and then the real and imaginary weights of both.

    Taking two taps in one pass halves the reading and writing of sums. A last odd tap is paired with a weight of 0.
    """
    if near + 1 < taps.shape[1]:
        return near + 1, taps[0, near], taps[1, near], taps[0, near + 1], taps[1, near + 1]
    return near, taps[0, near], taps[1, near], taps.dtype.type(0), taps.dtype.type(0)


@helper
def _add_down(padded: Array, y: int, taps: Array, near: int, out_real: Array, out_imag: Array) -> None:
    far, a, b, c, d = _two_taps(taps, near)
    above, below, far_above, far_below = padded[y - near], padded[y + near], padded[y - far], padded[y + far]
    for x in range(len(out_real)):
        p, q, r, s = above[x], below[x], far_above[x], far_below[x]
        out_real[x] = out_real[x] + a * (p + q) + c * (r + s)
        out_imag[x] = out_imag[x] + b * (p - q) + d * (r - s)


@helper
def _add_across(real: Array, imag: Array, first: int, taps: Array, near: int, out_real: Array, out_imag: Array) -> None:
    far, a, b, c, d = _two_taps(taps, near)
    left, right = np.uintp(first - near), np.uintp(first + near)
    far_left, far_right = np.uintp(first - far), np.uintp(first + far)
    for x in range(np.uintp(len(out_real))):
        p, q, r, s = real[left + x], real[right + x], real[far_left + x], real[far_right + x]
        t, u, v, w = imag[left + x], imag[right + x], imag[far_left + x], imag[far_right + x]
        out_real[x] = out_real[x] + a * (p + q) - b * (t - u) + c * (r + s) - d * (v - w)
        out_imag[x] = out_imag[x] + a * (t + u) + b * (p - q) + c * (v + w) + d * (r - s)
