"""The joint histograms of `photo`. Each function counts a few of them in one pass over the pixels.

`covered` is the mask, as 0 or 1 for each pixel. A strength is the size of a gradient, and its bands are coarse bins.
"""

import math

import numpy as np

from spirula.aliases import Array
from spirula.kernels.compiler import helper
from spirula.kernels.patterns import ones_label


def _band_table(*edges: int) -> Array:
    return np.digitize(np.arange(256), edges).astype(np.uint8)


_BANDS = _band_table(3, 8, 16, 32, 64)
_FEW_BANDS, _CHROMA_BANDS = _band_table(5, 14, 36), _band_table(2, 4, 8, 16)
_APART = 3
_TANGENTS = np.tan(np.arange(1, 8) * np.pi / 16).astype(np.float32)


@helper
def measure_strength(plane: Array, step: int, out: Array) -> None:
    """Write the sum of the absolute central differences, up to 255. The rows hold `step` interleaved channels."""
    height, width = plane.shape
    for y in range(height):
        above, row, below = plane[abs(y - 1)], plane[y], plane[y + 1 if y + 1 < height else y - 1]
        strength, right, inner = out[y], row[2 * step :], out[y, step:]
        for x in range(width):
            strength[x] = max(above[x], below[x]) - min(above[x], below[x])
        for x in range(len(right)):
            inner[x] = min(np.int16(inner[x] + max(row[x], right[x]) - min(row[x], right[x])), 255)


@helper
def count_patterns(codes: Array, strength: Array, covered: Array, out: Array, out_pairs: Array) -> None:
    """Count the LBP code at radius 1 jointly with the strength, and the ``riu2`` labels at radii 1 and 2 jointly.

    `codes` leaves out a border of 2 pixels.
    """
    near, far = codes[0], codes[1]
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


@helper
def count_strengths(finer: Array, strength: Array, covered: Array, out: Array) -> None:
    for y in range(strength.shape[0]):
        for x in range(strength.shape[1]):
            out[_BANDS[_halved(finer, y, x)], _BANDS[strength[y, x]]] += covered[y, x]


@helper
def count_colors(
    hsv: Array, changes: Array, finer: Array, covered: Array, out: Array, out_changes: Array, out_positions: Array
) -> None:
    """Count three joint histograms.

    They are of hue, saturation and value; of the strengths of red, blue and the `finer` grey; and of the position in a
    grid of 4 × 4 and the value.
    """
    height, width = covered.shape
    columns = np.arange(width) * 4 // width
    for y in range(height):
        row = y * 4 // height
        for x in range(width):
            out[hsv[y, x, 0] >> 4, hsv[y, x, 1] >> 6, hsv[y, x, 2] >> 6] += covered[y, x]
            red, blue = _CHROMA_BANDS[changes[y, x, 1]], _CHROMA_BANDS[changes[y, x, 2]]
            out_changes[red, blue, _FEW_BANDS[_halved(finer, y, x)]] += covered[y, x]
            out_positions[row, columns[x], hsv[y, x, 2] >> 6] += covered[y, x]


@helper
def measure_edges(grey: Array, out_sizes: Array, out_sixteenths: Array) -> None:
    """Write twice each gradient's magnitude, and its direction in sixteenths of 180°. The border is mirrored."""
    height, width = grey.shape
    across = np.zeros(width, np.float32)
    for y in range(height):
        above, row, below = grey[abs(y - 1)], grey[y], grey[y + 1 if y + 1 < height else y - 1]
        sizes, sixteenths = out_sizes[y], out_sixteenths[y]
        for x in range(width - 2):
            across[x + 1] = np.float32(row[x + 2]) - np.float32(row[x])
        for x in range(width):
            right, down, steep = across[x], np.float32(below[x]) - np.float32(above[x]), np.uint8(0)
            for tangent in range(len(_TANGENTS)):
                steep = np.uint8(steep + (abs(down) > _TANGENTS[tangent] * abs(right)))
            sizes[x], sixteenths[x] = math.sqrt(right * right + down * down), 15 - steep if right * down < 0 else steep


@helper
def weigh_edges(hsv: Array, sizes: Array, sixteenths: Array, covered: Array, out: Array, out_pairs: Array) -> None:
    """Sum the gradients' magnitudes by colour and direction, and by the directions of two pixels `_APART` apart."""
    height, width = covered.shape
    eighths, weights = np.empty((height, width), np.uint8), np.empty((height, width), np.float32)
    for y in range(height):
        for x in range(width):
            hue, value = np.int32(hsv[y, x, 0]), np.int32(hsv[y, x, 2])
            chroma = (hsv[y, x, 1] * value + 128) >> 8
            # Four greys, then eight hues in two strengths and two values.
            named = value >> 6 if chroma < 16 else 4 + 16 * (chroma > 56) + 2 * ((hue + 16) >> 5 & 7) + (value >> 7)
            eighths[y, x], weights[y, x] = (sixteenths[y, x] + 1) >> 1 & 7, sizes[y, x] * covered[y, x]
            out[named, (sixteenths[y, x] + 2) >> 2 & 3] += weights[y, x]
            if y >= _APART:
                out_pairs[0, eighths[y, x], eighths[y - _APART, x]] += min(weights[y, x], weights[y - _APART, x])
            if x >= _APART:
                out_pairs[1, eighths[y, x], eighths[y, x - _APART]] += min(weights[y, x], weights[y, x - _APART])


@helper
def count_leading_bits(codes: Array, covered: Array, out: Array) -> None:
    """Count the five leading bits of the DBC codes in each direction. `codes` leaves out a border of 2 pixels."""
    for least in range(2):  # If the mask lies wholly in that border, a second pass ignores it.
        total = 0
        for y in range(codes.shape[1]):
            for x in range(covered.shape[1] - 4):
                weight = max(covered[y + 2, x + 2], least)
                total += weight
                for direction in range(4):
                    out[direction, codes[direction, y, x] >> 4] += weight
        if total:
            return
