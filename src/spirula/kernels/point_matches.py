"""Match the points of two pictures by their 128-bit codes, and find the matches that agree on one placement."""

import numpy as np

from spirula.aliases import Array
from spirula.kernels.arithmetic import count_ones
from spirula.kernels.compiler import helper, kernel, summing_kernel


@kernel
def match_codes(own: Array, other: Array, farthest: int, out: Array) -> int:
    """Write the two rows and the Hamming distance of each pair of mutual nearest neighbours. Returns their count."""
    # A distance and a row share one number, so that a minimum finds both.
    chosen, wanted = np.empty(len(own), np.int32), np.full(len(other), 1 << 30, np.int32)
    lows, highs = other[:, 0].copy(), other[:, 1].copy()
    for row in range(len(own)):
        low, high, best = own[row, 0], own[row, 1], np.int32(1 << 30)
        for column in range(len(other)):
            distance = np.int32(count_ones(low ^ lows[column]) + count_ones(high ^ highs[column])) << 16
            best = min(best, np.int32(distance | column))
            wanted[column] = min(wanted[column], np.int32(distance | row))
        chosen[row] = best
    count = 0
    for row in range(len(own)):
        distance, column = chosen[row] >> 16, chosen[row] & 0xFFFF
        if distance <= farthest and wanted[column] & 0xFFFF == row:
            out[count, 0], out[count, 1], out[count, 2] = row, column, distance
            count += 1
    return count


@summing_kernel
def find_consensus(own: Array, other: Array, weights: Array, tries: int, slack: float, out: Array) -> float:
    """Mark the heaviest set of matches that one rotation, scaling and shift explain, and return its weight.

    `own` and `other` have a row of x, y, scale and angle for each match. Each of the first `tries` matches proposes
    a placement. A match may miss it by the share `slack` of its distance from the proposing match.
    """
    count = len(weights)
    xs, ys, other_xs, other_ys = own[:, 0].copy(), own[:, 1].copy(), other[:, 0].copy(), other[:, 1].copy()
    zooms, turns = other[:, 2] / own[:, 2], other[:, 3] - own[:, 3]
    cosines, sines = zooms * np.cos(turns), zooms * np.sin(turns)
    agrees, best = np.empty(count, np.bool_), 0.0
    out[:] = False
    for anchor in range(min(tries, count)):
        if out[anchor]:
            continue
        cosine, sine, total = cosines[anchor], sines[anchor], np.float32(0)
        reach, twist = other[anchor, 2] ** 2, np.float32(0.4 * zooms[anchor]) ** 2
        for k in range(count):
            across, down = xs[k] - xs[anchor], ys[k] - ys[anchor]
            moved_x, moved_y = cosine * across - sine * down, sine * across + cosine * down
            miss = _square(other_xs[k] - other_xs[anchor] - moved_x, other_ys[k] - other_ys[anchor] - moved_y)
            is_placed = miss <= reach + np.float32(slack**2) * _square(moved_x, moved_y)
            agrees[k] = is_placed & (_square(cosines[k] - cosine, sines[k] - sine) <= twist)
            total += weights[k] if agrees[k] else np.float32(0)
        if total > best:
            best = float(total)
            out[:] = agrees
    return best


@helper
def _square(across: float, down: float) -> float:
    return across * across + down * down
