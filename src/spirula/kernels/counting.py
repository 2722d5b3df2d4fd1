"""Count codes in a grid of cells."""

import numpy as np

from spirula.aliases import Array
from spirula.kernels.compiler import helper, kernel

_LANE_LIMIT = 1024


@kernel
def count_codes(codes: Array, mask: Array | None, top: int, rows: Array, columns: Array, out: Array) -> None:
    """Add a strip of `codes` (planes, height, width) to the counts `out` (planes, cell rows, cell columns, bins).

    The strip starts at row `top` of the grid, whose edges are `rows` and `columns`. `mask` covers the strip.
    """
    bins = out.shape[3]
    # Neighbours often share a code. With four tallies, no increment waits for the one before it.
    lanes = np.zeros((3, min(bins, _LANE_LIMIT) + 16), out.dtype)
    for plane in range(codes.shape[0]):
        for i in range(len(rows) - 1):
            first, last = max(rows[i] - top, 0), min(rows[i + 1] - top, codes.shape[1])
            if first >= last:
                continue
            for j in range(len(columns) - 1):
                cell = out[plane, i, j]
                spare = (lanes[0], lanes[1], lanes[2]) if bins <= _LANE_LIMIT else (cell, cell, cell)
                for y in range(first, last):
                    run = codes[plane, y, columns[j] : columns[j + 1]]
                    if mask is None:
                        _count_run(run, None, cell, *spare)
                    else:
                        _count_run(run, mask[y, columns[j] : columns[j + 1]], cell, *spare)
                if bins <= _LANE_LIMIT:
                    for code in range(bins):
                        cell[code] += lanes[0, code] + lanes[1, code] + lanes[2, code]
                    lanes.fill(0)


@helper
def _count_run(run: Array, mask: Array | None, a: Array, b: Array, c: Array, d: Array) -> None:
    for quad in range(len(run) // 4):
        x = 4 * quad
        a[run[x]] += 1 if mask is None else mask[x]
        b[run[x + 1]] += 1 if mask is None else mask[x + 1]
        c[run[x + 2]] += 1 if mask is None else mask[x + 2]
        d[run[x + 3]] += 1 if mask is None else mask[x + 3]
    for x in range(len(run) & ~3, len(run)):
        a[run[x]] += 1 if mask is None else mask[x]


@kernel
def normalise_rows(counts: Array, out: Array) -> int:
    """Scale each row of `counts` to sum 1, or leave it at 0. Returns the total count."""
    total = 0
    for row in range(counts.shape[0]):
        row_total = 0
        for column in range(counts.shape[1]):
            row_total += counts[row, column]
        scale = 1.0 / max(row_total, 1)
        for column in range(counts.shape[1]):
            out[row, column] = counts[row, column] * scale
        total += row_total
    return total
