"""Resizing, blurring and sums over windows on the GPU, as OpenCV does them. Tables say which pixels to read."""

from typing import Any, NamedTuple

import numpy as np
from numba import cuda

from spirula.aliases import Array
from spirula.descriptors.texture_codes import RINGS, gaussian
from spirula.gpu.arrays import DeviceArray
from spirula.gpu.stream import Stream
from spirula.gpu.thread_blocks import thread_columns, thread_rows
from spirula.gpu.translation import cuda_kernel

_CUBIC, _MAX_TAPS = -0.75, 4
_GAUSSIANS = [gaussian(sigma).ravel() if sigma else np.ones(1, np.float32) for _, sigma in RINGS]
BLURS, _BLUR_TAPS = len(RINGS), max(map(len, _GAUSSIANS))
# Numba treats a global array as a constant, so the zeros that pad the narrow blurs cost nothing.
_BLUR_WEIGHTS = np.array([np.pad(each, (_BLUR_TAPS - len(each)) // 2) for each in _GAUSSIANS])


class Taps(NamedTuple):
    """The source pixels and their weights along one axis of a resize. Both have the shape (taps, new length)."""

    indices: DeviceArray
    weights: DeviceArray


def resize_taps(stream: Stream, length: int, new_length: int, gain: float = 1) -> Taps:
    """Return the taps for one axis, which are linear to shrink and cubic to enlarge. `gain` scales the weights."""
    centres = (np.arange(new_length) + 0.5) * length / new_length - 0.5
    nearby = np.arange(-1, 3) if new_length > length else np.arange(2 if new_length < length else 1)
    indices = np.floor(centres) + nearby[:, np.newaxis]
    away = np.abs(indices - centres)
    cubic = np.where(away < 1, ((_CUBIC + 2) * away - _CUBIC - 3) * away**2 + 1, _CUBIC * (away - 1) * (away - 2) ** 2)
    weights = gain * (cubic if new_length > length else 1 - away)
    return Taps(stream.put(indices.clip(0, length - 1).astype(np.uint32)), stream.put(weights.astype(np.float32)))


def resize(stream: Stream, stack: DeviceArray, down: Taps, across: Taps) -> DeviceArray:
    out = stream.empty((len(stack), down.indices.shape[1], across.indices.shape[1]), np.float32)
    stream.launch_2d(_resize, out.shape, stack, *down, *across, out)
    return out


def mirrored_indices(stream: Stream, length: int, padding: int) -> DeviceArray:
    """Return the indices that `blur` reads along an axis, for a result that is longer by `padding` at each end."""
    return stream.put(np.pad(np.arange(length, dtype=np.uint32), padding + _BLUR_TAPS // 2, "reflect"))


def blur(stream: Stream, stack: DeviceArray, rows: DeviceArray, columns: DeviceArray) -> DeviceArray:
    """Blur each image with the Gaussian of each of `texture`'s rings. The result's shape is (images, rings, pixels)."""
    shape = len(stack), len(rows) - _BLUR_TAPS + 1, len(columns) - _BLUR_TAPS + 1
    out = stream.empty((shape[0], BLURS, shape[1] * shape[2]), np.float32)
    with stream.scratch():
        halfway = stream.empty((shape[0], BLURS, shape[1], len(columns)), np.float32)
        stream.launch_2d(_blur_down, (*shape[:2], len(columns)), stack, rows, columns, halfway)
        stream.launch_2d(_blur_across, shape, halfway, out)
    return out


def windows(length: int, side: int) -> Array:
    """Return the `side` indices around each pixel of a line that is mirrored at its ends, as (side, length)."""
    return np.lib.stride_tricks.sliding_window_view(np.pad(np.arange(length), side // 2, "symmetric"), length)


def sum_window(planes: DeviceArray, first: Any, indices: DeviceArray, at: Any, out: DeviceArray) -> None:
    """Sum each flat plane over the window in column `at` of `indices`, which are offsets from `first`."""
    for plane in range(len(out)):
        out[plane] = 0
    for tap in range(len(indices)):
        index = np.uintp(first + indices[np.uint32(tap), at])
        for plane in range(len(out)):
            out[plane] += planes[plane, index]


@cuda_kernel
def _resize(
    stack: DeviceArray,
    rows: DeviceArray,
    row_weights: DeviceArray,
    columns: DeviceArray,
    column_weights: DeviceArray,
    out: DeviceArray,
) -> None:
    image, resized = stack[cuda.blockIdx.z], out[cuda.blockIdx.z]
    indices, weights = cuda.local.array(_MAX_TAPS, np.uint32), cuda.local.array(_MAX_TAPS, np.float32)
    taps = len(columns)
    for column in thread_columns(0, resized.shape[1]):
        for j in range(_MAX_TAPS):  # A loop of fixed length is unrolled, which keeps these arrays in registers.
            indices[j], weights[j] = columns[min(j, taps - 1), column], column_weights[min(j, taps - 1), column]
        for row in thread_rows(0, resized.shape[0]):
            x, y, total = np.uint32(column), np.uint32(row), np.float32(0)
            for i in range(len(rows)):
                line, part = image[rows[np.uint32(i), y]], np.float32(0)
                for j in range(_MAX_TAPS):
                    if j < taps:
                        part += weights[j] * np.float32(line[indices[j]])
                total += row_weights[np.uint32(i), y] * part
            resized[y, x] = total


def _blurred(line: DeviceArray, first: Any, ring: int) -> Any:
    total = np.float32(0)
    for tap in range(_BLUR_TAPS):
        if _BLUR_WEIGHTS[ring, tap] > 0:
            total += _BLUR_WEIGHTS[ring, tap] * line[first + tap]
    return total


@cuda_kernel
def _blur_down(stack: DeviceArray, rows: DeviceArray, columns: DeviceArray, out: DeviceArray) -> None:
    image, blurred = stack[cuda.blockIdx.z], out[cuda.blockIdx.z]
    line, totals = cuda.local.array(_BLUR_TAPS, np.float32), cuda.local.array(BLURS, np.float32)
    for column in thread_columns(0, len(columns)):
        source = columns[column]
        for row in thread_rows(0, blurred.shape[1]):
            x, y = np.uint32(column), np.uint32(row)
            for tap in range(_BLUR_TAPS):
                line[tap] = image[rows[y + tap], source]
            for ring in range(BLURS):
                totals[ring] = _blurred(line, 0, ring)
            for ring in range(BLURS):
                blurred[ring, y, x] = totals[ring]


@cuda_kernel
def _blur_across(stack: DeviceArray, out: DeviceArray) -> None:
    images, blurred, width = stack[cuda.blockIdx.z], out[cuda.blockIdx.z], stack.shape[3] - _BLUR_TAPS + 1
    totals = cuda.local.array(BLURS, np.float32)
    for column in thread_columns(0, width):
        for row in thread_rows(0, images.shape[1]):
            x, y = np.uint32(column), np.uint32(row)
            for ring in range(BLURS):  # All the reads come before any write, so that their latencies overlap.
                totals[ring] = _blurred(images[ring, y], x, ring)
            for ring in range(BLURS):
                blurred[ring, np.uintp(y * width + x)] = totals[ring]
