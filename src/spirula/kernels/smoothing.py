"""The blurs and the local means of `texture`, on only the rows that it reads.

A padded image has `MARGIN` mirrored pixels on every side, and rows of whole vectors.
"""

from typing import Any

import numpy as np

from spirula.aliases import Array
from spirula.kernels.compiler import helper
from spirula.kernels.simd import LANES, aligned, load, store

MARGIN = LANES
ACROSS = 31  # the width of a local mean, in pixels


@helper
def mirrored(index: int, count: int, edge: int) -> int:
    """Reflect an index into the range from 0 to `count`. If `edge` is 1, the outermost pixel is repeated."""
    period = 2 * (count - 1 + edge)
    while not 0 <= index < count:
        index = -index - edge if index < 0 else period - edge - index
    return index


@helper
def pad(grey: Array, top: int, left: int, out: Array) -> None:
    """Fill `out` with the image from row `top` and column `left` on, which are negative before its edges."""
    height, width = grey.shape
    sources = np.empty(out.shape[1], np.uintp)
    for x in range(len(sources)):
        sources[x] = mirrored(left + x, width, 0)
    first, last = -left, min(width - left, len(sources))
    for y in range(len(out)):
        source, row = grey[mirrored(top + y, height, 0)], out[y]
        for x in range(np.uintp(first)):
            row[x] = source[sources[x]]
        for x in range(np.uintp(last - first)):
            row[np.uintp(first) + x] = source[x]
        for x in range(np.uintp(last), np.uintp(len(sources))):
            row[x] = source[sources[x]]


@helper
def blur_rows(padded: Array, weights: Array, reach: int, needed: Array, out: Array) -> None:
    """Blur the `needed` rows, except for half a margin at each end. `weights` has a radius, `reach`, of 2, 4 or 6."""
    # With a constant reach, the loop over the weights is unrolled.
    if reach == 2:
        _blur_rows(padded, weights, 2, needed, out)
    elif reach == 4:
        _blur_rows(padded, weights, 4, needed, out)
    else:
        _blur_rows(padded, weights, 6, needed, out)


@helper
def _blur_rows(padded: Array, weights: Array, reach: int, needed: Array, out: Array) -> None:
    pitch = padded.shape[1]
    column_sums = aligned(1, pitch)
    for y in range(len(needed)):
        if needed[y]:
            _convolve(padded, y * pitch, pitch, weights, reach, column_sums, 0, pitch)
            _convolve(column_sums, MARGIN // 2, 1, weights, reach, out, y * pitch + MARGIN // 2, pitch - MARGIN)


@helper
def _convolve(
    source: Array, first: int, step: int, weights: Array, reach: int, out: Array, start: int, count: int
) -> None:
    for x in range(0, count, LANES):
        before = after = first + x
        total = weights[0] * load(source, before)
        for tap in range(np.uintp(1), np.uintp(reach + 1)):
            before, after = before - step, after + step
            total = total + weights[tap] * (load(source, before) + load(source, after))
        store(out, start + x, total)


@helper
def local_mean(values: Array, width: int, down: int, out: Array) -> None:
    """Box-filter the first `width` columns of `values` over `ACROSS` columns and `down` rows, mirroring the edges."""
    height, stride = values.shape
    reach, scale = ACROSS // 2, np.float32(1 / (ACROSS * down))
    # Running sums in single precision would leave the rounding of a busy area in a flat one.
    running = np.zeros(stride, np.float64)
    line, sixes = np.zeros(stride + 3 * LANES, np.float32), np.empty(stride + 2 * LANES, np.float32)
    for y in range(-(down // 2) - 1, down // 2):
        row = values[mirrored(y, height, 1)]
        for x in range(stride):
            running[x] += row[x]
    for y in range(height):
        new, old = values[mirrored(y + down // 2, height, 1)], values[mirrored(y - down // 2 - 1, height, 1)]
        for x in range(stride):
            running[x] = total = running[x] + (np.float64(new[x]) - np.float64(old[x]))
            line[LANES + x] = total
        for x in range(reach):  # in this order, a narrow row is mirrored as often as it takes
            line[LANES - 1 - x], line[LANES + width + x] = line[LANES + x], line[LANES + width - 1 - x]
        for x in range(0, len(sixes), LANES):
            store(sixes, x, _add_five(line, x + LANES - reach, 1) + load(line, x + LANES - reach + 5))
        for x in range(0, stride, LANES):
            store(out, y * stride + x, (_add_five(sixes, x, 6) + load(line, x + LANES + reach)) * scale)


@helper
def _add_five(values: Array, x: int, step: int) -> Any:
    pairs = (load(values, x) + load(values, x + step)) + (load(values, x + 2 * step) + load(values, x + 3 * step))
    return pairs + load(values, x + 4 * step)
