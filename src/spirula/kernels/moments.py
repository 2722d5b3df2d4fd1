"""The measures of single pixels whose means and products `texture` pools. Each row of an array is one measure."""

import math
from typing import Any

import numpy as np

from spirula.aliases import Array
from spirula.kernels.compiler import helper, kernel, summing_kernel
from spirula.kernels.differences import TIE, unless_tied

# Each ring has 16 rows: five strengths, then five directions as pairs of rows, and then the class of its local shape.
STRENGTHS, RING_ROWS = 5, 16
WORK_ROWS = RING_ROWS + 9
RINGS = 4
# After the rings come a row of ones, and the square roots of how far the pixel is above its local mean (its lead) and
# how far below (its lag).
ONES, LEAD, LAG, ROWS = range(RINGS * RING_ROWS, RINGS * RING_ROWS + 4)
SURROUNDED_RING = 1  # The lead and lag are measured in this ring's blurred image.
SHAPES = 6
COLOR_ROWS = 8  # a row of ones, six measures, and the bin of the direction in which the colour changes
CHANGE_SIDE = 9

_TINY = 1e-12
_SUMMED_RUN = 256
_RUN = 128  # samples at a time, so that all their measures stay in the L1 cache


@helper
def _doubled(x: Any, y: Any, length: Any) -> tuple[Any, Any]:
    """Return a vector of the same length at twice the angle, so that opposite directions agree."""
    scale = np.float32(1) / (length + np.float32(_TINY))
    return (x * x - y * y) * scale, np.float32(2) * x * y * scale


@helper
def _shape(slope: Any, bulge: Any, saddle: Any) -> Any:
    """Return the strongest shape, from 0 to 5: slope, dark blob, light blob, dark line, light line or saddle."""
    blob = abs(bulge) * np.float32(0.8)
    line, slope = (saddle + blob) * np.float32(0.707), slope * np.float32(0.6)
    light = np.float32(1) if bulge < 0 else np.float32(0)
    kind = np.float32(1) + light if blob > line else np.float32(3) + light if line > saddle else np.float32(5)
    return np.float32(0) if slope >= max(blob, max(line, saddle)) else kind


@helper
def measure_ring(work: Array, n: int, step: int) -> None:
    """Compute a ring's measures from the circular harmonics of its eight differences, and their local mean size.

    `work` holds them all for sample n, `step` apart: first the measures, then the differences, then the mean.
    """
    half, diagonal, zero, d = np.float32(0.5), np.float32(0.5**1.5), np.float32(0), n + RING_ROWS * step
    d0, d1, d2, d3 = work[d], work[d + step], work[d + 2 * step], work[d + 3 * step]
    d4, d5, d6, d7 = work[d + 4 * step], work[d + 5 * step], work[d + 6 * step], work[d + 7 * step]
    across, down, rising, falling = half * (d0 - d4), half * (d2 - d6), diagonal * (d1 - d5), diagonal * (d3 - d7)
    x1, y1 = across + (rising - falling), down + (rising + falling)
    x2, y2 = half * (d0 + d4 - d2 - d6), half * (d1 + d5 - d3 - d7)
    x3, y3 = across - (rising - falling), (rising + falling) - down
    bulge = (d0 + d1 + d2 + d3 + d4 + d5 + d6 + d7) * diagonal
    slope, saddle, third = math.sqrt(x1 * x1 + y1 * y1), math.sqrt(x2 * x2 + y2 * y2), math.sqrt(x3 * x3 + y3 * y3)
    work[n], work[n + step] = math.sqrt(max(bulge, zero)), math.sqrt(max(-bulge, zero))
    work[n + 2 * step], work[n + 3 * step], work[n + 4 * step] = math.sqrt(slope), math.sqrt(saddle), math.sqrt(third)
    scale = np.float32(1) / (work[d + 8 * step] + np.float32(_TINY))
    x1, y1 = _doubled(x1 * scale, y1 * scale, slope * scale)
    x2, y2 = x2 * scale, y2 * scale
    work[n + 5 * step], work[n + 6 * step], work[n + 7 * step], work[n + 8 * step] = x1, y1, x2, y2
    work[n + 9 * step], work[n + 10 * step] = (-x2 if bulge < 0 else x2), (-y2 if bulge < 0 else y2)
    work[n + 11 * step], work[n + 12 * step] = _doubled(x1, y1, slope * scale)
    work[n + 13 * step], work[n + 14 * step] = _doubled(x2, y2, saddle * scale)
    work[n + 15 * step] = _shape(slope, bulge, saddle)


@helper
def ring_measures(sampled: Array, out: Array) -> None:
    """`measure_ring` for each column of `sampled`. In one buffer with a fixed step, its loop can be vectorised."""
    work = np.zeros(WORK_ROWS * _RUN, np.float32)
    for first in range(0, sampled.shape[1], _RUN):
        count = min(_RUN, sampled.shape[1] - first)
        for row in range(len(sampled)):
            given, target = sampled[row, first:], work[(RING_ROWS + row) * _RUN :]
            for n in range(count):
                target[n] = given[n]
        for n in range(_RUN):
            measure_ring(work, n, _RUN)
        for row in range(RING_ROWS):
            found, target = work[row * _RUN :], out[row, first:]
            for n in range(count):
                target[n] = found[n]


