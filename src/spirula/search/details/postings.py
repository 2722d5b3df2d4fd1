"""The inverted index, which proposes the images that share points with a query.

A point's *key* is the lowest bits of its code, and each key has a list of *postings*, one for each point with that key.
The lists are derived from the stored points, in segments of consecutive images. They stay in the file, and a query
reads only those that it needs. The newest images, up to a few thousand, are in no stored segment yet, so their lists
are built in memory.
"""

import itertools
import json
from collections.abc import Iterator
from functools import reduce
from typing import NamedTuple

import numpy as np

from spirula.aliases import Array, Progress
from spirula.kernels.postings import IMAGES, KEY_BITS, KEYS, TURNS, cast_votes, file_points
from spirula.memory import keep_freed_blocks
from spirula.search import vectors
from spirula.search.details import storage
from spirula.search.details.points import Points, stored_rows
from spirula.search.store import Store

PENDING_BYTES = 1 << 25  # a segment is stored once the points that are in none take more than this
SEGMENT_BYTES = 5 << 27  # the most bytes of points in a segment, whose postings then take 240 MB while it is built
_POSTING, _ID = np.dtype("<u8"), np.dtype("<i8")
# A list is cut at this multiple of the mean length. So common a key says little, and would slow every query.
_LONGEST_LIST = 12
_SHORT_LIST = 1024  # no list is cut shorter than this
_UNCERTAIN_BITS = 7  # this many of a key's least certain bits may be flipped to probe other lists
_PROBES = 3, 32  # the fewest and the most lists that are read for each point of a query
_READ_POSTINGS = 2_000_000  # the postings that one query aims to read, if all lists were of the mean length


class Segment(NamedTuple):
    ids: Array
    starts: Array  # where each key's list starts in `postings`, and then where the last one ends
    postings: Array


