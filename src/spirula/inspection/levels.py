"""Put all the detectors on one scale, by how high each one's peak is in good tiles, and blend them into heat.

A detector that is restless on this surface so has little say. Each zone has its own level, which is never below that
of the zones deeper inside, so the edges of a part do not make the inspector dull in its middle.
"""

from typing import NamedTuple, Self

import numpy as np

from spirula.aliases import Array
from spirula.inspection.zones import DEPTHS, ZONES, Zones
from spirula.kernels.flaws import blend_highest, zone_peaks

# These were chosen on the same surfaces as the detectors.
_ZONE_QUANTILE, _ZONE_POWER = 0.95, 1.3
_EDGES_MATTER = 1.5  # times the peak away from edges, that most detectors must reach on them
_LEAST_SUPPORT = -3.0  # a blank place silences most detectors, and they must not outvote the one that sees it
_LEAST_CORE = 0.08  # of the cells, that the deepest zone must hold
_OWN_SPREAD, _LEAST_SPREAD = 0.8, 0.04  # a spread is of the logarithm of the peaks


class Peaks(NamedTuple):
    """Of some tiles."""

    heights: Array  # (tiles, zones, detectors)
    counts: Array  # (tiles, zones), of cells


class Levels(NamedTuple):
    gains: Array  # (zones, detectors)
    offsets: Array

    @classmethod
    def fit(cls, peaks: Peaks, floors: Array) -> Self:
        shape = len(peaks.heights), DEPTHS, DEPTHS, DEPTHS
        heights, counts = (
            np.maximum(peaks.heights, floors).reshape(*shape, -1),
            peaks.counts.sum(axis=0).reshape(shape[1:]),
        )
        for axis in range(3):  # each zone takes in those that are deeper
            heights = np.flip(np.maximum.accumulate(np.flip(heights, axis + 1), axis + 1), axis + 1)
            counts = np.flip(np.flip(counts, axis).cumsum(axis), axis)
        is_roomy = counts >= _LEAST_CORE * counts[0, 0, 0]
        core = int(np.flatnonzero(is_roomy[:, :, 0].diagonal())[-1])
        plain = int(np.flatnonzero(is_roomy[core, core])[-1])
        usual = np.median(heights[:, core, core], axis=0)
        plain *= bool(np.median(usual[0] / usual[plain]) > _EDGES_MATTER)
        highs = np.quantile(heights[:, : core + 1, : core + 1, : plain + 1], _ZONE_QUANTILE, axis=0)
        own = np.ix_(*(np.minimum(np.arange(DEPTHS), last) for last in (core, core, plain)))
        factors = ((highs / highs[-1, -1, -1]) ** _ZONE_POWER)[own].reshape(ZONES, -1)
        low, middle, high = np.quantile(
            np.log(np.maximum((peaks.heights / factors).max(axis=1), floors)), [0.3, 0.5, 0.9], axis=0
        )
        spreads = _OWN_SPREAD * (high - low) / 1.8 + (1 - _OWN_SPREAD) * np.median(high - low) / 1.8 + _LEAST_SPREAD
        levels = np.exp(middle + (high - low) / 1.8)
        return cls(np.asarray(1 / (factors * levels * spreads), np.float32), np.asarray(1 / spreads, np.float32))

    @property
    def heeds_edges(self) -> bool:
        by_edge = self.gains.reshape(-1, DEPTHS, len(self.offsets))
        return bool((by_edge[:, 0] != by_edge[:, -1]).any())

    def heat(self, measures: Array, zones: Zones) -> Array:
        """For each cell, about how many spreads it lies above a good tile's peak; −∞ for one that does not count."""
        heat = np.full(measures.shape[1:], -np.inf, np.float32)
        blend_highest(
            measures.reshape(len(measures), -1), *zones, self.gains, self.offsets, _LEAST_SUPPORT, heat.reshape(-1)
        )
        return heat


def peaks_by_zone(measures: Array, zones: Zones) -> Array:
    peaks = np.zeros((ZONES, len(measures)), np.float32)
    zone_peaks(measures.reshape(len(measures), -1), *zones, peaks)
    return peaks
