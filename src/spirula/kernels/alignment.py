"""Find where a cropped picture (the part) lies in another (the whole), by the Gauss–Newton method."""

import math

import numpy as np

from spirula.aliases import Array
from spirula.kernels.compiler import helper, summing_kernel

_TERMS = 6  # a shift and a stretch along each axis, a gain and an offset
_SAMPLES = 16_000  # pixels of the part that are compared, at most
_SETTLED = 0.01  # The search stops when a step moves the box by less than this many pixels.


@summing_kernel
def align_boxes(parts: Array, wholes: Array, steps: int, out_boxes: Array, out_correlations: Array) -> None:
    """Refine each part's box in up to `steps` steps, and write the correlation of the part with what is in the box.

    A box's edges are given as shares of the whole's width and height.
    """
    height, width = parts.shape[1:]
    stride = max(int(math.sqrt(height * width / _SAMPLES)), 1)
    count = len(range(1, height - 1, stride)) * len(range(1, width - 1, stride))
    terms, sums = np.empty((_TERMS + 1, count), np.float32), np.empty((_TERMS + 1, _TERMS + 1))
    for number in range(len(parts)):
        box, out_correlations[number] = out_boxes[number], 0
        for step in range(steps + 1):
            _gather(parts[number], wholes[number], box, stride, terms)
            for i in range(_TERMS + 1):
                for j in range(i + 1):
                    total = np.float32(0)
                    for k in range(count):
                        total += terms[i, k] * terms[j, k]
                    sums[i, j] = sums[j, i] = total
            out_correlations[number] = sums[4, 6] / math.sqrt(sums[4, 4] * sums[6, 6] + 1e-12)
            _solve(sums)
            gain, farthest = sums[4, _TERMS], 0.0
            if step == steps or not gain > 0:
                break
            for axis in range(2):
                # The gradients are those of the part, so the solution is still multiplied by the gain.
                shift, stretch = sums[2 * axis, _TERMS] / gain, sums[2 * axis + 1, _TERMS] / gain
                pixel = (box[axis + 2] - box[axis]) / (height if axis else width)
                box[axis] -= pixel * (shift - stretch)
                box[axis + 2] -= pixel * (shift + stretch)
                farthest = max(farthest, max(abs(shift), abs(stretch)))
            if farthest < _SETTLED:
                break


@helper
def _gather(part: Array, whole: Array, box: Array, stride: int, out: Array) -> None:
    """Fill a column of `out` for each sampled pixel: the six terms of the fit, and then the whole's value there.

    A pixel that falls outside the whole gets zeros.
    """
    height, width = part.shape
    across, down = (box[2] - box[0]) * whole.shape[1] / width, (box[3] - box[1]) * whole.shape[0] / height
    out.fill(0)
    k = 0
    for row in range(1, height - 1, stride):
        y = box[1] * whole.shape[0] + (row + 0.5) * down - 0.5
        for column in range(1, width - 1, stride):
            x = box[0] * whole.shape[1] + (column + 0.5) * across - 0.5
            if 0 <= x < whole.shape[1] - 1 and 0 <= y < whole.shape[0] - 1:
                left, top = int(x), int(y)
                upper = whole[top, left] + (x - left) * (whole[top, left + 1] - whole[top, left])
                lower = whole[top + 1, left] + (x - left) * (whole[top + 1, left + 1] - whole[top + 1, left])
                out[0, k] = (part[row, column + 1] - part[row, column - 1]) / 2
                out[2, k] = (part[row + 1, column] - part[row - 1, column]) / 2
                out[1, k], out[3, k] = (
                    out[0, k] * ((2 * column + 1) / width - 1),
                    out[2, k] * ((2 * row + 1) / height - 1),
                )
                out[4, k], out[5, k], out[6, k] = part[row, column], 1, upper + (y - top) * (lower - upper)
            k += 1


@helper
def _solve(sums: Array) -> None:
    """Solve the normal equations in the first rows, leaving the solution in the last column.

    They are damped, because a picture of stripes determines the box along one axis only, and the other must not drift.
    """
    damping = 1e-3 * (sums[0, 0] + sums[2, 2]) + 1e-9
    for i in range(_TERMS):
        sums[i, i] += damping if i < 4 else 1e-9
    for i in range(_TERMS):
        for j in range(_TERMS):
            factor = sums[j, i] / sums[i, i] if j != i else 0.0
            for k in range(_TERMS + 1):
                sums[j, k] -= factor * sums[i, k]
    for i in range(_TERMS):
        sums[i, _TERMS] /= sums[i, i]
