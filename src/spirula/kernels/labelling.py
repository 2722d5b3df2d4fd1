"""From each class's scores to probabilities and labels. The classes lie along the first axis."""

from typing import Any

import numpy as np

from spirula.aliases import Array
from spirula.kernels.compiler import fused_kernel, helper, kernel

_RUN = 512  # places at a time, so that all the classes stay in the processor's cache


@helper
def _quick_exp(value: Any) -> Any:
    """(1 + x/32)^32, which is within 0.01 of e^x for x ≤ 0 and, unlike the library's function, can be vectorised."""
    power = max(np.float32(1) + value * np.float32(1 / 32), np.float32(0.25))
    for _ in range(5):
        power *= power
    return power


@fused_kernel
def softmax_in_place(out: Array) -> None:
    """Turn the scores `out` (classes, places) into probabilities."""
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
    """Give `label` to the places whose flat `scores` beat the best so far."""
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
            into = out[plane, y]
            for x in range(count):
                into[2 * x] += near * line[x + 1] + far * line[x]
                into[2 * x + 1] += near * line[x + 1] + far * line[x + 2]
