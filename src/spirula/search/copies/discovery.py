"""Find the copies of the images that are new since the last search, and store the results in the index."""

import itertools
import logging
from collections import Counter
from contextlib import suppress

import numpy as np

from spirula.aliases import Array, Progress
from spirula.errors import SpirulaError
from spirula.images.display import as_picture
from spirula.images.raster import open_image
from spirula.search.copies import candidates, clusters, groups, records
from spirula.search.copies.comparison import LEAST_SPAN
from spirula.search.copies.files import File
from spirula.search.copies.fingerprints import SOURCE_SIDE, fingerprint
from spirula.search.copies.verifier import Verifier
from spirula.search.store import Store
from spirula.threads import in_order

log = logging.getLogger(__name__)

_NEAR_DUPLICATE = 0.8  # two images are near-duplicates from this correlation of their thumbnails
_TIGHT = 0.97  # from this one the pair is tight: its thumbnails can hardly be told apart
_EDGE_ERROR = 0.008  # the fraction of a side by which aligning thumbnails may misplace an edge
_COMPARED = 4  # the number of best parts whose pixels are compared with each whole
_SMALLEST_CLUSTER = 3
_BATCH = 256


class Discovery:
    """One incremental search for copies. `ids` are those of the present files that have a fingerprint, ascending."""

    def __init__(
        self, store: Store, files: dict[int, list[File]], verifier: Verifier, threads: int, progress: Progress
    ) -> None:
        self._store = store
        self._files = files
        self._verifier = verifier
        self._threads = threads
        self._progress = progress
        self.ids = np.intersect1d(np.array(list(files), np.int64), self._make_fingerprints())

    def _make_fingerprints(self) -> Array:
        """Compute the fingerprints that the index lacks, and return the ids of all images that have one."""

        def make(number: int) -> bytes | SpirulaError:
            try:
                raster = open_image(self._files[number][0].path)
                return fingerprint(as_picture(raster, 4 * SOURCE_SIDE).values, raster.level_shapes[0])
            except SpirulaError as problem:
                return problem

        stored = records.with_fingerprints(self._store)
        missing = sorted(self._files.keys() - set(stored.tolist()))
        if not missing:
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
        """Propose and verify pairs for every image that has not been searched yet."""
        done, linked = records.searched(self._store), self._link_counts()
        # An image that has lost a copy is searched anew, since it may have been linked to others only through that one.
        is_new = np.array([n not in done or linked[n] < done[n] for n in self.ids.tolist()], bool)
        if not is_new.any():
            return
        fingerprints = records.load_fingerprints(self._store, self.ids)
        fresh = self.ids[is_new]
        is_active = np.ones(len(self.ids), bool)
        sizes: dict[int, int] = {}  # the size of each cluster in the last round, by its first row
        while is_new.any():
            self._verifier.compare(self.ids, self._proposals(fingerprints, is_new, is_active), skip_linked=True)
            # The images of a cluster fill each other's lists of neighbours, which hides any copies outside it. So each
            # cluster that has grown is searched again in the next round, represented by its largest image.
            is_changed, is_new = is_new, np.zeros_like(is_new)
            for rows in self._clusters():
                if is_changed[rows].any() and len(rows) > sizes.get(rows[0], 0):
                    sizes[rows[0]] = len(rows)
                    is_active[rows] = False
                    representative = rows[fingerprints["shape"][rows].prod(axis=1).argmax()]
                    is_active[representative] = is_new[representative] = True
        self._search_clusters(fingerprints, np.isin(self.ids, fresh))
        # An image that is absent or could not be read is left unmarked, so that a later search takes it up.
        linked = self._link_counts()
        finished = [(number, linked[number]) for number in fresh.tolist() if number not in self._verifier.unread]
        records.save(self._store, done=finished, undone=done.keys() - self._files.keys())

    def _clusters(self) -> list[Array]:
        """Return the rows of each set of images that are connected by being copies or tight pairs."""
        present = set(self.ids.tolist())
        pairs = filter(
            present.issuperset, [*self._verifier.copies(), *records.near_duplicates(self._store, only_tight=True)]
        )
        return [self.ids.searchsorted(each) for each in groups.components(pairs) if len(each) >= _SMALLEST_CLUSTER]

    def _search_clusters(self, fingerprints: Array, is_fresh: Array) -> None:
        """Search within each cluster that has a new image, since thumbnails cannot pick out its copies there."""
        families = {number: each[0] for each in groups.components(self._verifier.copies()) for number in each}

        def read(row: int) -> Array | None:
            with suppress(SpirulaError):
                return as_picture(open_image(self._files[self.ids[row]][0].path), 2 * clusters.SIDE).values
            return None

        for rows in self._clusters():
            if not is_fresh[rows].any():
                continue
            by_size = rows[fingerprints["shape"][rows].prod(axis=1).argsort(kind="stable")].tolist()
            largest = {families.get(self.ids[row], self.ids[row]): row for row in by_size}  # of each family of copies
            if len(largest) <= _COMPARED:
                pairs = list(itertools.combinations(largest.values(), 2))
            else:
                likely = clusters.likely_pairs(fingerprints, rows, read, self._threads)
                pairs = [(one, other) for one, other in likely if is_fresh[one] or is_fresh[other]]
            aligned = self._verifier.align_unverified(self.ids, fingerprints, pairs)
            self._verifier.compare(self.ids, _nested(aligned), skip_linked=True)

    def _link_counts(self) -> Counter[int]:
        """Count the verified copies of each image."""
        return Counter(itertools.chain(*self._verifier.copies()))

    def _proposals(self, fingerprints: Array, is_new: Array, is_active: Array) -> Array:
        """Return the pairs that involve a new image and are worth verifying, and store all near-duplicates."""
        new, old, everyone = map(np.flatnonzero, (is_new, is_active & ~is_new, is_active))
        found = [np.empty(0, candidates.PAIR)]
        for wholes, parts in ((new, everyone), (old, new)):
            for pairs in candidates.propose(fingerprints, wholes, parts, self._threads):
                found.append(pairs[pairs["score"] >= _NEAR_DUPLICATE])
                if len(pairs):
                    self._progress("Looking for copies", int(wholes.searchsorted(pairs["whole"][-1])) + 1, len(wholes))
        pairs = np.concatenate(found)
        near_duplicates = np.c_[np.sort(self.ids[np.c_[pairs["whole"], pairs["part"]]]), pairs["score"] >= _TIGHT]
        records.save(self._store, near_duplicates=near_duplicates.tolist())
        pairs = _nested(pairs)
        # Among colourways of one pattern, prefer those of the nearest colour.
        tints = np.linalg.norm(fingerprints["chroma"][pairs["whole"]] - fingerprints["chroma"][pairs["part"]], axis=1)
        pairs["score"] -= np.minimum(tints, 30) / 1000
        return candidates.best_of_each(pairs, _COMPARED)


def _nested(pairs: Array) -> Array:
    """Keep the pairs in which one picture seems to show all of the other, and not much more."""
    margins = np.c_[pairs["box"][:, :2], 1 - pairs["box"][:, 2:]]
    spans = pairs["box"][:, 2:] - pairs["box"][:, :2]
    edge = _EDGE_ERROR + (1 - pairs["score"]) / 10
    is_nested = (margins.min(axis=1) > -edge) | (margins.max(axis=1) < edge)
    return np.asarray(pairs[is_nested & (spans.min(axis=1) > LEAST_SPAN) & (spans.max(axis=1) < 1 / LEAST_SPAN)])
