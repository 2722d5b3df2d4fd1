"""Find the copies of the images that are new since the last search, and keep what is found in the index."""

import itertools
import logging
from collections import Counter
from contextlib import suppress

import numpy as np

from spirula.aliases import Array, Progress
from spirula.errors import SpirulaError
from spirula.images.display import as_picture
from spirula.images.raster import open_image
from spirula.search.copies import candidates, crowds, groups, records
from spirula.search.copies.comparison import LEAST_SPAN
from spirula.search.copies.files import File
from spirula.search.copies.fingerprints import SOURCE_SIDE, fingerprint
from spirula.search.copies.judge import Judge
from spirula.search.store import Store
from spirula.threads import in_order

log = logging.getLogger(__name__)

_ALIKE, _TIGHT = 0.8, 0.97  # the correlations from which two thumbnails are near-twins, and hardly to be told apart
_ROUGH_EDGE = 0.008  # of a side, by which thumbnails may misplace an edge
_COMPARED = 4  # of its likeliest parts, with each whole
_CROWD = 3  # images
_BATCH = 256


class Discovery:
    def __init__(
        self, store: Store, files: dict[int, list[File]], judge: Judge, threads: int, progress: Progress
    ) -> None:
        self._store, self._files, self._judge, self._threads, self._progress = store, files, judge, threads, progress
        self.ids = np.intersect1d(np.array(list(files), np.int64), self._make_fingerprints())

    def _make_fingerprints(self) -> Array:
        """Make those that an older index lacks, and return the ids of all that have one."""

        def make(number: int) -> bytes | SpirulaError:
            try:
                raster = open_image(self._files[number][0].path)
                return fingerprint(as_picture(raster, 4 * SOURCE_SIDE).values, raster.level_shapes[0])
            except SpirulaError as problem:
                return problem

        stored = records.with_fingerprints(self._store)
        if not (missing := sorted(self._files.keys() - set(stored.tolist()))):
            return stored
        outcomes = enumerate(zip(missing, in_order(make, missing, self._threads), strict=True), 1)
        for batch in itertools.batched(outcomes, _BATCH, strict=False):
            with self._store.transaction(write=self._store.is_writable):
                for _, (number, outcome) in batch:
                    if isinstance(outcome, SpirulaError):
                        log.warning("skipped %s", outcome)
                    else:
                        records.add_fingerprint(self._store, number, outcome)
            self._progress("Reading", batch[-1][0], len(missing))
        return records.with_fingerprints(self._store)

    def run(self) -> None:
        done, linked = records.searched(self._store), self._link_counts()
        # An image that has lost a copy is searched anew, since it may have been linked to others only through that one.
        is_new = np.array([n not in done or linked[n] < done[n] for n in self.ids.tolist()], bool)
        if not is_new.any():
            return
        prints, is_open = records.fingerprints(self._store, self.ids), np.ones(len(self.ids), bool)
        fresh, sizes = self.ids[is_new], dict[int, int]()
        while is_new.any():
            self._judge.compare(self.ids, self._proposals(prints, is_new, is_open), skip_linked=True)
            # The images of a crowd are each other's nearest. So one stands for each grown crowd in a further round.
            is_changed, is_new = is_new, np.zeros_like(is_new)
            for rows in self._crowds():
                if is_changed[rows].any() and len(rows) > sizes.get(rows[0], 0):
                    sizes[rows[0]], is_open[rows] = len(rows), False
                    standing = rows[prints["shape"][rows].prod(axis=1).argmax()]
                    is_open[standing] = is_new[standing] = True
        self._sort_crowds(prints, np.isin(self.ids, fresh))
        # An image that was not there to be compared, or could not be read, has its turn in a later search.
        linked = self._link_counts()
        finished = [(number, linked[number]) for number in fresh.tolist() if number not in self._judge.unread]
        records.keep(self._store, done=finished, undone=done.keys() - self._files.keys())

    def _crowds(self) -> list[Array]:
        """The rows of each set of images that copies and tight pairs link."""
        present = set(self.ids.tolist())
        pairs = filter(present.issuperset, [*self._judge.copies(), *records.near_twins(self._store, only_tight=True)])
        return [self.ids.searchsorted(each) for each in groups.components(pairs) if len(each) >= _CROWD]

    def _sort_crowds(self, prints: Array, is_fresh: Array) -> None:
        """Look closer where different pictures are so many that they may have hidden a new image's copies."""
        leaders = {number: each[0] for each in groups.components(self._judge.copies()) for number in each}

        def read(row: int) -> Array | None:
            with suppress(SpirulaError):
                return as_picture(open_image(self._files[self.ids[row]][0].path), 2 * crowds.SIDE).values
            return None

        for rows in filter(lambda rows: is_fresh[rows].any(), self._crowds()):
            by_size = rows[prints["shape"][rows].prod(axis=1).argsort(kind="stable")].tolist()
            largest = {leaders.get(self.ids[row], self.ids[row]): row for row in by_size}  # of each family of copies
            if len(largest) <= _COMPARED:
                pairs = list(itertools.combinations(largest.values(), 2))
            else:
                pairs = [
                    each
                    for each in crowds.likely_pairs(prints, rows, read, self._threads)
                    if is_fresh[list(each)].any()
                ]
            laid = self._judge.lay_over_unknown(self.ids, prints, pairs)
            self._judge.compare(self.ids, _nested(laid), skip_linked=True)

    def _link_counts(self) -> Counter[int]:
        return Counter(itertools.chain(*self._judge.copies()))

    def _proposals(self, prints: Array, is_new: Array, is_open: Array) -> Array:
        """The pairs with a new image in them whose pixels are worth comparing. All near-twins are recorded."""
        new, old, everyone = map(np.flatnonzero, (is_new, is_open & ~is_new, is_open))
        found = [np.empty(0, candidates.PAIR)]
        for wholes, parts in ((new, everyone), (old, new)):
            for pairs in candidates.propose(prints, wholes, parts, self._threads):
                found.append(pairs[pairs["score"] >= _ALIKE])
                if len(pairs):
                    self._progress("Looking for copies", int(wholes.searchsorted(pairs["whole"][-1])) + 1, len(wholes))
        pairs = np.concatenate(found)
        twins = np.c_[np.sort(self.ids[np.c_[pairs["whole"], pairs["part"]]]), pairs["score"] >= _TIGHT]
        records.keep(self._store, twins=twins.tolist())
        pairs = _nested(pairs)
        tints = np.linalg.norm(prints["chroma"][pairs["whole"]] - prints["chroma"][pairs["part"]], axis=1)
        pairs["score"] -= np.minimum(tints, 30) / 1000
        return candidates.best_of_each(pairs, _COMPARED)


def _nested(pairs: Array) -> Array:
    """Those in which one picture seems to show all of the other, and not much more."""
    margins, spans = np.c_[pairs["box"][:, :2], 1 - pairs["box"][:, 2:]], pairs["box"][:, 2:] - pairs["box"][:, :2]
    edge = _ROUGH_EDGE + (1 - pairs["score"]) / 10
    is_nested = (margins.min(axis=1) > -edge) | (margins.max(axis=1) < edge)
    return np.asarray(pairs[is_nested & (spans.min(axis=1) > LEAST_SPAN) & (spans.max(axis=1) < 1 / LEAST_SPAN)])
