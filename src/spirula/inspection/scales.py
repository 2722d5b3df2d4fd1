"""Standardise each detector by its peaks in good tiles, and blend the detectors into heat.

A detector that responds strongly or erratically to the good surface therefore counts for little. Each of the `zones`
has a scale of its own, which is never more sensitive than that of the zones deeper inside. So strong responses at the
edges of a part do not make the inspector less sensitive in its middle.
"""

from typing import NamedTuple, Self

import numpy as np

from spirula.aliases import Array
from spirula.inspection.zones import DEPTHS, ZONES, Zones
from spirula.kernels.flaws import blend_highest, zone_peaks

# These were chosen on the same surfaces as the detectors.
# A zone's measures are divided by the ratio of this quantile of its peaks to the deepest zone's, raised to this power.
_ZONE_QUANTILE = 0.95
_ZONE_POWER = 1.3
_EDGES_MATTER = 1.5  # edges get zones if most detectors peak this many times higher with them than without
# A blank patch silences most detectors, which must not outvote the one that sees it. So in the blend, the second and
# third highest measures count as at least this.
_LEAST_SUPPORT = -3.0
_LEAST_CORE = 0.08  # the share of the cells that the deepest zone must hold
# A detector's spread is that of the logarithm of its peaks: this share of its own, and the rest the median detector's.
_OWN_SPREAD = 0.8
_LEAST_SPREAD = 0.04  # which is added
_QUANTILE_GAP = 1.8  # between the 30% and 90% quantiles of a normal distribution, in standard deviations


class Peaks(NamedTuple):
    """Each detector's highest measure in each zone of some tiles."""

    heights: Array  # (tiles, zones, detectors)
    counts: Array  # (tiles, zones): the number of cells in each zone


class Scales(NamedTuple):
    """A detector's standardised measure is its measure times its gain, minus its offset."""

    gains: Array  # (zones, detectors)
    offsets: Array  # (detectors,)

    @classmethod
    def fit(cls, peaks: Peaks, floors: Array) -> Self:
        """Fit the scales to the peaks of good tiles. Each detector's peaks are first raised to its floor."""
        factors = _zone_factors(peaks, floors)
        log_peaks = np.log(np.maximum((peaks.heights / factors).max(axis=1), floors))
        low, middle, high = np.quantile(log_peaks, [0.3, 0.5, 0.9], axis=0)
        gaps = high - low
        spreads = (
            _OWN_SPREAD * gaps / _QUANTILE_GAP + (1 - _OWN_SPREAD) * np.median(gaps) / _QUANTILE_GAP + _LEAST_SPREAD
        )
        # The measure that is standardised to 0: one standard deviation above the median peak.
        zero_levels = np.exp(middle + gaps / _QUANTILE_GAP)
        return cls(np.asarray(1 / (factors * zero_levels * spreads), np.float32), np.asarray(1 / spreads, np.float32))

    @property
    def uses_edges(self) -> bool:
        """Whether any gain depends on the distance from an edge of the part, so that edges must be found."""
        by_edge = self.gains.reshape(-1, DEPTHS, len(self.offsets))
        return bool((by_edge[:, 0] != by_edge[:, -1]).any())

    def heat(self, measures: Array, zones: Zones) -> Array:
        """Return about how many spreads each cell lies above a good tile's peak, or −∞ for a cell in no zone."""
        heat = np.full(measures.shape[1:], -np.inf, np.float32)
        blend_highest(
            measures.reshape(len(measures), -1), *zones, self.gains, self.offsets, _LEAST_SUPPORT, heat.reshape(-1)
        )
        return heat


def peaks_by_zone(measures: Array, zones: Zones) -> Array:
    """Return each detector's highest measure in each zone of one tile, with the shape (zones, detectors)."""
    peaks = np.zeros((ZONES, len(measures)), np.float32)
    zone_peaks(measures.reshape(len(measures), -1), *zones, peaks)
    return peaks


def _zone_factors(peaks: Peaks, floors: Array) -> Array:
    """Return how much higher each detector peaks in each zone than in the deepest, as (zones, detectors)."""
    # A zone has three depths: from the top or bottom border, from the left or right one, and from an edge of the part.
    depths = DEPTHS, DEPTHS, DEPTHS
    heights = np.maximum(peaks.heights, floors).reshape(len(peaks.heights), *depths, -1)
    counts = peaks.counts.sum(axis=0).reshape(depths)
    for axis in range(3):  # each zone takes in those that are deeper
        heights = np.flip(np.maximum.accumulate(np.flip(heights, axis + 1), axis + 1), axis + 1)
        counts = np.flip(np.flip(counts, axis).cumsum(axis), axis)

    # Find the greatest depths that still hold enough cells. Any deeper zone is treated as one of those.
    has_enough = counts >= _LEAST_CORE * counts[0, 0, 0]
    border_depth = int(np.flatnonzero(has_enough[:, :, 0].diagonal())[-1])
    edge_depth = int(np.flatnonzero(has_enough[border_depth, border_depth])[-1])
    usual = np.median(heights[:, border_depth, border_depth], axis=0)
    edges_matter = np.median(usual[0] / usual[edge_depth]) > _EDGES_MATTER
    if not edges_matter:
        edge_depth = 0

    highs = np.quantile(heights[:, : border_depth + 1, : border_depth + 1, : edge_depth + 1], _ZONE_QUANTILE, axis=0)
    capped = np.ix_(*(np.minimum(np.arange(DEPTHS), last) for last in (border_depth, border_depth, edge_depth)))
    return np.asarray(((highs / highs[-1, -1, -1]) ** _ZONE_POWER)[capped].reshape(ZONES, -1))
