"""Trace the regions of a map along the edges of their pixels, one tile at a time.

An outline runs with its region on the right, as seen on a screen, and is stored as the list of its corners. The corners
within one tile are linked into *chains*, which are written to a spool. The chains that are not closed within their tile
are then linked into rings in the same way.

Where a region touches itself at a point, the outline keeps to the side of the same outside pixel. No ring then meets
itself, as a valid polygon requires.
"""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from spirula.aliases import Array, Box
from spirula.maps.components import NO_REGION, Components
from spirula.maps.graphs import NO_SUCCESSOR, follow
from spirula.maps.spool import Spool

_EAST, _SOUTH, _WEST, _NORTH = _HEADINGS = range(4)  # each is a right turn from the one before
_POSITION_BITS = 30
_POINT_BYTES = 8
_POINTS_AT_A_TIME = 1 << 16

# A chain's record: where its points lie in the spool, its region, its least y, and whether it is its ring's first.
_CHAIN = np.dtype(
    [("start", np.int64), ("size", np.int32), ("region", np.int32), ("top", np.int32), ("opens_ring", bool)]
)


class Rings(NamedTuple):
    """Some whole rings, one after the other."""

    points: Array  # rows of x and y; the last of each ring repeats its first
    bounds: Array  # where each ring starts, and where the last one ends
    is_outer: Array  # whether each ring is a region's outer one, rather than a hole


class Outlines:
    """The rings of all the regions of a map."""

    def __init__(self, components: Components) -> None:
        self._spool = Spool()
        chains = self._link(components)
        # An outer ring reaches higher than its holes. The sort is stable, so a ring's chains stay in order.
        order = np.lexsort((chains["top"], chains["region"]))
        self._starts, self._sizes = chains["start"][order], chains["size"][order]
        self._first_chains = np.flatnonzero(np.append(chains["opens_ring"][order], True))
        self._regions = chains["region"][order[self._first_chains[:-1]]]
        self._is_outer = np.diff(self._regions, prepend=np.int32(NO_REGION)) != 0

    def rings(self, region: int) -> Iterator[Array]:
        """Yield a region's outer ring and then its holes. Each has rows of x and y, and ends where it starts."""
        for ring in range(*self._regions.searchsorted(np.array([region, region + 1], np.int32))):
            points = self._points(ring, ring + 1)
            yield np.concatenate([points, points[:1]])

    def batches(self) -> Iterator[Rings]:
        """Yield the rings of every region in turn, in batches of about `_POINTS_AT_A_TIME` points."""
        counts = np.add.reduceat(self._sizes, self._first_chains[:-1], dtype=np.int64) // _POINT_BYTES
        firsts = np.flatnonzero(np.diff(np.cumsum(counts) // _POINTS_AT_A_TIME, prepend=-1))
        for first, after in itertools.pairwise([*firsts, len(counts)]):
            points, bounds = self._points(first, after), np.r_[0, np.cumsum(counts[first:after])]
            closed = np.insert(points, bounds[1:], points[bounds[:-1]], axis=0)
            yield Rings(closed, bounds + np.arange(len(bounds)), self._is_outer[first:after])

    def _points(self, first_ring: int, after_ring: int) -> Array:
        chains = slice(self._first_chains[first_ring], self._first_chains[after_ring])
        parts = map(self._spool.read, self._starts[chains].tolist(), self._sizes[chains].tolist(), strict=True)
        return np.frombuffer(b"".join(parts), np.int32).reshape(-1, 2)

    def _link(self, components: Components) -> Array:
        """Return the records of all the chains, ring by ring. The `top` of each is that of its whole ring."""
        closed = []
        unclosed = [np.empty(0, _CHAIN)]
        ends = [np.empty((2, 0), np.int64)]
        for window in components.windows:
            chains, is_closed, keys = self._trace(components.numbers(window), window)
            closed.append(chains[is_closed])
            unclosed.append(chains[~is_closed])
            ends.append(keys[:, ~is_closed])
        order, bounds = follow(_successors(*np.hstack(ends)))
        linked = np.concatenate(unclosed)[order]
        linked["top"] = np.minimum.reduceat(linked["top"], bounds[:-1]).repeat(np.diff(bounds))
        linked["opens_ring"][bounds[:-1]] = True
        return np.concatenate([*closed, linked])

    def _trace(self, numbers: Array, window: Box) -> tuple[Array, Array, Array]:
        """Write a window's chains to the spool.

        Returns their records, whether each is closed, and two rows with the `_keys` of their ends and of their starts.
        """
        regions, x, y, heading_in, heading_out = _corners(numbers, window)
        arrivals, departures = _keys(x, y, heading_in), _keys(x, y, heading_out)
        successors = _successors(departures, arrivals)
        order, bounds = follow(successors)
        start = self._spool.append(np.column_stack([x[order], y[order]]).astype(np.int32).tobytes())
        firsts, lasts = order[bounds[:-1]], order[bounds[1:] - 1]
        chains = np.empty(len(firsts), _CHAIN)
        chains["start"] = start + bounds[:-1] * _POINT_BYTES
        chains["size"] = np.diff(bounds) * _POINT_BYTES
        chains["region"] = regions[firsts]
        chains["top"] = np.minimum.reduceat(y[order], bounds[:-1])
        is_closed = successors[lasts] == firsts
        chains["opens_ring"] = is_closed
        return chains, is_closed, np.stack([departures[lasts], arrivals[firsts]])


def _corners(numbers: Array, window: Box) -> Array:
    """Return five rows: each corner's region, its x and y, and the outline's headings into it and out of it."""
    across, down = numbers[:, 1:] != numbers[:, :-1], numbers[1:] != numbers[:-1]
    may_turn = (across[1:] | across[:-1]) & (down[:, 1:] | down[:, :-1])
    rows, columns = np.divmod(np.flatnonzero(may_turn), may_turn.shape[1])
    # The four pixels around each point, clockwise from the one that lies ahead on the right when heading east.
    around = [numbers[rows + row, columns + column] for row, column in [(1, 1), (1, 0), (0, 0), (0, 1)]]
    x, y = columns + window[0] + 1, rows + window[1] + 1
    corners = []
    for heading in _HEADINGS:
        own, behind, diagonal, left = around[heading:] + around[:heading]
        turns_left = diagonal == own
        is_corner = (own != NO_REGION) & (left != own) & (turns_left | (behind != own))
        before = np.where(turns_left, heading + 1, heading - 1) % len(_HEADINGS)
        corners.append(np.stack([own, x, y, before, np.full_like(x, heading)])[:, is_corner])
    return np.hstack(corners)


def _keys(x: Array, y: Array, headings: Array) -> Array:
    """Return integers that sort points by heading, then by the grid line that they follow, and then along that line."""
    is_level = (headings == _EAST) | (headings == _WEST)
    line, along = np.where(is_level, y, x), np.where(is_level, x, y)
    along = np.where((headings == _EAST) | (headings == _SOUTH), along, (1 << _POSITION_BITS) - 1 - along)
    return np.asarray((headings << _POSITION_BITS | line) << _POSITION_BITS | along)


def _successors(departures: Array, arrivals: Array) -> Array:
    """Return the index of the next arrival along each departure's line, or NO_SUCCESSOR.

    That is always the right one, because two edges with the same heading never overlap.
    """
    order = np.argsort(arrivals)
    following = np.append(order, NO_SUCCESSOR)[np.searchsorted(arrivals[order], departures, "right")]
    return np.where(arrivals[following] >> _POSITION_BITS == departures >> _POSITION_BITS, following, NO_SUCCESSOR)
