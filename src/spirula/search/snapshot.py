"""One state of an index, made ready to answer queries."""

import json
import os
from collections.abc import Iterable
from functools import cached_property

import numpy as np

from spirula.aliases import Array, Metric
from spirula.errors import SpirulaError
from spirula.metrics import pairwise
from spirula.search import roots, shortlist, vectors
from spirula.search.shortlist import Shortlist
from spirula.search.store import Store
from spirula.search.vectors import Block

_SPARE_CANDIDATES = 80  # beyond those wanted, to make up for the shortlist's rough distances
_LONGEST_SHORTLIST = 5000


class Snapshot:
    """Valid while the store's `edition` is the one it was made in."""

    def __init__(self, store: Store) -> None:
        self.store = store
        self.edition = store.edition()
        self.folders = roots.locate(store)
        self.count: int = store.value("SELECT count(*) FROM vectors")
        self.size = vectors.vector_size(store)

    def closest(self, query: Array, metric: Metric, wanted: int) -> tuple[Block, Array]:
        """The `wanted` nearest vectors and any that tie with the last, in no order, and their distances."""
        if self.count and len(query) != self.size:
            raise SpirulaError(
                f"the query has {len(query)} values and the index holds {self.size}: "
                "describe it with the index's own descriptor, as in describe(images, index.descriptor)"
            )
        kept, distances = Block(np.empty(0, np.int64), np.empty((0, len(query)), np.float32)), np.empty(0)
        for block in self._candidates(query, metric, wanted):
            found = np.concatenate([distances, pairwise(query, block.matrix, metric)[0]])
            near = found <= np.partition(found, wanted - 1)[wanted - 1] if len(found) > wanted else found == found
            old, new = near[: len(distances)], near[len(distances) :]
            kept = Block(*(np.concatenate([mine[old], theirs[new]]) for mine, theirs in zip(kept, block, strict=True)))
            distances = found[near]
        return kept, distances

    def paths(self, ids: Array) -> list[list[str]]:
        """The sorted paths of the files that have each vector."""
        found: dict[int, list[str]] = {number: [] for number in ids.tolist()}
        query = "SELECT vector, folder, path FROM images WHERE vector IN (SELECT value FROM json_each(?))"
        tops = {folder: os.path.join(root, "") for folder, root in self.folders.items()}
        for number, folder, path in self.store.rows(query, json.dumps(list(found))):
            if folder not in tops or not isinstance(path, bytes):
                raise self.store.damaged("a path has changed")
            found[number].append(tops[folder] + roots.decode(path))
        return [sorted(paths) for paths in found.values()]

    @cached_property
    def shortlist(self) -> Shortlist | None:
        return Shortlist.load(self.store) if shortlist.is_large(self.count, self.size) else None

    @cached_property
    def in_memory(self) -> Block | None:
        """Every vector, if they are few enough."""
        if self.count * self.size > shortlist.EXACT_VALUES:
            return None
        ids, matrix, filled = np.empty(self.count, np.int64), np.empty((self.count, self.size), np.float32), 0
        for block in vectors.blocks(self.store):
            rows = slice(filled, filled := filled + len(block.ids))
            ids[rows], matrix[rows] = block
        return Block(ids[:filled], matrix[:filled])

    def _candidates(self, query: Array, metric: Metric, wanted: int) -> Iterable[Block]:
        if self.in_memory is not None:
            yield from [self.in_memory] if len(self.in_memory.ids) else []
            return
        covered = 0
        if metric == "l2" and wanted <= _LONGEST_SHORTLIST and self.shortlist is not None:
            ids = self.shortlist.propose(query[np.newaxis], wanted + max(_SPARE_CANDIDATES, wanted // 4))[1][0]
            proposed = vectors.by_id(self.store, ids)
            if len(proposed.ids) >= wanted:
                covered = self.shortlist.last_vector
                yield proposed
        yield from vectors.blocks(self.store, after=covered)
