"""The local variance that accompanies LBP."""

import numpy as np

from spirula.aliases import Array
from spirula.kernels.compiler import kernel


@kernel
def sample_variance(image: Array, margin: int, pixels: Array, weights: Array, out: Array) -> None:
    """The variance of each pixel's samples, or NaN where they are all equal.

    Sample p reads the padded `image` at the four offsets `pixels[p]`, with `weights[p]`.
    """
    points, width = len(weights), out.shape[1]
    rows = np.empty((3, width))
    total, squares, sample = rows[0], rows[1], rows[2]
    for y in range(out.shape[0]):
        centre = image[margin + y, margin:]
        rows.fill(0.0)
        for p in range(points):
            for tap in range(4):
                weight = weights[p, tap]
                if weight:
                    row = image[margin + y + pixels[p, tap, 0], margin + pixels[p, tap, 1] :]
                    for x in range(width):
                        sample[x] += weight * (row[x] - centre[x])
            for x in range(width):
                total[x] += sample[x]
                squares[x] += sample[x] * sample[x]
                sample[x] = 0.0
        for x in range(width):
            spread = squares[x] - total[x] * total[x] / points
            out[y, x] = spread / points if spread > 1e-14 * squares[x] else np.nan
