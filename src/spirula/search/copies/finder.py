"""List the duplicates and the near-duplicates of an index, as its files are now."""

import itertools
from collections import defaultdict
from functools import cached_property
from pathlib import Path

import numpy as np

from spirula.aliases import Progress
from spirula.search.copies import groups, records
from spirula.search.copies.comparison import Edits
from spirula.search.copies.discovery import Discovery
from spirula.search.copies.files import present_files, without_links
from spirula.search.copies.groups import Copy, Version
from spirula.search.copies.pictures import Traits
from spirula.search.copies.verifier import Verifier
from spirula.search.store import Store
from spirula.threads import thread_count


class DuplicateFinder:
    """Searches the images that are new to the index when it is created. Its methods then list the groups."""

    def __init__(self, store: Store, jobs: int | None, progress: Progress | None) -> None:
        threads = thread_count(jobs)
        progress = progress or (lambda *step: None)
        self._store = store
        self._files = present_files(store)
        records.prepare(store)
        self._verifier = Verifier(store, self._files, threads, progress)
        discovery = Discovery(store, self._files, self._verifier, threads, progress)
        discovery.run()
        self._ids = discovery.ids

    def copies(self) -> list[list[Copy]]:
        found = (groups.as_copies(group) for group in self._groups)
        return sorted(group for group in found if len(group) > 1)

    def similar(self) -> list[list[Path]]:
        """Return the groups of near-duplicates. A group of copies appears there once, as its best file."""
        best_ids = {version.id: group[0][0].id for group in self._groups for version, _ in group}
        best = {group[0][0].id: groups.as_copies(group)[0].path for group in self._groups}
        pairs = (
            (best_ids.get(one, one), best_ids.get(other, other))
            for one, other in records.near_duplicates(self._store)
            if one in self._files and other in self._files
        )
        found = ([best.get(n) or Path(self._files[n][0].path) for n in each] for each in groups.components(pairs))
        return sorted(sorted(paths) for paths in found if len(paths) > 1)

    @cached_property
    def _groups(self) -> list[list[tuple[Version, Edits]]]:
        """The groups of copies, as `groups.split` gives them. A group may have only one file."""
        links: dict[int, dict[int, Edits]] = defaultdict(dict)
        for (one, other), edits in self._verifier.copies().items():
            links[one][other], links[other][one] = edits, edits.reversed()
        families = groups.components(self._verifier.copies())
        families += [[n] for n in self._ids.tolist() if len(self._files[n]) > 1 and n not in links]
        ids = np.array(sorted(itertools.chain(*families)), np.int64)
        fingerprints = records.load_fingerprints(self._store, ids)
        rows = {number: row for row, number in enumerate(ids.tolist())}

        def version(number: int) -> Version:
            height, width = fingerprints["shape"][rows[number]].tolist()
            traits = self._verifier.traits.get(number, Traits())
            return Version(number, without_links(self._files[number]), (height, width), traits)

        def verify(pairs: list[tuple[int, int]]) -> None:
            self._verifier.compare(ids, self._verifier.align_unverified(ids, fingerprints, pairs))

        def verified_edits(one: int, other: int) -> Edits | None:
            verify([(rows[one], rows[other])])
            return self._verifier.edits(one, other)

        ordered = [groups.best_first(list(map(version, family)), links) for family in families]
        # These are nearly all the pairs that `split` asks about, and as one batch they are compared in parallel.
        verify([(rows[family[0].id], rows[each.id]) for family in ordered for each in family[1:]])
        return [group for family in ordered for group in groups.split(family, verified_edits)]
