"""Find the flawed images among those that were given as good."""

import math
from collections.abc import Sequence

import numpy as np

from spirula.aliases import Array
from spirula.inspection.peak_distribution import Peak, PeakDistribution
from spirula.inspection.scales import Peaks
from spirula.inspection.zones import DEPTHS

_FEWEST = 5  # images, among which an outlier can be told

# These were chosen on the same surfaces as the detectors.
_MOST_HOT = 0.12  # the share of the images that `hot_outliers` tests
_HOT_SCORE = 8  # that such an image must pass, plus the log of the number of images
_MOST_LOCAL = 1 / 3  # if `local_outliers` finds more than this share of the tiles, they are taken to be normal
_LOCAL_DEVIATIONS = 6  # by which a detector's peak must stand out
_LEAST_DEVIATION = 0.04


def hot_outliers(peaks: Sequence[Peak]) -> list[int]:
    """Return the indices of the few images that are far hotter than a distribution fitted to the others allows."""
    if len(peaks) < _FEWEST:
        return []
    heat, _, areas = np.array(peaks).T
    order = np.argsort(PeakDistribution.fit(peaks).score(heat, areas))
    doubted = math.ceil(_MOST_HOT * len(peaks))
    scores = PeakDistribution.fit([peaks[number] for number in order[:-doubted]]).score(heat, areas)
    return [int(number) for number in order[-doubted:] if scores[number] > _HOT_SCORE + math.log(len(peaks))]


def local_outliers(peaks: Peaks, floors: Array) -> list[int]:
    """Return the indices of the tiles in which three or more detectors have a peak that stands out.

    The peak must stand out both from the rest of its tile and from the other tiles' peaks. This finds what
    `hot_outliers` misses when several tiles are flawed: they desensitise the scales, so that none of them seems hot.
    """
    far_from_edges = np.s_[:, DEPTHS - 1 :: DEPTHS]  # only these zones count
    has_cells = peaks.counts[far_from_edges] > 0
    tiles = np.flatnonzero(has_cells.any(axis=1))
    if len(tiles) < _FEWEST:
        return []
    heights = np.log(np.maximum(peaks.heights[far_from_edges], floors))
    tops = np.stack([heights[tile, has_cells[tile]].max(axis=0) for tile in tiles])
    usual = np.stack([np.median(heights[tile, has_cells[tile]], axis=0) for tile in tiles])
    stands_out = np.minimum(_deviations(tops), _deviations(tops - usual)) > _LOCAL_DEVIATIONS
    found = tiles[stands_out.sum(axis=1) >= 3]
    return list(map(int, found)) if len(found) <= _MOST_LOCAL * len(tiles) else []


def _deviations(values: Array) -> Array:
    """Return how far each value lies above its column's median, in median absolute deviations."""
    above = values - np.median(values, axis=0)
    return np.asarray(above / (np.median(abs(above), axis=0) + _LEAST_DEVIATION))
