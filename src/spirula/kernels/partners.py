"""Count each pixel's code jointly with that of a partner pixel, at an offset that rotates with the gradient."""

import math

import numpy as np

from spirula.aliases import Array
from spirula.kernels.compiler import kernel


@kernel
def count_partners(grey: Array, codes: Array, mask: Array | None, templates: Array, table: Array, out: Array) -> None:
    """Add the pair's gradient magnitudes to ``out[template, table[own code, partner's code]]``.

    `codes` leaves out a border of 1 pixel. A template is a step along the gradient and one across it.
    """
    height, width = grey.shape[0] - 2, grey.shape[1] - 2
    magnitudes = np.empty((height, width), np.float32)
    for y in range(height):
        for x in range(width):
            down, across = grey[y + 2, x + 1] - grey[y, x + 1], grey[y + 1, x + 2] - grey[y + 1, x]
            magnitudes[y, x] = math.sqrt(down * down + across * across)
    for y in range(height):
        for x in range(width):
            own = magnitudes[y, x]
            if own == 0 or (mask is not None and not mask[y + 1, x + 1]):
                continue
            down, across = (grey[y + 2, x + 1] - grey[y, x + 1]) / own, (grey[y + 1, x + 2] - grey[y + 1, x]) / own
            for number in range(len(templates)):
                along, aside = templates[number, 0], templates[number, 1]
                row = y + int(np.rint(along * down - aside * across))
                column = x + int(np.rint(along * across + aside * down))
                if 0 <= row < height and 0 <= column < width:
                    out[number, table[codes[y, x], codes[row, column]]] += own + magnitudes[row, column]
