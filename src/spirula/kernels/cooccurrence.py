"""Count the pairs of grey levels at an offset, and sum the matrices of those counts.

A stack of matrices has the shape (levels, levels, matrices), as in scikit-image. The sums take it as `levels` long
rows, so that one vectorised loop serves all the matrices.
"""

import math

import numpy as np

from spirula.aliases import Array
from spirula.kernels.arithmetic import add, multiply
from spirula.kernels.compiler import fused_kernel, kernel


@kernel
def count_pairs(volume: Array, mask: Array | None, offset: Array, symmetric: bool, out: Array) -> None:
    """Add to `out[:, i, j]` the pixels of level i that have one of level j at `offset`: (slice, row, column).

    Neighbours take turns among the tallies in `out`, whose number is a power of 2, so that in a flat area no
    increment waits for the one before it. If `symmetric`, a pair has its lower level first, for `stack_matrices`.
    """
    depth, height, width = volume.shape
    slices, down, across = offset
    length, left = max(width - abs(across), 0), max(-across, 0)
    counts, levels = out.reshape(-1), np.uint32(out.shape[1])
    places, tallies = np.empty(length, np.uint32), np.empty(length, np.uint32)
    for x in range(length):
        tallies[x] = (x & len(out) - 1) * out[0].size
    for z in range(max(-slices, 0), depth - max(slices, 0)):
        for y in range(max(-down, 0), height - max(down, 0)):
            firsts, seconds = volume[z, y, left:], volume[z + slices, y + down, left + across :]
            for x in range(length):
                i, j = firsts[x], seconds[x]
                cell = add(multiply(levels, min(i, j) if symmetric else i), max(i, j) if symmetric else j)
                places[x] = add(cell, tallies[x])
            if mask is None:
                for x in range(length):
                    counts[places[x]] += 1
            else:
                here, there = mask[z, y, left:], mask[z + slices, y + down, left + across :]
                for x in range(length):
                    counts[places[x]] += here[x] & there[x]


@kernel
def stack_matrices(counts: Array, symmetric: bool, divisors: Array, out: Array) -> None:
    """From `counts` of shape (matrices, levels, levels) to a stack of zeros, `out`. Each matrix has its divisor."""
    levels = len(out)
    for i in range(levels):
        for matrix in range(len(counts)):
            row, scale = counts[matrix, i], 1 / divisors[matrix]
            for j in range(np.uintp(i if symmetric else 0), np.uintp(levels)):
                if row[j]:  # most cells are empty
                    out[i, j, matrix] = value = row[j] * scale
                    if symmetric:
                        out[j, i, matrix] = 2 * value if i == j else value


@fused_kernel
def add_rows(rows: Array, weights: Array, starts: Array, out: Array) -> None:
    """Add each row, times its weight, to `out` from its start on. Starts that slide along give sums of diagonals."""
    for i in range(len(rows)):
        row, weight, sums = rows[i], weights[i], out[starts[i] :]
        for x in range(len(row)):
            sums[x] += weight * row[x]


@fused_kernel
def add_squares(rows: Array, out: Array) -> None:
    for i in range(len(rows)):
        row = rows[i]
        for x in range(len(row)):
            out[x] += np.float64(row[x]) * np.float64(row[x])


@kernel
def add_entropy_terms(rows: Array, table: Array, out: Array) -> None:
    """Add v·ln(v) of each value v to its column of `out`. `table` holds that for the smallest whole numbers."""
    for i in range(len(rows)):
        row = rows[i]
        for x in range(len(row)):
            if row[x] < len(table):
                out[x] += table[np.uintp(row[x])]
            elif row[x] != 0:
                out[x] += row[x] * math.log(np.float64(row[x]))


@kernel
def slide_counts(cells: Array, height: int, width: int, gains: Array, out_counts: Array, out: Array) -> None:
    """For the window at each place of `out[0]` and `out[1]`, two sums over the counts in its co-occurrence matrix.

    `cells` holds each pair's cell of the matrix, and a window takes `height` × `width` of them. As it slides, one
    column of pairs enters and another leaves. `gains[n]` is what each sum gains when a count goes from n to n + 1.
    `out_counts` may start a cell above 0, to give it another stretch of `gains`. It ends as it started.
    """
    columns, flat, step = cells.shape[1], cells.reshape(-1), np.uintp(cells.shape[1])
    for y in range(out.shape[1]):
        one = other = 0
        for x in range(columns + width):
            if x >= width:
                place = np.uintp(y * columns + x - width)
                for _ in range(height):
                    count = np.uint32(out_counts[flat[place]] - 1)
                    out_counts[flat[place]] = count
                    one, other, place = one - gains[count, 0], other - gains[count, 1], place + step
            if x < columns:
                place = np.uintp(y * columns + x)
                for _ in range(height):
                    count = out_counts[flat[place]]
                    out_counts[flat[place]] = count + 1
                    one, other, place = one + gains[count, 0], other + gains[count, 1], place + step
                if x >= width - 1:
                    out[0, y, x - width + 1], out[1, y, x - width + 1] = one, other
