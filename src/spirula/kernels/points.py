"""Local points: peaks of the Hessian's determinant in scale space, and histograms of the gradients around them."""

import math

import numpy as np

from spirula.aliases import Array
from spirula.kernels.compiler import helper, summing_kernel

CELLS, DIRECTIONS = 4, 8
_SIDE = 16  # gradients along each side of a patch
_STEP = 0.85  # between them, in units of the point's scale
_TURN_STEP = 0.55  # the same, in the patch that gives the point its angle
_TURN_BINS = 32


@summing_kernel
def measure_hessian(levels: Array, scales: Array, out: Array) -> None:
    """Write the scale-normalised determinant at each pixel of each blurred level. The outermost pixels are skipped."""
    for number in range(len(levels)):
        gain = np.float32(scales[number] ** 4)
        for y in range(1, levels.shape[1] - 1):
            above, row, below, found = levels[number, y - 1], levels[number, y], levels[number, y + 1], out[number, y]
            for x in range(len(row) - 2):
                twice = row[x + 1] + row[x + 1]
                mixed = (above[x] + below[x + 2] - above[x + 2] - below[x]) * np.float32(0.25)
                found[x + 1] = gain * ((row[x] + row[x + 2] - twice) * (above[x + 1] + below[x + 1] - twice) - mixed**2)


@summing_kernel
def find_peaks(responses: Array, least: float, out: Array) -> int:
    """Write the x, y, level and height of each response that exceeds its 26 neighbours, and return their number."""
    count, width = 0, responses.shape[2]
    is_peak = np.zeros(width, np.bool_)
    for level in range(1, len(responses) - 1):
        plane, finer, coarser = responses[level], responses[level - 1], responses[level + 1]
        for y in range(2, len(plane) - 2):
            above, row, below = plane[y - 1], plane[y], plane[y + 1]
            for x in range(width - 2):  # without a branch, so that it vectorises
                value = row[x + 1]
                is_peak[x + 1] = (
                    (value > least)
                    & (value > row[x])
                    & (value >= row[x + 2])
                    & (value > above[x + 1])
                    & (value >= below[x + 1])
                    & (value > finer[y, x + 1])
                    & (value >= coarser[y, x + 1])
                )
            for x in range(2, width - 2):
                if is_peak[x] and count < len(out) and _tops_all(responses, level, y, x):
                    out[count, 0] = x + _vertex(row[x - 1], row[x], row[x + 1])
                    out[count, 1] = y + _vertex(above[x], row[x], below[x])
                    out[count, 2] = level + _vertex(finer[y, x], row[x], coarser[y, x])
                    out[count, 3] = row[x]
                    count += 1
    return count


@summing_kernel
def describe_points(levels: Array, points: Array, out_angles: Array, out: Array) -> None:
    """Write each point's main direction, and the gradient histograms of a patch that is rotated to that direction.

    `points` has a row of x, y, level and scale for each point.
    """
    patch = np.empty((_SIDE + 2, _SIDE + 2), np.float32)
    strengths, turns = np.empty(_SIDE**2, np.float32), np.empty(_SIDE**2, np.float32)
    offsets = (np.arange(_SIDE) - (_SIDE - 1) / 2).astype(np.float32)
    bell = np.exp(-0.5 * (offsets / 3.6) ** 2).astype(np.float32)
    pooling = np.empty((CELLS, _SIDE), np.float32)
    for cell in range(CELLS):
        pooling[cell] = np.exp(-0.5 * ((offsets - (cell - (CELLS - 1) / 2) * _SIDE / CELLS) / 2) ** 2)
    votes, columns = np.empty(_TURN_BINS, np.float32), np.empty((CELLS, _SIDE * DIRECTIONS), np.float32)
    binned = np.empty(_SIDE * DIRECTIONS, np.float32)
    for number in range(len(points)):
        x, y, scale = points[number, 0], points[number, 1], points[number, 3]
        level = int(points[number, 2] + 0.5)
        _sample(levels[level], x, y, _TURN_STEP * scale, 0.0, patch)
        _gradients(patch, strengths, turns)
        angle = out_angles[number] = _main_direction(strengths, turns, bell, votes)
        step = _STEP * scale
        _sample(levels[max(level - 1, 0)], x, y, step * math.cos(angle), step * math.sin(angle), patch)
        _gradients(patch, strengths, turns)
        columns[:] = 0
        for row in range(_SIDE):
            binned[:] = 0
            for column in range(_SIDE):
                position, strength = turns[row * _SIDE + column] * DIRECTIONS, strengths[row * _SIDE + column]
                lower = int(position)
                binned[column * DIRECTIONS + lower % DIRECTIONS] = strength * (1 + lower - position)
                binned[column * DIRECTIONS + (lower + 1) % DIRECTIONS] = strength * (position - lower)
            for cell in range(CELLS):
                weight, sums = pooling[cell, row], columns[cell]
                for k in range(len(binned)):
                    sums[k] += weight * binned[k]
        for down in range(CELLS):
            for across in range(CELLS):
                for direction in range(DIRECTIONS):
                    total = np.float32(0)
                    for column in range(_SIDE):
                        total += pooling[across, column] * columns[down, column * DIRECTIONS + direction]
                    out[number, (down * CELLS + across) * DIRECTIONS + direction] = total


