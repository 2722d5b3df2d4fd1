"""Gather HOG cells into overlapping blocks and normalise each."""

import math

from spirula.aliases import Array
from spirula.kernels.compiler import summing_kernel

NORMS = ("L1", "L1-sqrt", "L2", "L2-Hys")
_L1_SQRT, _L2, _L2_HYS = 1, 2, 3
_EPSILON = 1e-5
_CLIP = 0.2


@summing_kernel
def normalise_blocks(cells: Array, factor: float, norm: int, out: Array) -> None:
    """Fill `out` (rows, columns, block rows, block columns, bins) from `cells` × `factor`, by `NORMS[norm]`."""
    rows, columns, block_rows, block_columns, bins = out.shape
    lines, blocks = cells.reshape(len(cells), -1), out.reshape(rows, columns, -1)
    run, length = block_columns * bins, blocks.shape[2]
    for i in range(rows):
        for j in range(columns):
            block = blocks[i, j]
            for row in range(block_rows):
                source, target = lines[i + row, j * bins :], block[row * run :]
                for k in range(run):
                    target[k] = source[k] * factor
            total = 0.0
            if norm < _L2:
                for k in range(length):
                    total += block[k]
                scale = 1 / (total + _EPSILON)
            else:
                for k in range(length):
                    total += block[k] * block[k]
                scale = 1 / math.sqrt(total + _EPSILON**2)
            if norm == _L2_HYS:
                total = 0.0
                for k in range(length):
                    scaled = block[k] * scale
                    block[k] = scaled if scaled < _CLIP else _CLIP
                    total += block[k] * block[k]
                scale = 1 / math.sqrt(total + _EPSILON**2)
            for k in range(length):
                block[k] *= scale
            if norm == _L1_SQRT:
                for k in range(length):
                    block[k] = math.sqrt(block[k])
