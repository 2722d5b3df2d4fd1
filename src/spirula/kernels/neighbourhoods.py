"""The features from which maps are made. Each compares a pixel with eight neighbours on a ring around it."""

import math
from typing import Any

import numpy as np

from spirula.aliases import Array
from spirula.kernels.arithmetic import add
from spirula.kernels.compiler import fused_kernel, helper
from spirula.kernels.patterns import ones_label

CELL = 4  # pixels a side
DIRECTED, CODES = 10, 10  # of a cell's features for one ring: those that have a direction, then the riu2 codes
SHAPE_FEATURES = 8

_RUN = 128  # pixels at a time: loops over one small buffer with a fixed step can be vectorised
_CODE_BITS = 5  # enough to count the pixels of a cell
_DIAGONAL_GAIN = 0.8  # a diagonal neighbour is farther away, and so differs more


@helper
def _ring_rows(padded: Array, y: int, x: int, radius: int, diagonal: int) -> tuple[Array, ...]:
    """Return rows that start at a pixel and at each of its neighbours, from the east, anticlockwise."""
    return (
        padded[y, x:],
        padded[y, x + radius :],
        padded[y - diagonal, x + diagonal :],
        padded[y - radius, x:],
        padded[y - diagonal, x - diagonal :],
        padded[y, x - radius :],
        padded[y + diagonal, x - diagonal :],
        padded[y + radius, x:],
        padded[y + diagonal, x + diagonal :],
    )


@helper
def _differences(rows: tuple[Array, ...], x: int) -> tuple[Any, ...]:
    z = rows[0][x]
    return (
        rows[1][x] - z,
        rows[2][x] - z,
        rows[3][x] - z,
        rows[4][x] - z,
        rows[5][x] - z,
        rows[6][x] - z,
        rows[7][x] - z,
        rows[8][x] - z,
    )


@helper
def _sign_bit(difference: Any, bit: int) -> Any:
    return np.uint8(1 << bit if difference >= 0 else 0)


