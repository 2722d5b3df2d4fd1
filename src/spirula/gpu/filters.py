"""Resizing, blurring and sums over windows on the card, as OpenCV does them. Tables say which pixels to read."""

from typing import Any, NamedTuple

import numpy as np
from numba import cuda

from spirula.aliases import Array
from spirula.descriptors.texture_codes import RINGS, gaussian
from spirula.gpu.card import Card, CardArray, own_columns, own_rows
from spirula.gpu.translation import card_kernel

_CUBIC, _MOST_TAPS = -0.75, 4
_GAUSSIANS = [gaussian(sigma).ravel() if sigma else np.ones(1, np.float32) for _, sigma in RINGS]
BLURS, _BLUR_TAPS = len(RINGS), max(map(len, _GAUSSIANS))
# The compiler takes a global array for a constant, so the zeros that pad the narrow blurs cost nothing.
_BLUR_WEIGHTS = np.array([np.pad(each, (_BLUR_TAPS - len(each)) // 2) for each in _GAUSSIANS])


class Taps(NamedTuple):
    """Both have the shape (taps, length of the result)."""

    places: CardArray
    weights: CardArray


def resizing(card: Card, length: int, new_length: int, gain: float = 1) -> Taps:
    """Linear to shrink, and cubic to enlarge."""
    centres = (np.arange(new_length) + 0.5) * length / new_length - 0.5
    nearby = np.arange(-1, 3) if new_length > length else np.arange(1 + (new_length < length))
    places = np.floor(centres) + nearby[:, np.newaxis]
    away = np.abs(places - centres)
    cubic = np.where(away < 1, ((_CUBIC + 2) * away - _CUBIC - 3) * away**2 + 1, _CUBIC * (away - 1) * (away - 2) ** 2)
    weights = gain * (cubic if new_length > length else 1 - away)
    return Taps(card.put(places.clip(0, length - 1).astype(np.uint32)), card.put(weights.astype(np.float32)))


def resize(card: Card, stack: CardArray, down: Taps, across: Taps) -> CardArray:
    out = card.empty((len(stack), down.places.shape[1], across.places.shape[1]), np.float32)
    card.tile(_resize, out.shape, stack, *down, *across, out)
    return out


def mirroring(card: Card, length: int, padding: int) -> CardArray:
    """The places that `blur` reads along a line, for a result that is longer by `padding` at each end."""
    return card.put(np.pad(np.arange(length, dtype=np.uint32), padding + _BLUR_TAPS // 2, "reflect"))


def blur(card: Card, stack: CardArray, rows: CardArray, columns: CardArray) -> CardArray:
    """Each image under the blur of each ring, with the shape (images, rings, pixels)."""
    shape = len(stack), len(rows) - _BLUR_TAPS + 1, len(columns) - _BLUR_TAPS + 1
    out = card.empty((shape[0], BLURS, shape[1] * shape[2]), np.float32)
    with card.scratch():
        halfway = card.empty((shape[0], BLURS, shape[1], len(columns)), np.float32)
        card.tile(_blur_down, (*shape[:2], len(columns)), stack, rows, columns, halfway)
        card.tile(_blur_across, shape, halfway, out)
    return out


def windows(length: int, side: int) -> Array:
    """The `side` places around each place of a line, which is mirrored at its ends. The shape is (side, length)."""
    return np.lib.stride_tricks.sliding_window_view(np.pad(np.arange(length), side // 2, "symmetric"), length)


def sum_window(planes: CardArray, first: Any, places: CardArray, at: Any, out: CardArray) -> None:
    """Sum each flat plane over the window `at` of `places`, which count from `first`."""
    for plane in range(len(out)):
        out[plane] = 0
    for tap in range(len(places)):
        place = np.uintp(first + places[np.uint32(tap), at])
        for plane in range(len(out)):
            out[plane] += planes[plane, place]


@card_kernel
def _resize(
    stack: CardArray,
    rows: CardArray,
    row_weights: CardArray,
    columns: CardArray,
    column_weights: CardArray,
    out: CardArray,
) -> None:
    image, resized = stack[cuda.blockIdx.z], out[cuda.blockIdx.z]
    places, weights = cuda.local.array(_MOST_TAPS, np.uint32), cuda.local.array(_MOST_TAPS, np.float32)
    taps = len(columns)
    for column in own_columns(0, resized.shape[1]):
        for j in range(_MOST_TAPS):  # loops of a fixed length are unrolled, which keeps these arrays in registers
            places[j], weights[j] = columns[min(j, taps - 1), column], column_weights[min(j, taps - 1), column]
        for row in own_rows(0, resized.shape[0]):
            x, y, total = np.uint32(column), np.uint32(row), np.float32(0)
            for i in range(len(rows)):
                line, part = image[rows[np.uint32(i), y]], np.float32(0)
                for j in range(_MOST_TAPS):
                    if j < taps:
                        part += weights[j] * np.float32(line[places[j]])
                total += row_weights[np.uint32(i), y] * part
            resized[y, x] = total


def _blurred(line: CardArray, first: Any, ring: int) -> Any:
    total = np.float32(0)
    for tap in range(_BLUR_TAPS):
        if _BLUR_WEIGHTS[ring, tap] > 0:
            total += _BLUR_WEIGHTS[ring, tap] * line[first + tap]
    return total


@card_kernel
def _blur_down(stack: CardArray, rows: CardArray, columns: CardArray, out: CardArray) -> None:
    image, blurred = stack[cuda.blockIdx.z], out[cuda.blockIdx.z]
    line, totals = cuda.local.array(_BLUR_TAPS, np.float32), cuda.local.array(BLURS, np.float32)
    for column in own_columns(0, len(columns)):
        source = columns[column]
        for row in own_rows(0, blurred.shape[1]):
            x, y = np.uint32(column), np.uint32(row)
            for tap in range(_BLUR_TAPS):
                line[tap] = image[rows[y + tap], source]
            for ring in range(BLURS):
                totals[ring] = _blurred(line, 0, ring)
            for ring in range(BLURS):
                blurred[ring, y, x] = totals[ring]


@card_kernel
def _blur_across(stack: CardArray, out: CardArray) -> None:
    images, blurred, width = stack[cuda.blockIdx.z], out[cuda.blockIdx.z], stack.shape[3] - _BLUR_TAPS + 1
    totals = cuda.local.array(BLURS, np.float32)
    for column in own_columns(0, width):
        for row in own_rows(0, images.shape[1]):
            x, y = np.uint32(column), np.uint32(row)
            for ring in range(BLURS):  # all the reads come before any write, so that their waits overlap
                totals[ring] = _blurred(images[ring, y], x, ring)
            for ring in range(BLURS):
                blurred[ring, np.uintp(y * width + x)] = totals[ring]
