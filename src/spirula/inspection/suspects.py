"""Find the flawed images among those that were given as good."""

import math
from collections.abc import Sequence

import numpy as np

from spirula.aliases import Array
from spirula.inspection.levels import Peaks
from spirula.inspection.tail import Peak, Tail
from spirula.inspection.zones import DEPTHS

_FEWEST = 5

# These were chosen on the same surfaces as the detectors.
_MOST_HOT, _HOT = 0.12, 8
_MOST_MARKED, _MARKED, _LEAST_DEVIATION = 1 / 3, 6, 0.04


def far_hotter(peaks: Sequence[Peak]) -> list[int]:
    """The few images that are far hotter than the tail of the others allows."""
    if len(peaks) < _FEWEST:
        return []
    heat, _, areas = np.array(peaks).T
    order, doubted = np.argsort(Tail.fit(peaks).score(heat, areas)), math.ceil(_MOST_HOT * len(peaks))
    scores = Tail.fit([peaks[number] for number in order[:-doubted]]).score(heat, areas)
    return [int(number) for number in order[-doubted:] if scores[number] > _HOT + math.log(len(peaks))]


def marked(peaks: Peaks, floors: Array) -> list[int]:
    """The tiles in which three detectors see one place stand out, both from that tile's rest and from other tiles.

    Several such tiles would raise the levels, and so none of them would seem hot. Edges of the part do not count.
    """
    is_plain = peaks.counts[:, DEPTHS - 1 :: DEPTHS] > 0
    if len(tiles := np.flatnonzero(is_plain.any(axis=1))) < _FEWEST:
        return []
    heights = np.log(np.maximum(peaks.heights[:, DEPTHS - 1 :: DEPTHS], floors))
    tops, usual = (np.stack([take(heights[n, is_plain[n]], axis=0) for n in tiles]) for take in (np.max, np.median))
    found = tiles[(np.minimum(_deviations(tops), _deviations(tops - usual)) > _MARKED).sum(axis=1) >= 3]
    return list(map(int, found)) if len(found) <= _MOST_MARKED * len(tiles) else []


def _deviations(values: Array) -> Array:
    above = values - np.median(values, axis=0)
    return np.asarray(above / (np.median(abs(above), axis=0) + _LEAST_DEVIATION))
