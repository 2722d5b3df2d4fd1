"""Turn a sample point into whole pixels with integer weights, so that its comparison is exact.

A bilinear sample is at least the centre when Σ w·d ≥ 0, where d are the differences of up to four pixels from
the centre. Only the ratios of the weights matter, and pixels of equal weight are summed first.

Often small whole numbers W have those ratios to 22 bits and give 0 on every tie: the test is then Σ W·d ≥ 0.
Otherwise W = 2·round(2²² w), which is off by at most 1, and the test Σ W·d + Σ |d| ≥ 0 holds on every tie.
"""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from spirula.aliases import Array

Offset = tuple[float, float]
Pixel = tuple[int, int]

_PRECISION = 1 << 22  # the most for which 8-bit images fit 32-bit arithmetic
_SMALL_TOTAL = 1 << 15  # the same for 16-bit images


class Tap(NamedTuple):
    weight: int
    pixels: tuple[Pixel, ...]


class Sample(NamedTuple):
    taps: tuple[Tap, ...]  # lightest first; the centre has none, because its difference is 0
    rounded: bool  # whether the test needs Σ |d|

    @property
    def pixels(self) -> list[Pixel]:
        return [pixel for tap in self.taps for pixel in tap.pixels]

    @property
    def total_weight(self) -> int:
        return sum(tap.weight * len(tap.pixels) for tap in self.taps)


def snap(coordinate: float) -> float:
    """Move a coordinate onto the whole number that it misses only by rounding."""
    nearest = round(coordinate)
    return float(nearest if abs(coordinate - nearest) < 1e-6 else coordinate)


def bilinear_weights(offset: Offset) -> dict[Pixel, float]:
    """Return the pixels that a sample reads, with their weights."""
    rows, columns = ((math.floor(value), value - math.floor(value)) for value in map(snap, offset))
    return {
        (rows[0] + down, columns[0] + right): row_weight * column_weight
        for down, row_weight in enumerate((1 - rows[1], rows[1]))
        for right, column_weight in enumerate((1 - columns[1], columns[1]))
        if row_weight and column_weight
    }


def sample_at(offset: Offset) -> Sample:
    """Return the integer taps of the sample point at `offset` from the centre.

    >>> sample_at((0.0, 1.25)).taps
    (Tap(weight=1, pixels=((0, 2),)), Tap(weight=3, pixels=((0, 1),)))
    """
    weights = bilinear_weights(offset)
    weights.pop((0, 0), None)
    total = sum(weights.values())
    groups: dict[float, tuple[Pixel, ...]] = {}
    for pixel in sorted(weights, key=weights.__getitem__):
        share = weights[pixel] / total
        share = next((known for known in groups if abs(known - share) < 1e-12), share)
        groups[share] = (*groups.get(share, ()), pixel)
    # Round to 13 decimals, so that mirrored and rotated samples get the very same weights.
    shares = tuple(round(share, 13) for share in groups)
    small = _small_weights(shares, tuple(map(len, groups.values())))
    whole = small or [2 * round(_PRECISION * share) for share in shares]
    return Sample(tuple(map(Tap, whole, groups.values(), strict=True)), rounded=not small)


@lru_cache(maxsize=1024)
def _small_weights(shares: tuple[float, ...], counts: tuple[int, ...]) -> list[int]:
    """Return small whole numbers in the ratios of `shares` that keep every tie, or an empty list if there are none."""
    if len(shares) < 2:
        return [1] * len(shares)
    ratios = np.array(shares) / shares[-1]
    heaviest = np.arange(1, int(_SMALL_TOTAL * shares[-1]) - 3)
    scaled = np.outer(ratios, heaviest)
    misses = np.abs(scaled - np.rint(scaled)).max(axis=0)
    precise = np.flatnonzero(misses * _PRECISION <= heaviest / shares[-1])
    if not len(precise):
        return []
    best = precise[misses[precise].round(6).argmin()]
    whole = np.rint(scaled[:, best]).astype(np.int64)
    # On a tie Σ W·d is a whole number within miss × Σ |d| of 0, so a small miss proves that it is 0.
    proven = misses[best] * 255 * sum(counts) < 1
    keeps_ties = proven or (len(shares) == 3 and _keeps_byte_ties(ratios, whole, counts))
    return whole.tolist() if keeps_ties else []


def _keeps_byte_ties(ratios: Array, whole: Array, counts: tuple[int, ...]) -> bool:
    """Check by enumeration that three `whole` weights give 0 on every tie that 8-bit pixels can make."""
    first, second = np.arange(255 * counts[0] + 1), np.arange(-255 * counts[1], 255 * counts[1] + 1)
    balance = np.add.outer(first * ratios[0], second * ratios[1])
    rows, columns = np.nonzero(np.abs(balance - np.rint(balance)) < 1e-9)
    return not np.any(whole @ [first[rows], second[columns], -np.rint(balance[rows, columns])])
