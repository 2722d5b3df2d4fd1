"""The joint histograms of `photo`, a few to a pass: many short library calls would keep threads waiting for the GIL.

`covered` is 0 or 1 for each pixel.
"""

import numpy as np

from spirula.aliases import Array
from spirula.kernels.compiler import helper, kernel
from spirula.kernels.patterns import ones_label


def _band_table(*edges: int) -> Array:
    return np.digitize(np.arange(256), edges).astype(np.uint8)


_BANDS = _band_table(3, 8, 16, 32, 64)
_FEW_BANDS, _CHROMA_BANDS = _band_table(5, 14, 36), _band_table(2, 4, 8, 16)
_APART = 3


@kernel
def measure_strength(plane: Array, step: int, out: Array) -> None:
    """The sum of the absolute central differences, up to 255, of each channel of rows whose pixels are `step` apart."""
    height, width = plane.shape
    for y in range(height):
        above, row, below = plane[abs(y - 1)], plane[y], plane[y + 1 if y + 1 < height else y - 1]
        strength, right, inner = out[y], row[2 * step :], out[y, step:]
        for x in range(width):
            strength[x] = max(above[x], below[x]) - min(above[x], below[x])
        for x in range(len(right)):
            inner[x] = min(np.int16(inner[x] + max(row[x], right[x]) - min(row[x], right[x])), 255)


@kernel
def count_patterns(near: Array, far: Array, strength: Array, covered: Array, out: Array, out_pairs: Array) -> None:
    """Codes at radius 1 × strength, and ``riu2`` at radius 1 × 2. `near` and `far` lack a margin of 2."""
    labels = np.empty(strength.shape[1] - 4, np.uint8)
    for y in range(len(near)):
        for x in range(len(labels)):
            labels[x] = 10 * ones_label(near[y, x], 8) + ones_label(far[y, x], 8)
        for x in range(len(labels)):
            out[near[y, x], _BANDS[strength[y + 2, x + 2]]] += covered[y + 2, x + 2]
            out_pairs[labels[x]] += covered[y + 2, x + 2]


@helper
def _halved(finer: Array, y: int, x: int) -> np.uint8:
    return np.uint8(
        (2 + finer[2 * y, 2 * x] + finer[2 * y, 2 * x + 1] + finer[2 * y + 1, 2 * x] + finer[2 * y + 1, 2 * x + 1]) >> 2
    )


@kernel
def count_strengths(finer: Array, strength: Array, covered: Array, out: Array) -> None:
    for y in range(strength.shape[0]):
        for x in range(strength.shape[1]):
            out[_BANDS[_halved(finer, y, x)], _BANDS[strength[y, x]]] += covered[y, x]


@kernel
def count_colors(
    hsv: Array, changes: Array, finer: Array, covered: Array, out: Array, out_changes: Array, out_places: Array
) -> None:
    """Hue × saturation × value; the strengths of red, blue and the `finer` grey; place × value."""
    height, width = covered.shape
    columns = np.arange(width) * 4 // width
    for y in range(height):
        row = y * 4 // height
        for x in range(width):
            out[hsv[y, x, 0] >> 4, hsv[y, x, 1] >> 6, hsv[y, x, 2] >> 6] += covered[y, x]
            red, blue = _CHROMA_BANDS[changes[y, x, 1]], _CHROMA_BANDS[changes[y, x, 2]]
            out_changes[red, blue, _FEW_BANDS[_halved(finer, y, x)]] += covered[y, x]
            out_places[row, columns[x], hsv[y, x, 2] >> 6] += covered[y, x]


@kernel
def weigh_edges(hsv: Array, magnitudes: Array, degrees: Array, covered: Array, out: Array, out_pairs: Array) -> None:
    """The gradients' magnitudes by colour × direction, and by the directions of two pixels down and across."""
    height, width = covered.shape
    eighths, weights = np.empty((height, width), np.uint8), np.empty((height, width), np.float32)
    for y in range(height):
        for x in range(width):
            hue, value = np.int32(hsv[y, x, 0]), np.int32(hsv[y, x, 2])
            chroma, sixteenths = (hsv[y, x, 1] * value + 128) >> 8, np.int32(degrees[y, x] * np.float32(16 / 180))
            # Four greys, then eight hues in two strengths and two values.
            named = value >> 6 if chroma < 16 else 4 + 16 * (chroma > 56) + 2 * ((hue + 16) >> 5 & 7) + (value >> 7)
            eighths[y, x], weights[y, x] = (sixteenths + 1) >> 1 & 7, magnitudes[y, x] * covered[y, x]
            out[named, (sixteenths + 2) >> 2 & 3] += weights[y, x]
            if y >= _APART:
                out_pairs[0, eighths[y, x], eighths[y - _APART, x]] += min(weights[y, x], weights[y - _APART, x])
            if x >= _APART:
                out_pairs[1, eighths[y, x], eighths[y, x - _APART]] += min(weights[y, x], weights[y, x - _APART])
