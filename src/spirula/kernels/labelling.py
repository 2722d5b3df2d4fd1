"""From each class's scores to probabilities and labels. The classes lie along the first axis."""

from typing import Any

import numpy as np

from spirula.aliases import Array
from spirula.kernels.compiler import fused_kernel, helper, kernel

_RUN = 512  # pixels at a time, so that all the classes stay in the processor's cache


@helper
def _quick_exp(value: Any) -> Any:
    """Return (1 + x/32)^32, which is within 0.01 of e^x for x ≤ 0 and, unlike `math.exp`, can be vectorised."""
    power = max(np.float32(1) + value * np.float32(1 / 32), np.float32(0.25))
    for _ in range(5):
        power *= power
    return power


@fused_kernel
def softmax_in_place(out: Array) -> None:
    """Turn the scores `out` (classes, pixels) into probabilities."""
    best, total = np.empty(_RUN, np.float32), np.empty(_RUN, np.float32)
    for first in range(0, out.shape[1], _RUN):
        count = min(_RUN, out.shape[1] - first)
        best[:] = -np.inf
        total[:] = 0
        for k in range(len(out)):
            row = out[k, first:]
            for x in range(count):
                best[x] = max(best[x], row[x])
        for k in range(len(out)):
            row = out[k, first:]
            for x in range(count):
                row[x] = _quick_exp(row[x] - best[x])
                total[x] += row[x]
        for k in range(len(out)):
            row = out[k, first:]
            for x in range(count):
                row[x] /= total[x]


@kernel
def keep_best(scores: Array, label: int, out_best: Array, out_labels: Array) -> None:
    """Give `label` to the pixels whose flat `scores` beat the best so far."""
    for x in range(len(scores)):
        out_labels[x] = label if scores[x] > out_best[x] else out_labels[x]
        out_best[x] = max(out_best[x], scores[x])


@fused_kernel
def add_enlarged(coarse: Array, top: int, left: int, out: Array) -> None:
    """Add to the planes `out` those of `coarse`, enlarged twice by bilinear interpolation.

    The first pixel of `out` is the upper left quarter of pixel (top, left) of `coarse`, whose edges are repeated.
    """
    near, far = np.float32(0.75), np.float32(0.25)
    count = out.shape[2] // 2
    line = np.empty(count + 2, np.float32)
    before, after = max(left - 1, 0), min(left + count, coarse.shape[2] - 1)
    for plane in range(len(out)):
        for y in range(out.shape[1]):
            own = coarse[plane, top + y // 2]
            other = coarse[plane, min(max(top + y // 2 + (1 if y % 2 else -1), 0), coarse.shape[1] - 1)]
            line[0], line[-1] = near * own[before] + far * other[before], near * own[after] + far * other[after]
            inner, own, other = line[1:], own[left:], other[left:]
            for x in range(count):
                inner[x] = near * own[x] + far * other[x]
            target = out[plane, y]
            for x in range(count):
                target[2 * x] += near * line[x + 1] + far * line[x]
                target[2 * x + 1] += near * line[x + 1] + far * line[x + 2]


@fused_kernel
def blend_scores(weights: Array, biases: Array, cells: Array, out: Array) -> None:
    """Fill the planes `out` with the scores of `cells` (features, rows, columns), blended between a grid's corners.

    `weights` (corner rows, corner columns, classes, features) and `biases` hold each corner's discriminant. Most
    classes are absent from most corners, and cost nothing there.
    """
    side = cells.shape[1] // (len(weights) - 1)
    rising = (np.arange(side).astype(np.float32) + np.float32(0.5)) / np.float32(side)
    block, own = np.empty((len(cells), side * side), np.float32), np.empty((4, side * side), np.float32)
    for i in range(len(weights) - 1):
        for j in range(weights.shape[1] - 1):
            is_copied = False
            for k in range(len(out)):
                is_there = False
                for corner in range(4):
                    is_there |= biases[i + corner // 2, j + corner % 2, k] != 0
                if not is_there:
                    out[k, i * side : (i + 1) * side, j * side : (j + 1) * side] = 0
                    continue
                if not is_copied:
                    is_copied = True
                    for feature in range(len(cells)):
                        for y in range(side):
                            source, target = cells[feature, i * side + y, j * side :], block[feature, y * side :]
                            for x in range(side):
                                target[x] = source[x]
                for corner in range(4):
                    row, column, sums = i + corner // 2, j + corner % 2, own[corner]
                    sums[:] = biases[row, column, k]
                    for feature in range(len(cells) if biases[row, column, k] else 0):
                        weight, values = weights[row, column, k, feature], block[feature]
                        for x in range(side * side):
                            sums[x] += weight * values[x]
                for y in range(side):
                    target, a, b, c, d = (
                        out[k, i * side + y, j * side :],
                        own[0, y * side :],
                        own[1, y * side :],
                        own[2, y * side :],
                        own[3, y * side :],
                    )
                    for x in range(side):
                        upper, lower = a[x] + rising[x] * (b[x] - a[x]), c[x] + rising[x] * (d[x] - c[x])
                        target[x] = upper + rising[y] * (lower - upper)


@fused_kernel
def interpolate(planes: Array, rows: Array, columns: Array, out: Array) -> None:
    """Fill `out` (planes, points) by bilinear interpolation, with the edges repeated."""
    y, x = np.minimum(np.maximum(rows, 0), planes.shape[1] - 1), np.minimum(np.maximum(columns, 0), planes.shape[2] - 1)
    top, left = y.astype(np.uint32), x.astype(np.uint32)
    down, across = (y - top).astype(np.float32), (x - left).astype(np.float32)
    bottom, right = top + (down > 0).astype(np.uint32), left + (across > 0).astype(np.uint32)
    for k in range(len(planes)):
        plane, target = planes[k], out[k]
        for n in range(len(rows)):
            a, b, c, d = (
                plane[top[n], left[n]],
                plane[top[n], right[n]],
                plane[bottom[n], left[n]],
                plane[bottom[n], right[n]],
            )
            upper, lower = a + across[n] * (b - a), c + across[n] * (d - c)
            target[n] = upper + down[n] * (lower - upper)
