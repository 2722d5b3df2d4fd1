"""Relabel flat arrays of binary codes. A code is uniform if its ring of bits has at most one run of ones."""

from typing import Any

import numpy as np

from spirula.aliases import Array
from spirula.kernels.arithmetic import count_ones
from spirula.kernels.compiler import helper, kernel


@helper
def _rotate(code: Any, points: int) -> Any:
    """Rotate a code of `points` bits left by one, keeping its integer type."""
    kind = type(code)
    ring = kind(~np.uint64(0) >> np.uint64(64 - points))
    return kind((kind(code << kind(1)) | kind(code >> kind(points - 1))) & ring)


@helper
def _run_starts(code: Any, points: int) -> Any:
    return type(code)(code & ~_rotate(code, points))


@helper
def ones_label(code: Any, points: int) -> Any:
    """Return the ``riu2`` label: the number of ones of a uniform code, and `points` + 1 for any other."""
    return np.uint8(count_ones(code)) if count_ones(_run_starts(code, points)) <= 1 else np.uint8(points + 1)


@kernel
def label_by_ones(codes: Array, points: int, out: Array) -> None:
    for i in range(len(codes)):
        out[i] = ones_label(codes[i], points)


@helper
def run_label(code: Any, points: int) -> Any:
    """Number the uniform codes by the length of their run of ones, then by its rotation. All others share a label."""
    starts = _run_starts(code, points)
    ones = np.int32(count_ones(code))
    if starts == 0:
        return points * (points - 1) + 1 if ones else 0
    start = np.int32(count_ones(type(starts)(starts - type(starts)(1))))
    label = 1 + (ones - 1) * points + (points - start if start else 0)
    return label if count_ones(starts) <= 1 else points * (points - 1) + 2


@kernel
def label_by_run(codes: Array, points: int, out: Array) -> None:
    for i in range(len(codes)):
        out[i] = run_label(codes[i], points)


@kernel
def smallest_rotation(codes: Array, points: int, out: Array) -> None:
    for first in range(0, len(codes), 2048):  # A piece stays in the cache through all its rotations.
        rotated = codes[first : first + 2048].copy()
        smallest = out[first : first + 2048]
        for i in range(len(rotated)):
            smallest[i] = rotated[i]
        for _ in range(points - 1):
            for i in range(len(rotated)):
                rotated[i] = _rotate(rotated[i], points)
                smallest[i] = min(smallest[i], rotated[i])


@kernel
def look_up(codes: Array, table: Array, out: Array) -> None:
    for i in range(len(codes)):
        out[i] = table[codes[i]]
