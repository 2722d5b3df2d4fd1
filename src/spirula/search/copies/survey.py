"""The duplicates and the near-twins of an index, as its files are now."""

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
from spirula.search.copies.judge import Judge
from spirula.search.copies.pictures import Traits
from spirula.search.store import Store
from spirula.threads import thread_count


class Survey:
    def __init__(self, store: Store, jobs: int | None, progress: Progress | None) -> None:
        threads, progress = thread_count(jobs), progress or (lambda *step: None)
        self._store, self._files = store, present_files(store)
        records.prepare(store)
        self._judge = Judge(store, self._files, threads, progress)
        discovery = Discovery(store, self._files, self._judge, threads, progress)
        discovery.run()
        self._ids = discovery.ids

    def copies(self) -> list[list[Copy]]:
        found = (groups.listed(group) for group in self._groups)
        return sorted(group for group in found if len(group) > 1)

    def similar(self) -> list[list[Path]]:
        """A group of copies appears once, as its best file."""
        keepers = {version.id: group[0][0].id for group in self._groups for version, _ in group}
        best = {group[0][0].id: groups.listed(group)[0].path for group in self._groups}
        pairs = (
            (keepers.get(one, one), keepers.get(other, other))
            for one, other in records.near_twins(self._store)
            if one in self._files and other in self._files
        )
        found = ([best.get(n) or Path(self._files[n][0].path) for n in each] for each in groups.components(pairs))
        return sorted(sorted(paths) for paths in found if len(paths) > 1)

    @cached_property
    def _groups(self) -> list[list[tuple[Version, Edits]]]:
        links: dict[int, dict[int, Edits]] = defaultdict(dict)
        for (one, other), edits in self._judge.copies().items():
            links[one][other], links[other][one] = edits, edits.reversed()
        families = groups.components(self._judge.copies())
        families += [[n] for n in self._ids.tolist() if len(self._files[n]) > 1 and n not in links]
        ids = np.array(sorted(itertools.chain(*families)), np.int64)
        prints, rows = records.fingerprints(self._store, ids), dict(zip(ids.tolist(), itertools.count()))

        def version(number: int) -> Version:
            height, width = prints["shape"][rows[number]].tolist()
            traits = self._judge.traits.get(number, Traits())
            return Version(number, without_links(self._files[number]), (height, width), traits)

        def settle(pairs: list[tuple[int, int]]) -> None:
            self._judge.compare(ids, self._judge.lay_over_unknown(ids, prints, pairs))

        def settled(one: int, other: int) -> Edits | None:
            settle([(rows[one], rows[other])])
            return self._judge.edits(one, other)

        ordered = [groups.best_first(list(map(version, family)), links) for family in families]
        # These are nearly all the pairs that `split` asks about, and here they are compared on every thread.
        settle([(rows[family[0].id], rows[each.id]) for family in ordered for each in family[1:]])
        return [group for family in ordered for group in groups.split(family, settled)]
