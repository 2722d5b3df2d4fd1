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

    `out` holds several tallies, whose number is a power of 2. Neighbouring pixels count in different ones, so that in a
    flat area no increment waits for the one before it. If `symmetric`, a pair is counted with its lower level first,
    and `stack_matrices` mirrors it later.
    """
    depth, height, width = volume.shape
    slices, down, across = offset
    length, left = max(width - abs(across), 0), max(-across, 0)
    counts, levels = out.reshape(-1), np.uint32(out.shape[1])
    indices, tallies = np.empty(length, np.uint32), np.empty(length, np.uint32)
    for x in range(length):
        tallies[x] = (x & len(out) - 1) * out[0].size
    for z in range(max(-slices, 0), depth - max(slices, 0)):
        for y in range(max(-down, 0), height - max(down, 0)):
            firsts, seconds = volume[z, y, left:], volume[z + slices, y + down, left + across :]
            for x in range(length):
                i, j = firsts[x], seconds[x]
                cell = add(multiply(levels, min(i, j) if symmetric else i), max(i, j) if symmetric else j)
                indices[x] = add(cell, tallies[x])
            if mask is None:
                for x in range(length):
                    counts[indices[x]] += 1
            else:
                here, there = mask[z, y, left:], mask[z + slices, y + down, left + across :]
                for x in range(length):
                    counts[indices[x]] += here[x] & there[x]


@kernel
def stack_matrices(counts: Array, symmetric: bool, divisors: Array, out: Array) -> None:
    """Copy `counts` (matrices, levels, levels) to the zeroed stack `out`, dividing each matrix by its divisor."""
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
    """Add each row, times its weight, to `out` at the offset in `starts`. Offsets that shift by row sum diagonals."""
    for i in range(len(rows)):
        row, weight, sums = rows[i], weights[i], out[starts[i] :]
        for x in range(len(row)):
            sums[x] += weight * row[x]


@fused_kernel
def add_squares(rows: Array, out: Array) -> None:
    """Add the square of each value to its column of `out`."""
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
    """Fill `out[0]` and `out[1]` with two sums over the counts in the co-occurrence matrix of each pixel's window.

    `cells` holds each pair's cell of the matrix, and a window takes `height` × `width` of them. As it slides, one
    column of pairs enters and another leaves. `gains[n]` is what each sum gains when a count goes from n to n + 1.
    A cell of `out_counts` may start above 0, so that it reads another part of `gains`. All end as they started.
    """
    columns, flat, step = cells.shape[1], cells.reshape(-1), np.uintp(cells.shape[1])
    for y in range(out.shape[1]):
        one = other = 0
        for x in range(columns + width):
            if x >= width:
                index = np.uintp(y * columns + x - width)
                for _ in range(height):
                    count = np.uint32(out_counts[flat[index]] - 1)
                    out_counts[flat[index]] = count
                    one, other, index = one - gains[count, 0], other - gains[count, 1], index + step
            if x < columns:
                index = np.uintp(y * columns + x)
                for _ in range(height):
                    count = out_counts[flat[index]]
                    out_counts[flat[index]] = count + 1
                    one, other, index = one + gains[count, 0], other + gains[count, 1], index + step
                if x >= width - 1:
                    out[0, y, x - width + 1], out[1, y, x - width + 1] = one, other
