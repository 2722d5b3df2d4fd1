"""The per-pixel measures that an inspector looks for flaws in, pooled over square cells of `side` pixels a side."""

from typing import Any

import numpy as np

from spirula.aliases import Array
from spirula.kernels.compiler import fused_kernel, helper

REACH = 3  # of a filter, from its centre
TAPS = ((2 * REACH + 1) ** 2 + 1) // 2  # A filter is unchanged by a rotation of 180°, so half its taps define it.
BLEND = 0.4, 0.35, 0.25  # the weights of a cell's three highest measures

_RUN = 128  # pixels at a time: loops over one small buffer with a fixed step can be vectorised


@helper
def _cell_sums(values: Any, side: int, count: int, share: Any, out: Any) -> None:
    if side == 4:
        for j in range(count // 4):
            out[j] = (values[4 * j] + values[4 * j + 1] + values[4 * j + 2] + values[4 * j + 3]) * share
    elif side == 2:
        for j in range(count // 2):
            out[j] = (values[2 * j] + values[2 * j + 1]) * share
    else:
        for j in range(count):
            out[j] = values[j] * share


@helper
def _cell_peaks(values: Any, side: int, count: int, out: Any) -> None:
    if side == 4:
        for j in range(count // 4):
            out[j] = max(max(values[4 * j], values[4 * j + 1]), max(values[4 * j + 2], values[4 * j + 3]))
    elif side == 2:
        for j in range(count // 2):
            out[j] = max(values[2 * j], values[2 * j + 1])
    else:
        for j in range(count):
            out[j] = values[j]


@fused_kernel
def mean_bends(padded: Array, side: int, out: Array) -> None:
    """Fill `out` (4, rows, columns) with the mean size of the second difference along each direction.

    The directions are horizontal, falling diagonal, vertical and rising diagonal. The image is padded by `REACH`.
    """
    sums = np.empty(4 * _RUN, np.float32)
    for i in range(out.shape[1]):
        for first in range(0, out.shape[2] * side, _RUN):
            count = min(_RUN, out.shape[2] * side - first)
            sums[:] = 0
            for y in range(i * side + REACH, (i + 1) * side + REACH):
                left = first + REACH - 1
                above, own, below = padded[y - 1, left:], padded[y, left:], padded[y + 1, left:]
                for x in range(count):
                    twice = own[x + 1] + own[x + 1]
                    sums[x] += abs(own[x] + own[x + 2] - twice)
                    sums[_RUN + x] += abs(above[x] + below[x + 2] - twice)
                    sums[2 * _RUN + x] += abs(above[x + 1] + below[x + 1] - twice)
                    sums[3 * _RUN + x] += abs(above[x + 2] + below[x] - twice)
            for k in range(4):
                _cell_sums(sums[k * _RUN :], side, count, np.float32(1 / side**2), out[k, i, first // side :])


@fused_kernel
def filter_peaks(padded: Array, filters: Array, side: int, out: Array) -> None:
    """Fill `out` with two planes for each filter: each cell's highest response, and its lowest one negated.

    Neither is below 0. A filter has `TAPS` weights in reading order, of which each serves its own pixel and the
    opposite one. The image is padded by `REACH`.
    """
    pairs, sums = np.zeros(TAPS * _RUN, np.float32), np.empty(_RUN, np.float32)
    peaks = np.empty((2 * len(filters), _RUN), np.float32)
    for i in range(out.shape[1]):
        for first in range(0, out.shape[2] * side, _RUN):
            count = min(_RUN, out.shape[2] * side - first)
            peaks[:] = 0
            for y in range(i * side, (i + 1) * side):
                for tap in range(TAPS):
                    down, across = divmod(tap, 2 * REACH + 1)
                    one, other = (
                        padded[y + down, first + across :],
                        padded[y + 2 * REACH - down, first + 2 * REACH - across :],
                    )
                    target = pairs[tap * _RUN :]
                    for x in range(count):
                        target[x] = one[x] + other[x]
                for k in range(len(filters)):
                    weights = filters[k]
                    sums[:] = 0
                    for tap in range(0, TAPS, 5):
                        a, b, c, d, e = (
                            weights[tap],
                            weights[tap + 1],
                            weights[tap + 2],
                            weights[tap + 3],
                            weights[tap + 4],
                        )
                        some = pairs[tap * _RUN :]
                        for x in range(count):
                            sums[x] += (
                                a * some[x]
                                + b * some[_RUN + x]
                                + c * some[2 * _RUN + x]
                                + d * some[3 * _RUN + x]
                                + e * some[4 * _RUN + x]
                            )
                    highest, lowest = peaks[2 * k], peaks[2 * k + 1]
                    for x in range(count):
                        highest[x] = max(highest[x], sums[x])
                        lowest[x] = max(lowest[x], -sums[x])
            for k in range(len(peaks)):
                _cell_peaks(peaks[k], side, count, out[k, i, first // side :])


@fused_kernel
def mean_along(planes: Array, offsets: Array, out: Array) -> None:
    """Fill `out` with the mean of each of `planes` along a line, which its `offsets` (planes, steps, 2) trace.

    Cells beyond the edge count as 0.
    """
    height, width = planes.shape[1:]
    share = np.float32(1 / offsets.shape[1])
    for k in range(len(planes)):
        for y in range(height):
            out[k, y] = 0
            for step in range(offsets.shape[1]):
                row, shift = y + offsets[k, step, 0], offsets[k, step, 1]
                if 0 <= row < height:
                    source, target = planes[k, row, max(shift, 0) :], out[k, y, max(-shift, 0) :]
                    for x in range(width - abs(shift)):
                        target[x] += share * source[x]


@fused_kernel
def zone_peaks(measures: Array, starts: Array, zones: Array, out: Array) -> None:
    """Raise `out` (zones, measures) to the highest of the flat `measures` in each zone.

    The cells come in runs, which begin at `starts` and each lie in one of the `zones`, or in none if that is −1.
    """
    for k in range(len(measures)):
        for run in range(len(zones)):
            if zones[run] >= 0:
                values, highest = measures[k, starts[run] : starts[run + 1]], out[zones[run], k]
                for x in range(len(values)):
                    highest = max(highest, values[x])
                out[zones[run], k] = highest


@fused_kernel
def blend_highest(
    measures: Array, starts: Array, zones: Array, gains: Array, offsets: Array, least: float, out: Array
) -> None:
    """Fill `out` with a weighted mean of each cell's three highest values of measure × its zone's gain − its offset.

    The second and third count as `least` if they are lower. The runs are as for `zone_peaks`, and those in no zone are
    left alone.
    """
    first, second, third = (
        np.empty(len(out), np.float32),
        np.empty(len(out), np.float32),
        np.empty(len(out), np.float32),
    )
    own_gains = np.empty(len(out), np.float32)
    first[:], second[:], third[:] = -np.inf, -np.inf, -np.inf
    for k in range(len(measures)):
        for run in range(len(zones)):
            own_gains[starts[run] : starts[run + 1]] = gains[zones[run], k]
        values, offset = measures[k], offsets[k]
        for x in range(len(out)):
            value = values[x] * own_gains[x] - offset
            third[x] = max(third[x], min(second[x], value))
            second[x] = max(second[x], min(first[x], value))
            first[x] = max(first[x], value)
    for run in range(len(zones)):
        if zones[run] >= 0:
            for x in range(starts[run], starts[run + 1]):
                out[x] = BLEND[0] * first[x] + BLEND[1] * max(second[x], least) + BLEND[2] * max(third[x], least)