@fused_kernel
def pool_ring(padded: Array, margin: int, radius: int, diagonal: int, out: Array) -> None:
    """Fill `out` (features, rows, columns) with each cell's means, for an image that is padded by `margin`.

    With d for a neighbour minus the centre, the features are the roots of the four slopes |d_p − d_(p+4)|, of the four
    bends |d_p + d_(p+4)|, and of the two differences between bends at right angles; then the frequencies of the codes.
    """
    sums, signs = np.empty(DIRECTED * _RUN, np.float32), np.empty(_RUN, np.uint8)
    tallies = np.empty(_RUN, np.uint64)  # the counts of all the codes, side by side in one number
    share = np.float32(1 / CELL**2)
    for i in range(out.shape[1]):
        for first in range(0, out.shape[2] * CELL, _RUN):
            count = min(_RUN, out.shape[2] * CELL - first)
            sums[:] = 0
            tallies[:] = 0
            for y in range(i * CELL + margin, (i + 1) * CELL + margin):
                rows = _ring_rows(padded, y, first + margin, radius, diagonal)
                for x in range(count):
                    d0, d1, d2, d3, d4, d5, d6, d7 = _differences(rows, x)
                    sums[x] += math.sqrt(abs(d0 - d4))
                    sums[_RUN + x] += math.sqrt(abs(d1 - d5))
                    sums[2 * _RUN + x] += math.sqrt(abs(d2 - d6))
                    sums[3 * _RUN + x] += math.sqrt(abs(d3 - d7))
                    sums[4 * _RUN + x] += math.sqrt(abs(d0 + d4))
                    sums[5 * _RUN + x] += math.sqrt(abs(d1 + d5))
                    sums[6 * _RUN + x] += math.sqrt(abs(d2 + d6))
                    sums[7 * _RUN + x] += math.sqrt(abs(d3 + d7))
                    sums[8 * _RUN + x] += math.sqrt(abs((d0 + d4) - (d2 + d6)))
                    sums[9 * _RUN + x] += math.sqrt(abs((d1 + d5) - (d3 + d7)))
                for x in range(count):
                    d0, d1, d2, d3, d4, d5, d6, d7 = _differences(rows, x)
                    low = _sign_bit(d0, 0) | _sign_bit(d1, 1) | _sign_bit(d2, 2) | _sign_bit(d3, 3)
                    signs[x] = low | _sign_bit(d4, 4) | _sign_bit(d5, 5) | _sign_bit(d6, 6) | _sign_bit(d7, 7)
                for x in range(count):
                    signs[x] = ones_label(signs[x], 8)
                for x in range(count):
                    tallies[x] = add(tallies[x], np.uint64(1) << np.uint64(_CODE_BITS * signs[x]))
            for feature in range(DIRECTED):
                found, target = sums[feature * _RUN :], out[feature, i, first // CELL :]
                for j in range(count // CELL):
                    target[j] = (found[4 * j] + found[4 * j + 1] + found[4 * j + 2] + found[4 * j + 3]) * share
            for j in range(count // CELL):
                tallies[j] = tallies[4 * j] + tallies[4 * j + 1] + tallies[4 * j + 2] + tallies[4 * j + 3]
            for code in range(CODES):
                target, shift = out[DIRECTED + code, i, first // CELL :], np.uint64(_CODE_BITS * code)
                for j in range(count // CELL):
                    target[j] = np.float32(np.int32(tallies[j] >> shift & np.uint64(2**_CODE_BITS - 1))) * share


@helper
def _signed_root(value: Any) -> Any:
    return math.copysign(math.sqrt(abs(value)), value)


@helper
def _sorted_four(a: Any, b: Any, c: Any, d: Any) -> tuple[Any, Any, Any, Any]:
    a, b, c, d = min(a, b), max(a, b), min(c, d), max(c, d)
    inner, other = max(a, c), min(b, d)
    return min(a, c), min(inner, other), max(inner, other), max(b, d)


@fused_kernel
def ring_shapes(padded: Array, top: int, left: int, out: Array) -> None:
    """Fill `out` (features, rows, columns) for the pixels from (top, left) on, which must all have neighbours.

    The features do not change when the image is rotated. They are the signed roots of: the least, third, sixth and
    greatest of the eight differences; the steepest slope; and the least, greatest and mean bend.
    """
    found, gain = np.empty(SHAPE_FEATURES * _RUN, np.float32), np.float32(_DIAGONAL_GAIN)
    for y in range(out.shape[1]):
        for first in range(0, out.shape[2], _RUN):
            count = min(_RUN, out.shape[2] - first)
            rows = _ring_rows(padded, top + y, left + first, 1, 1)
            for x in range(count):
                d0, d1, d2, d3, d4, d5, d6, d7 = _differences(rows, x)
                d1, d3, d5, d7 = d1 * gain, d3 * gain, d5 * gain, d7 * gain
                a0, a1, a2, a3 = _sorted_four(d0, d2, d4, d6)
                b0, b1, b2, b3 = _sorted_four(d1, d3, d5, d7)
                found[x] = _signed_root(min(a0, b0))
                found[_RUN + x] = _signed_root(min(min(a2, b2), min(max(a0, b1), max(a1, b0))))
                found[2 * _RUN + x] = _signed_root(max(max(a1, b1), max(min(a3, b2), min(a2, b3))))
                found[3 * _RUN + x] = _signed_root(max(a3, b3))
                found[4 * _RUN + x] = math.sqrt(max(max(abs(d0 - d4), abs(d1 - d5)), max(abs(d2 - d6), abs(d3 - d7))))
                e0, e1, e2, e3 = d0 + d4, d1 + d5, d2 + d6, d3 + d7
                found[5 * _RUN + x] = _signed_root(min(min(e0, e1), min(e2, e3)))
                found[6 * _RUN + x] = _signed_root(max(max(e0, e1), max(e2, e3)))
                found[7 * _RUN + x] = _signed_root((e0 + e1 + e2 + e3) * np.float32(0.25))
            for feature in range(SHAPE_FEATURES):
                source, target = found[feature * _RUN :], out[feature, y, first:]
                for x in range(count):
                    target[x] = source[x]
