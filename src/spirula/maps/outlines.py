"""Trace the regions of a map along the edges of their pixels, one tile at a time.

An outline runs with its region on the right, as seen on a screen, and is listed by its corners. The corners within a
tile are linked into *chains*, which are put aside, and the chains are then linked into rings in the same way.

Where a region touches itself at a point, the outline keeps to the side of the same outside pixel. No ring then meets
itself, as a valid polygon requires.
"""

import itertools
from collections.abc import Iterator

import numpy as np

from spirula.aliases import Array, Box
from spirula.maps.components import NO_REGION, Components
from spirula.maps.graphs import NO_SUCCESSOR, follow
from spirula.maps.spool import Spool

_EAST, _SOUTH, _WEST, _NORTH = _HEADINGS = range(4)  # each is a right turn from the one before
_POSITION_BITS = 30
_POINT_BYTES = 8

_CHAIN = np.dtype(
    [("region", np.int32), ("top", np.int32), ("arrival", np.int64), ("departure", np.int64), ("span", np.int64, 2)]
)


class Outlines:
    def __init__(self, components: Components) -> None:
        self._spool = Spool()
        traced = [self._trace(components.numbers(window), window) for window in components.windows]
        chains = np.concatenate([np.empty(0, _CHAIN), *traced])
        traced.clear()
        order, self._first_chains = follow(_successors(chains["departure"], chains["arrival"]))
        self._spans = chains["span"][order]
        regions = chains["region"][order[self._first_chains[:-1]]]
        tops = np.minimum.reduceat(chains["top"][order], self._first_chains[:-1])
        self._rings = np.lexsort((tops, regions))  # an outer ring reaches higher than its holes
        self._first_rings = np.searchsorted(regions[self._rings], np.arange(len(components.measures) + 1))

    def rings(self, region: int) -> Iterator[Array]:
        """A region's outer ring and then its holes. Each has rows of x and y, of which the last repeats the first."""
        for ring in self._rings[self._first_rings[region] : self._first_rings[region + 1]]:
            spans = self._spans[self._first_chains[ring] : self._first_chains[ring + 1]].tolist()
            points = bytearray().join(itertools.starmap(self._spool.read, spans))
            yield np.frombuffer(points + points[:_POINT_BYTES], np.int32).reshape(-1, 2)

    def _trace(self, numbers: Array, window: Box) -> Array:
        """Put a window's chains aside, and return a record of each."""
        regions, x, y, heading_in, heading_out = _corners(numbers, window)
        arrivals, departures = _keys(x, y, heading_in), _keys(x, y, heading_out)
        order, bounds = follow(_successors(departures, arrivals))
        start = self._spool.append(np.column_stack([x[order], y[order]]).astype(np.int32).tobytes())
        firsts, lasts = order[bounds[:-1]], order[bounds[1:] - 1]
        chains = np.empty(len(firsts), _CHAIN)
        chains["region"], chains["arrival"], chains["departure"] = regions[firsts], arrivals[firsts], departures[lasts]
        chains["top"] = np.minimum.reduceat(y[order], bounds[:-1])
        chains["span"] = np.column_stack([start + bounds[:-1] * _POINT_BYTES, np.diff(bounds) * _POINT_BYTES])
        return chains


def _corners(numbers: Array, window: Box) -> Array:
    """Five rows: each corner's region, its x and y, and the outline's headings into it and out of it."""
    across, down = numbers[:, 1:] != numbers[:, :-1], numbers[1:] != numbers[:-1]
    may_turn = (across[1:] | across[:-1]) & (down[:, 1:] | down[:, :-1])
    rows, columns = np.divmod(np.flatnonzero(may_turn), may_turn.shape[1])
    # The four pixels round each point, clockwise from the one that lies ahead on the right when heading east.
    around = [numbers[rows + row, columns + column] for row, column in [(1, 1), (1, 0), (0, 0), (0, 1)]]
    x, y, corners = columns + window[0] + 1, rows + window[1] + 1, []
    for heading in _HEADINGS:
        own, behind, diagonal, left = around[heading:] + around[:heading]
        turns_left = diagonal == own
        is_corner = (own != NO_REGION) & (left != own) & (turns_left | (behind != own))
        before = np.where(turns_left, heading + 1, heading - 1) % len(_HEADINGS)
        corners.append(np.stack([own, x, y, before, np.full_like(x, heading)])[:, is_corner])
    return np.hstack(corners)


def _keys(x: Array, y: Array, headings: Array) -> Array:
    """Numbers that sort points by heading, then by the grid line that they follow, and then by how far along it."""
    is_level = (headings == _EAST) | (headings == _WEST)
    line, along = np.where(is_level, y, x), np.where(is_level, x, y)
    along = np.where((headings == _EAST) | (headings == _SOUTH), along, (1 << _POSITION_BITS) - 1 - along)
    return np.asarray((headings << _POSITION_BITS | line) << _POSITION_BITS | along)


def _successors(departures: Array, arrivals: Array) -> Array:
    """For each departure, the next arrival along its line, or NO_SUCCESSOR. Edges of one heading never overlap."""
    order = np.argsort(arrivals)
    following = np.append(order, NO_SUCCESSOR)[np.searchsorted(arrivals[order], departures, "right")]
    return np.where(arrivals[following] >> _POSITION_BITS == departures >> _POSITION_BITS, following, NO_SUCCESSOR)
