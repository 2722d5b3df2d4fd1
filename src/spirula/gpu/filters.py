"""Blurring, padding and resizing on the card, as OpenCV does them. Each is a weighted sum along one axis."""

from typing import NamedTuple

import numpy as np
from numba import cuda

from spirula.aliases import Array
from spirula.gpu.card import Card, CardArray
from spirula.gpu.translation import card_kernel

_CUBIC = -0.75


class Taps(NamedTuple):
    """Both have the shape (taps, length of the result)."""

    places: Array
    weights: Array


def smoothing(length: int, weights: Array, padding: int = 0, repeat_edge: bool = False) -> Taps:
    """A line filtered by `weights` and mirrored at its ends, where it grows by `padding`."""
    mirrored = np.pad(np.arange(length), padding + len(weights) // 2, "symmetric" if repeat_edge else "reflect")
    places = np.lib.stride_tricks.sliding_window_view(mirrored, length + 2 * padding)
    return Taps(places, np.broadcast_to(weights.reshape(-1, 1), places.shape))


def resizing(length: int, new_length: int) -> Taps:
    """Linear to shrink, and cubic to enlarge."""
    centres = (np.arange(new_length) + 0.5) * length / new_length - 0.5
    places = np.floor(centres) + (np.arange(-1, 3) if new_length > length else np.arange(2))[:, np.newaxis]
    away = np.abs(places - centres)
    cubic = np.where(away < 1, ((_CUBIC + 2) * away - _CUBIC - 3) * away**2 + 1, _CUBIC * (away - 1) * (away - 2) ** 2)
    return Taps(places.clip(0, length - 1), cubic if new_length > length else 1 - away)


def apply(card: Card, stack: CardArray, down: Taps, across: Taps) -> CardArray:
    for axis, taps in ((2, across), (1, down)):
        shape = (*stack.shape[:axis], taps.places.shape[1], *stack.shape[axis + 1 :])
        out, tables = card.empty(shape, np.float32), (taps.places.astype(np.int32), taps.weights.astype(np.float32))
        card.spread(_weigh, out.size, stack, axis, *map(card.put, tables), out)
        stack = out
    return stack


def locate(item: int, height: int, width: int) -> tuple[int, int, int]:
    """The image, the row and the column of an item of a stack."""
    row = item // width
    return row // height, row % height, item % width


@card_kernel
def _weigh(stack: CardArray, axis: int, places: CardArray, weights: CardArray, out: CardArray) -> None:
    for item in range(cuda.grid(1), out.size, cuda.gridsize(1)):
        n, y, x = locate(item, out.shape[1], out.shape[2])
        total = np.float32(0)
        for tap in range(len(places)):
            if axis == 1:
                total += weights[tap, y] * np.float32(stack[n, places[tap, y], x])
            else:
                total += weights[tap, x] * np.float32(stack[n, y, places[tap, x]])
        out[n, y, x] = total