@helper
def level_measures(levels: Array, means: Array, out: Array) -> None:
    """Write a row of ones, and the square roots of each pixel's lead over its local mean and of its lag."""
    for n in range(len(levels)):
        lead = unless_tied(levels[n] - means[n], means[n], np.float32(TIE))
        out[0, n], out[1, n], out[2, n] = 1, math.sqrt(max(lead, np.float32(0))), math.sqrt(max(-lead, np.float32(0)))


@helper
def _patch(rgb: Array, y: int, x: int, channel: int) -> Any:
    """The mean of 2 × 2 pixels."""
    upper = np.float32(rgb[y, x, channel]) + np.float32(rgb[y, x + 1, channel])
    return abs(upper + np.float32(rgb[y + 1, x, channel]) + np.float32(rgb[y + 1, x + 1, channel])) * np.float32(0.25)


@helper
def _channel(rgb: Array, y: int, x: int, channel: int, floor: Any) -> tuple[Any, Any, Any]:
    """Return the logarithm of a channel's level, and its relative changes across and down."""
    left, right = _patch(rgb, y, x - 2, channel) + floor, _patch(rgb, y, x + 2, channel) + floor
    up, down = _patch(rgb, y - 2, x, channel) + floor, _patch(rgb, y + 2, x, channel) + floor
    level = math.log((left + right + up + down) / (np.float32(80) * floor))
    return level, np.float32(2) * (right - left) / (right + left), np.float32(2) * (down - up) / (down + up)


@helper
def _opponents(red: Any, green: Any, blue: Any) -> tuple[Any, Any, Any]:
    return (red + green + blue) * np.float32(1 / 3), np.float32(2) * (red - green), red + green - np.float32(2) * blue


@helper
def _change_bin(share: Any) -> Any:
    return min(int((share + np.float32(1)) * np.float32(CHANGE_SIDE / 2)), CHANGE_SIDE - 1)


@kernel
def color_measures(rgb: Array, rows: Array, columns: Array, dark: float, out: Array) -> None:
    """Write lightness, two opponent colours and how fast each changes, for the listed pixels.

    Along each axis, it reads up to two pixels before each of those and three after.
    """
    floor = np.float32(dark + _TINY)
    for n in range(len(rows)):
        y, x = rows[n], columns[n]
        red, green, blue = _channel(rgb, y, x, 0, floor), _channel(rgb, y, x, 1, floor), _channel(rgb, y, x, 2, floor)
        out[0, n] = 1
        out[1, n], out[2, n], out[3, n] = _opponents(red[0], green[0], blue[0])
        across, down = _opponents(red[1], green[1], blue[1]), _opponents(red[2], green[2], blue[2])
        for axis in range(3):
            out[4 + axis, n] = math.sqrt(math.sqrt(across[axis] * across[axis] + down[axis] * down[axis]))
        light, first, second = across if (x + y) & 1 else down
        length = math.copysign(math.sqrt(light * light + first * first + second * second) + np.float32(0.01), light)
        out[7, n] = _change_bin(first / length) * CHANGE_SIDE + _change_bin(second / length)


@helper
def joint_kind(measures: Array, rows: Array, base: int, n: int) -> int:
    """Return sample n's bin in a joint histogram. Its digits, in `base`, are the sample's values in `rows`."""
    code = 0
    for row in range(len(rows)):
        code = code * base + int(measures[rows[row], n])
    return code


@summing_kernel
def add_sums(measures: Array, tiles: Array, indices: Array, kinds: Array, base: int, edges: Array, out: Array) -> None:
    """Add to `out[i]` some sums of products and some histograms, over the samples from `edges[i]` to the next edge.

    Each of `tiles` names three rows to multiply with three more, which makes nine sums for six reads. `indices` says
    where each sum goes, or is −1 to drop it. Last comes a histogram of `joint_kind` for each list of rows in `kinds`.
    """
    bins = base ** kinds.shape[1]
    for cell in range(len(edges) - 1):
        first, last, sums = np.uintp(edges[cell]), np.uintp(edges[cell + 1]), out[cell]
        # Long sums in single precision would invent a variance for a measure that has none.
        for start in range(edges[cell], edges[cell + 1], _SUMMED_RUN):
            _add_products(measures, tiles, indices, np.uintp(start), min(np.uintp(start + _SUMMED_RUN), last), sums)
        for histogram in range(len(kinds)):
            digits, counts = kinds[histogram], sums[len(sums) - (len(kinds) - histogram) * bins :]
            for n in range(first, last):
                counts[np.uintp(joint_kind(measures, digits, base, n))] += 1


@helper
def _add_products(measures: Array, tiles: Array, indices: Array, first: Any, last: Any, out: Array) -> None:
    for tile in range(len(tiles)):
        a, b, c, d, e, f = tiles[tile]
        ad = ae = af = bd = be = bf = cd = ce = cf = np.float32(0)
        for n in range(first, last):
            p, q, r = measures[a, n], measures[b, n], measures[c, n]
            u, v, w = measures[d, n], measures[e, n], measures[f, n]
            ad, ae, af = ad + p * u, ae + p * v, af + p * w
            bd, be, bf = bd + q * u, be + q * v, bf + q * w
            cd, ce, cf = cd + r * u, ce + r * v, cf + r * w
        for number, total in enumerate((ad, ae, af, bd, be, bf, cd, ce, cf)):
            if indices[tile, number] >= 0:
                out[indices[tile, number]] += total
