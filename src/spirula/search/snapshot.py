"""One state of an index, made ready to answer queries."""

import json
import os
from collections.abc import Iterable
from functools import cached_property
from typing import NamedTuple

import numpy as np

from spirula.aliases import Array, FilePath, Metric
from spirula.errors import SpirulaError
from spirula.metrics import pairwise
from spirula.search import roots, shortlist, vectors
from spirula.search.details.points import Points
from spirula.search.details.postings import Lists
from spirula.search.shortlist import Shortlist
from spirula.search.store import Store
from spirula.search.vectors import Block

_SPARE_CANDIDATES = 80  # beyond those wanted, to make up for the shortlist's rough distances
_LONGEST_SHORTLIST = 20_000


class Selection(NamedTuple):
    """The part of an index that lies in one folder."""

    ids: Array
    prefixes: tuple[str, ...]  # of its paths, since a vector may have files elsewhere too


class Sketch(NamedTuple):
    """The nearest images, nearest first. Only the first ones have exact distances and vectors."""

    ids: Array
    distances: Array
    vectors: Array
    sketches: Array  # short, rough vectors: the query's, and then one for each id


class Snapshot:
    """Valid while the store's `edition` is the one it was made in."""

    def __init__(self, store: Store) -> None:
        self.store = store
        self.edition = store.edition()
        self.folders = roots.locate(store)
        self.count: int = store.value("SELECT count(*) FROM vectors")
        self.size = vectors.vector_size(store)
        self._last_selected: tuple[list[roots.Scope], Selection] | None = None

    def select(self, folder: FilePath | None) -> Selection | None:
        if folder is None:
            return None
        scopes = roots.scopes_of(self.store, folder)
        if self._last_selected is None or self._last_selected[0] != scopes:
            conditions = [scope.condition for scope in scopes]
            rows = [self.store.rows(f"SELECT vector FROM images WHERE {sql}", *values) for sql, values in conditions]
            if not (ids := [number for each in rows for (number,) in each]):
                raise SpirulaError(f"{folder}: {self.store.path} has no image there; check the name, or index it")
            prefixes = tuple(os.path.join(scope.root, roots.decode(scope.prefix)) for scope in scopes)
            self._last_selected = scopes, Selection(np.unique(ids), prefixes)
        return self._last_selected[1]

    def sharing_points(self, query: Points, count: int, selection: Selection | None) -> Array:
        """The ids of up to `count` images that seem to share most points with the query."""
        votes = self.lists.votes(query)
        if selection is not None:
            votes[~np.isin(self.lists.ids, selection.ids)] = 0
        best = np.argpartition(-votes, count)[:count] if count < len(votes) else np.arange(len(votes))
        return np.asarray(self.lists.ids[best[votes[best] > 0]])

    def closest(self, query: Array, metric: Metric, wanted: int, selection: Selection | None) -> tuple[Block, Array]:
        """The `wanted` nearest vectors and any that tie with the last, in no order, and their distances."""
        kept, distances = Block(np.empty(0, np.int64), np.empty((0, len(query)), np.float32)), np.empty(0)
        for block in filter(lambda each: len(each.ids), self._candidates(query, metric, wanted, selection)):
            found = pairwise(query, block.matrix, metric)[0]
            if selection is not None:
                found[~np.isin(block.ids, selection.ids)] = np.inf
            found = np.concatenate([distances, found])
            near = (found <= np.partition(found, min(wanted, len(found)) - 1)[:wanted].max()) & (found < np.inf)
            old, new = near[: len(distances)], near[len(distances) :]
            kept = Block(*(np.concatenate([mine[old], theirs[new]]) for mine, theirs in zip(kept, block, strict=True)))
            distances = found[near]
        return kept, distances

    def sketch(self, query: Array, count: int, exact_count: int) -> Sketch | None:
        """In a large index whose shortlist is up to date, the `count` nearest under L2 without reading them all."""
        if self.in_memory is not None or self.shortlist is None or not self._is_shortlist_whole:
            return None
        squares, ids, sketches = self.shortlist.sketch(query, count)
        read = vectors.by_id(self.store, ids[:exact_count])
        if len(ids) < count or len(read.ids) < exact_count:
            return None
        exact = pairwise(query, read.matrix, "l2")[0]
        order = np.argsort(exact, kind="stable")
        rows = np.r_[np.argsort(ids[:exact_count])[order], exact_count:count]
        # The others' rough distances lack what the short vectors leave out. They stay behind the exact ones.
        rough = np.sqrt(np.maximum(squares[exact_count:] + np.mean(exact**2) - squares[:exact_count].mean(), 0))
        distances = np.r_[exact[order], rough + max(exact.max() - rough[0], 0) + 1e-9]
        return Sketch(ids[rows], distances, read.matrix[order], sketches[np.r_[0, rows + 1]])

    def paths(self, ids: Array, selection: Selection | None = None) -> list[list[str]]:
        """The sorted paths of the files that have each vector."""
        found: dict[int, list[str]] = {number: [] for number in ids.tolist()}
        query = "SELECT vector, folder, path FROM images WHERE vector IN (SELECT value FROM json_each(?))"
        whole_path = roots.path_maker(self.store, self.folders)
        for number, folder, path in self.store.rows(query, json.dumps(list(found))):
            found[number].append(whole_path(folder, path))
        prefixes = "" if selection is None else selection.prefixes
        return [sorted(path for path in paths if path.startswith(prefixes)) for paths in found.values()]

    @cached_property
    def lists(self) -> Lists:
        return Lists(self.store)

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

    @cached_property
    def _is_shortlist_whole(self) -> bool:
        """While an update is under way, it lacks the new vectors and still has those of files that are gone."""
        assert self.shortlist is not None
        last = self.store.value("SELECT max(id) FROM vectors")
        return bool(self.shortlist.last_vector >= last and self.shortlist.index.ntotal == self.count)

    def _candidates(self, query: Array, metric: Metric, wanted: int, selection: Selection | None) -> Iterable[Block]:
        if self.in_memory is not None:
            yield self.in_memory
            return
        covered = 0
        # Only a share of what the shortlist proposes is selected, so it proposes more.
        depth = wanted + max(_SPARE_CANDIDATES, wanted // 4)
        depth = depth if selection is None else 2 * depth * self.count // len(selection.ids)
        if metric == "l2" and depth <= _LONGEST_SHORTLIST and self.shortlist is not None:
            ids = self.shortlist.propose(query[np.newaxis], depth)[1][0]
            proposed = vectors.by_id(self.store, ids if selection is None else ids[np.isin(ids, selection.ids)])
            if len(proposed.ids) >= wanted:
                covered = self.shortlist.last_vector
                yield proposed
        if selection is None:
            yield from vectors.blocks(self.store, after=covered)
        else:
            yield from vectors.blocks_by_id(self.store, selection.ids[selection.ids > covered])
