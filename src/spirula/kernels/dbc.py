"""Directional binary codes, with the image read as one long row, as in the LBP engine."""

import numpy as np

from spirula.aliases import Array
from spirula.kernels.arithmetic import add
from spirula.kernels.compiler import helper, kernel

STEPS = ((0, -1), (-1, 1), (-1, 0), (-1, -1))  # 0°, 45°, 90° and 135°, as (row, column)


@helper
def fill_directional_codes(image: Array, width: int, distance: int, out: Array) -> None:
    """Fill `out` (4, coded rows × width) from the flat `image`. Each row ends in 4 × distance codes of filler."""
    down, right = distance * width, distance
    count = out.shape[1] - 4 * distance
    signs = np.empty(count + 2 * (down + right), np.uint8)
    for direction in range(4):
        row, column = STEPS[direction]
        here, there = image[down + right :], image[(1 + row) * down + (1 + column) * right :]
        for x in range(len(signs)):
            signs[x] = here[x] >= there[x]
        middle, bottom = signs[down:], signs[2 * down :]
        # From the top bit down: the centre, then clockwise from the west.
        bits = (
            *(middle[right:], middle, signs, signs[right:], signs[2 * right :]),
            *(middle[2 * right :], bottom[2 * right :], bottom[right:], bottom),
        )
        codes = out[direction]
        codes[count:] = 0
        for x in range(count):
            code = np.uint16(0)
            for bit in range(9):
                code = add(add(code, code), bits[bit][x])
            codes[x] = code


directional_codes = kernel(fill_directional_codes)