class InvertedIndex:
    """All the segments, stored and in memory. It is valid until the store changes."""

    def __init__(self, store: Store) -> None:
        self._store = store
        stored = _stored_segments(store)
        self._numbers = list(stored)
        waiting = _portions(store, max((int(ids[-1]) for ids, _ in stored.values()), default=0))
        self._recent = [_build(store, ids) for ids, _ in waiting]
        members = [*(ids for ids, _ in stored.values()), *(each.ids for each in self._recent)]
        self.ids = np.concatenate([np.empty(0, np.int64), *members])
        self._firsts = np.cumsum([0, *map(len, members)])[:-1]
        self._count = sum(count for _, count in stored.values()) + sum(len(each.postings) for each in self._recent)

    def votes(self, query: Points) -> Array:
        """Return, for each of `ids`, the weight of the query's points that match it at one common rotation."""
        keep_freed_blocks()
        probes = int(np.clip(_READ_POSTINGS * KEYS / (self._count * len(query.codes) + 1), *_PROBES))
        keys = _probes(query, probes)
        wanted = np.unique(keys)
        # For each point, segment and probe: where its list starts and ends among the postings that were read.
        spans = np.zeros((len(keys), len(self._firsts), keys.shape[1], 2), np.int64)
        pieces: list[bytes] = []
        filled = 0
        for position, lists in enumerate(self._read(wanted)):
            lengths = np.array([len(each) // _POSTING.itemsize for each in lists], np.int64)
            ends = filled + lengths.cumsum()
            spans[:, position] = np.stack([ends - lengths, ends], axis=1)[np.searchsorted(wanted, keys)]
            pieces += lists
            filled += int(lengths.sum())
        votes = np.zeros((len(self.ids), TURNS), np.float32)
        postings = np.frombuffer(b"".join(pieces), _POSTING)
        cast_votes(query.codes[:, 0].copy(), query.angle_bytes, spans, self._firsts, postings, votes)
        # The true rotation may fall between two bins, so each pair of adjacent bins is summed.
        return reduce(np.maximum, (votes[:, turn - 1] + votes[:, turn] for turn in range(TURNS)))

    def _read(self, keys: Array) -> Iterator[list[bytes]]:
        """Yield the lists of `keys`, for one segment at a time. A damaged list counts as empty."""
        query = (
            "SELECT coalesce((SELECT data FROM postings WHERE id = ? + value "
            "AND typeof(data) = 'blob' AND length(data) % 8 = 0), x'') FROM json_each(?)"
        )
        listed = json.dumps(keys.tolist())
        for number in self._numbers:
            yield [data for (data,) in self._store.rows(query, number << KEY_BITS, listed)]
        for _, starts, postings in self._recent:
            yield [
                postings[a:b].tobytes() for a, b in zip(starts[keys].tolist(), starts[keys + 1].tolist(), strict=True)
            ]


def refresh(store: Store, progress: Progress | None = None) -> None:
    """Store segments for the pending images, once there are enough of them.

    A last segment that is not full is rebuilt with them. So is any segment of which most images have been deleted, and
    every segment after it.
    """
    with store.transaction():
        stored = _stored_segments(store)
        present = vectors.all_ids(store)
        lasts = [0, *(int(ids[-1]) for ids, _ in stored.values())]
        is_due = sum(size for _, size in _portions(store, lasts[-1])) > PENDING_BYTES
    kept = len(stored)
    if stored and is_due and not _is_full(store, list(stored)[-1]):
        kept -= 1
    mostly_deleted = [number for number, (ids, _) in stored.items() if np.isin(ids, present).mean() < 0.5]
    kept = min([kept, *mostly_deleted])
    if kept == len(stored) and not is_due and len(stored) == store.value("SELECT count(*) FROM segments"):
        return
    with store.transaction(write=True):
        store.rows("DELETE FROM segments WHERE id >= ?", kept)
        store.rows("DELETE FROM postings WHERE id >= ?", kept << KEY_BITS)
    while _add_segment(store):
        if progress:
            done = np.count_nonzero(present <= store.value("SELECT max(last_vector) FROM segments"))
            progress("Filing details", int(done), len(present))


def _add_segment(store: Store) -> bool:
    """Store one more segment, or return False if too few images are pending.

    Each segment has a transaction of its own, so that an interruption loses only one.
    """
    with store.transaction(write=True) as database:
        number, after = store.rows("SELECT count(*), coalesce(max(last_vector), 0) FROM segments")[0]
        portions = _portions(store, after)
        if sum(size for _, size in portions) <= PENDING_BYTES:
            return False
        ids, starts, postings = _build(store, portions[0][0])
        summary = (number, int(ids[-1]), len(postings), len(portions) > 1, ids.astype(_ID).tobytes())
        database.execute("INSERT INTO segments VALUES (?, ?, ?, ?, ?)", summary)
        lists = enumerate(itertools.pairwise(starts.tolist()), number << KEY_BITS)
        database.executemany(
            "INSERT OR REPLACE INTO postings VALUES (?, ?)",
            ((key, postings[a:b].data) for key, (a, b) in lists if a < b),
        )
    return True


def _is_full(store: Store, number: int) -> bool:
    return bool(store.value("SELECT is_full FROM segments WHERE id = ?", number))


def _stored_segments(store: Store) -> dict[int, tuple[Array, int]]:
    """Map each segment's number to its images' ids and its count of postings, up to the first damaged one."""
    found: dict[int, tuple[Array, int]] = {}
    for number, last, count, data in store.rows("SELECT id, last_vector, postings, CAST(ids AS BLOB) FROM segments"):
        ids = np.frombuffer(data, _ID, len(data) // _ID.itemsize)
        if number != len(found) or ids[-1:].tolist() != [last] or (np.diff(ids) <= 0).any():
            break
        found[number] = ids, count
    return found


def _portions(store: Store, after: int) -> list[tuple[Array, int]]:
    """Divide the images whose ids are above `after` into segments, and return each one's ids and bytes of points."""
    rows = store.rows("SELECT vector, length(data) FROM points WHERE vector > ? ORDER BY vector", after)
    ids, sizes = np.array(rows, np.int64).reshape(-1, 2).T
    portions = []
    while len(ids):
        count = int(np.clip(np.searchsorted(sizes.cumsum(), SEGMENT_BYTES), 1, IMAGES))
        portions.append((ids[:count], int(sizes[:count].sum())))
        ids, sizes = ids[count:], sizes[count:]
    return portions


def _build(store: Store, ids: Array) -> Segment:
    """Build a segment. The points are read twice, to count and to insert them, so that they are never all in memory."""
    lengths = np.zeros(KEYS, np.int64)
    for _, data in storage.each_packed(store, ids):
        np.add.at(lengths, (stored_rows(data)["code"][:, 0] % KEYS).view(np.int64), 1)
    starts = np.concatenate([[0], lengths.clip(0, max(int(_LONGEST_LIST * lengths.mean()), _SHORT_LIST)).cumsum()])
    following, postings = starts[:-1].copy(), np.empty(starts[-1], _POSTING)
    for number, data in storage.each_packed(store, ids):
        rows, image = stored_rows(data), int(ids.searchsorted(number))
        file_points(rows["code"][:, 0].copy(), rows["angle"].copy(), image, starts[1:], following, postings)
    return Segment(ids, starts, postings)


def _probes(query: Points, count: int) -> Array:
    """Return, for each point, the `count` likeliest keys of its match: its own, then with uncertain bits flipped."""
    assert query.margins is not None
    uncertain = np.argsort(query.margins[:, :KEY_BITS], axis=1)[:, :_UNCERTAIN_BITS]
    choices = np.arange(1 << _UNCERTAIN_BITS) >> np.arange(_UNCERTAIN_BITS)[:, np.newaxis] & 1
    likeliest = np.argsort((np.take_along_axis(query.margins, uncertain, 1) + 0.05) @ choices, axis=1)[:, :count]
    flips = np.take_along_axis((1 << uncertain) @ choices, likeliest, 1)
    return np.asarray((query.codes[:, :1] % KEYS).astype(np.int64) ^ flips)
