"""Verify proposed pairs by comparing their pixels, on threads, and store each result in the index."""

import logging
import time
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np

from spirula.aliases import Array, Progress
from spirula.errors import SpirulaError
from spirula.memory import keep_freed_blocks
from spirula.recent import Recent
from spirula.search.copies import candidates, groups, records
from spirula.search.copies.comparison import Edits, compare
from spirula.search.copies.files import File
from spirula.search.copies.pictures import Picture, read_picture
from spirula.search.copies.records import Pair
from spirula.search.store import Store
from spirula.threads import in_order, limiting_libraries

log = logging.getLogger(__name__)

type Task = tuple[int, int, int, Array]  # the ids of a whole and a part, the part's turn, and its approximate box

_CACHED_BYTES = 1 << 27
_COMMIT_SECONDS = 1


class Verifier:
    """The results of all comparisons so far, and the means to make more.

    `traits` has those of every picture that has been compared. `unread` has the ids of both files of each pair that
    could not be read.
    """

    def __init__(self, store: Store, files: dict[int, list[File]], threads: int, progress: Progress) -> None:
        self._store = store
        self._files = files
        self._threads = threads
        self._progress = progress
        self._results = records.comparisons(store)
        self.traits = records.traits(store)
        self.unread: set[int] = set()
        self._cache = Recent(_CACHED_BYTES, _size)

    def _is_compared(self, one: int, other: int) -> bool:
        return _pair(one, other) in self._results

    def edits(self, one: int, other: int) -> Edits | None:
        """Return the edits from one image to another, or None unless they are known to be copies."""
        return _in_order_of_ids(self._results.get(_pair(one, other)), one, other)

    def copies(self) -> dict[Pair, Edits]:
        """Return the verified pairs of copies of which both files are present."""
        files = self._files
        return {pair: edits for pair, edits in self._results.items() if edits and pair[0] in files and pair[1] in files}

    def align_unverified(self, ids: Array, fingerprints: Array, rows: list[tuple[int, int]]) -> Array:
        """Align those pairs of `rows` that have not been compared yet, and return them as `compare` takes them."""
        unknown = [(one, other) for one, other in rows if not self._is_compared(int(ids[one]), int(ids[other]))]
        return np.array([candidates.align_pair(fingerprints, *each)[0] for each in unknown], candidates.PAIR)

    def compare(self, ids: Array, pairs: Array, skip_linked: bool = False) -> None:
        """Compare the pixels of each pair that has no result yet. `pairs` hold indices into `ids`.

        With `skip_linked`, two files that are already connected through other copies are not compared.
        """
        tasks = [(int(ids[each["whole"]]), int(ids[each["part"]]), int(each["turn"]), each["box"]) for each in pairs]
        if not tasks:
            return
        keep_freed_blocks()
        families = self._families if skip_linked else None
        begun: set[Pair] = set()

        def is_needed(task: Task) -> bool:
            pair = _pair(*task[:2])
            if pair in begun or self._is_compared(*pair) or (families is not None and families.connected(*pair)):
                return False
            begun.add(pair)
            return True

        numbered = ((done, task) for done, task in enumerate(_in_cache_order(tasks), 1) if is_needed(task))
        fresh: list[Pair] = []
        committed = time.monotonic()
        with limiting_libraries(1 if self._threads > 1 and len(tasks) > 1 else self._threads):
            for done, pair, outcome in in_order(self._compare, numbered, min(self._threads, len(tasks))):
                if isinstance(outcome, SpirulaError):
                    log.warning("not compared: %s", outcome)
                    self.unread.update(pair)
                    continue
                self._results[pair] = outcome
                fresh.append(pair)
                if outcome and families is not None:
                    families.merge(*pair)
                if time.monotonic() - committed > _COMMIT_SECONDS:
                    self._commit(fresh)
                    fresh, committed = [], time.monotonic()
                self._progress("Comparing", done, len(tasks))
        self._commit(fresh)
        self._progress("Comparing", len(tasks), len(tasks))

    @cached_property
    def _families(self) -> Any:
        return groups.disjoint_sets(self.copies(), self._files)

    def _commit(self, pairs: list[Pair]) -> None:
        seen = [(number, self.traits[number]) for pair in pairs for number in pair]
        records.save(self._store, compared=[(pair, self._results[pair]) for pair in pairs], seen=seen)

    def _compare(self, numbered: tuple[int, Task]) -> tuple[int, Pair, Edits | SpirulaError | None]:
        done, (whole, part, turn, box) = numbered
        try:
            found = compare(self._picture(whole), self._picture(part), turn, box)
        except SpirulaError as problem:
            return done, _pair(whole, part), problem
        return done, _pair(whole, part), _in_order_of_ids(found, whole, part)

    def _picture(self, number: int) -> Picture:
        if (picture := self._cache.get(number)) is None:
            picture = read_picture(self._files[number][0].path)
            self.traits[number] = picture.traits
            self._cache.put(number, picture)
        return picture


def _pair(one: int, other: int) -> Pair:
    return min(one, other), max(one, other)


def _in_order_of_ids(edits: Edits | None, one: int, other: int) -> Edits | None:
    """Reverse the edits if `one` is the higher id, since stored edits always lead from the lower id to the higher."""
    return edits if edits is None or one < other else edits.reversed()


def _size(picture: Picture) -> int:
    """Estimate a picture's bytes in memory. The factor of 2 is for its raster, which holds decoded pixels too."""
    return 1 << 20 if picture.pixels is None else 2 * picture.pixels.nbytes * picture.raster.dtype.itemsize


def _in_cache_order(tasks: list[Task]) -> Iterator[Task]:
    """Yield each whole's tasks, and soon after them those of its parts, while their pixels are still cached."""
    own: dict[int, list[Task]] = defaultdict(list)
    for task in tasks:
        own[task[0]].append(task)
    waiting = list(reversed(own))
    while waiting:
        found = own.pop(waiting.pop(), [])
        yield from found
        waiting += [task[1] for task in found]
