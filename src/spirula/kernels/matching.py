"""The distance of `tiles-gvf`."""

import math

import numpy as np

from spirula.aliases import Array
from spirula.kernels.compiler import helper, summing_kernel


@summing_kernel
def match_tiles(first: Array, second: Array, large: int, small: int, length: int) -> float:
    """Return the distance between two vectors that hold `large` tiles, then `small` tiles, then other values.

    A tile has `length` values. The tiles of each size are matched greedily, and the L2 distances of the pairs are
    summed. The other values add their Canberra distance.
    """
    total = _match(first, second, large, length)
    total += _match(first[large * length :], second[large * length :], small, length)
    for k in range((large + small) * length, len(first)):
        if first[k] != second[k]:
            total += abs(first[k] - second[k]) / (abs(first[k]) + abs(second[k]))
    return total


@helper
def _match(first: Array, second: Array, count: int, length: int) -> float:
    squares = np.empty((count, count), np.float32)
    for i in range(count):
        for j in range(count):
            a, b, square = first[i * length :], second[j * length :], np.float32(0)
            for k in range(length):
                square += (a[k] - b[k]) * (a[k] - b[k])
            squares[i, j] = square
    total = 0.0
    for left in range(count, 0, -1):
        least, row, column = squares[0, 0], 0, 0
        for i in range(left):
            for j in range(left):
                if squares[i, j] < least:
                    least, row, column = squares[i, j], i, j
        total += math.sqrt(least)
        for j in range(left):  # the last row and column replace the matched ones
            squares[row, j] = squares[left - 1, j]
        for i in range(left):
            squares[i, column] = squares[i, left - 1]
    return total