@helper
def _tops_all(responses: Array, level: int, y: int, x: int) -> bool:
    value = responses[level, y, x]
    for plane in range(level - 1, level + 2):
        for row in range(y - 1, y + 2):
            for column in range(x - 1, x + 2):
                if responses[plane, row, column] > value:
                    return False
    return True


@helper
def _vertex(before: float, top: float, after: float) -> float:
    """Return where the parabola through three neighbouring values peaks, as an offset from the middle one."""
    return (after - before) / (2 * (2 * top - before - after) + 1e-20)


@helper
def _sample(plane: Array, x: float, y: float, across: float, down: float, out: Array) -> None:
    """Fill `out` with a patch around (x, y) whose rows run along (across, down). The plane's edge is repeated."""
    middle = (len(out) - 1) / 2
    right, bottom = plane.shape[1] - 1.001, plane.shape[0] - 1.001
    for row in range(len(out)):
        first_x, first_y = x - middle * across - (row - middle) * down, y - middle * down + (row - middle) * across
        for column in range(len(out)):
            at_x = min(max(first_x + column * across, 0.0), right)
            at_y = min(max(first_y + column * down, 0.0), bottom)
            left, top = np.uint32(at_x), np.uint32(at_y)
            part_x, part_y = np.float32(at_x - left), np.float32(at_y - top)
            upper = plane[top, left] + part_x * (plane[top, left + np.uint32(1)] - plane[top, left])
            top += np.uint32(1)
            lower = plane[top, left] + part_x * (plane[top, left + np.uint32(1)] - plane[top, left])
            out[row, column] = upper + part_y * (lower - upper)


@helper
def _gradients(patch: Array, out_strengths: Array, out_turns: Array) -> None:
    """Write each inner pixel's gradient: its length, and its angle as a share of a full turn."""
    for row in range(_SIDE):
        for column in range(_SIDE):
            across = patch[row + 1, column + 2] - patch[row + 1, column]
            down = patch[row + 2, column + 1] - patch[row, column + 1]
            # A cubic stands in for the arc tangent, which does not vectorise. It is right to a third of a degree.
            ratio = (abs(across) - abs(down)) / (abs(across) + abs(down) + np.float32(1e-12))
            turn = np.float32(0.125) + ratio * (np.float32(0.03125) * ratio * ratio - np.float32(0.15625))
            turn = np.float32(0.5) - turn if across < 0 else turn
            out_turns[row * _SIDE + column] = np.float32(1) - turn if down < 0 else turn
            out_strengths[row * _SIDE + column] = math.sqrt(across * across + down * down)


@helper
def _main_direction(strengths: Array, turns: Array, bell: Array, votes: Array) -> float:
    votes[:] = 0
    for row in range(_SIDE):
        for column in range(_SIDE):
            at = row * _SIDE + column
            votes[int(turns[at] * _TURN_BINS + 0.5) % _TURN_BINS] += strengths[at] * bell[row] * bell[column]
    for _ in range(4):
        first, before = votes[0], votes[-1]
        for k in range(_TURN_BINS):
            before, votes[k] = votes[k], before + votes[k] + (votes[k + 1] if k + 1 < _TURN_BINS else first)
    best = np.argmax(votes)
    return float(best + _vertex(votes[best - 1], votes[best], votes[(best + 1) % _TURN_BINS])) * math.tau / _TURN_BINS
