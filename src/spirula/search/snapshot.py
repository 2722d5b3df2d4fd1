"""What is cached in memory to answer queries on one state of an index."""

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
from spirula.search.details.postings import InvertedIndex
from spirula.search.shortlist import Shortlist
from spirula.search.store import Store
from spirula.search.vectors import Block

_SPARE_CANDIDATES = 80  # extra candidates that are fetched, because the shortlist's distances are approximate
_LONGEST_SHORTLIST = 20_000


class Selection(NamedTuple):
    """The part of an index that lies in one folder."""

    ids: Array
    prefixes: tuple[str, ...]  # its paths start with one of these; a vector may also have files elsewhere


class CompressedNeighbours(NamedTuple):
    """A query's neighbours from the shortlist, nearest first. Only the first few were read from disk."""

    ids: Array
    distances: Array  # exact for those that were read, and approximate for the others
    vectors: Array  # of those that were read
    compressed: Array  # the query's compressed vector, and then one for each id


class Snapshot:
    """Caches that are filled on first use. They are valid until the store's `change_token` changes."""

    def __init__(self, store: Store) -> None:
        self.store = store
        self.change_token = store.change_token()
        self.folders = roots.locate(store)
        self.count: int = store.value("SELECT count(*) FROM vectors")
        self.size = vectors.vector_size(store)
        self._last_selected: tuple[list[roots.Scope], Selection] | None = None

    def select(self, folder: FilePath | None) -> Selection | None:
        """Return the part of the index that lies below `folder`. None stands for the whole index."""
        if folder is None:
            return None
        scopes = roots.scopes_of(self.store, folder)
        if self._last_selected is None or self._last_selected[0] != scopes:
            conditions = [scope.condition for scope in scopes]
            rows = [self.store.rows(f"SELECT vector FROM images WHERE {sql}", *values) for sql, values in conditions]
            ids = [number for each in rows for (number,) in each]
            if not ids:
                raise SpirulaError(f"{folder}: {self.store.path} has no image there; check the name, or index it")
            prefixes = tuple(os.path.join(scope.root, roots.decode(scope.prefix)) for scope in scopes)
            self._last_selected = scopes, Selection(np.unique(ids), prefixes)
        return self._last_selected[1]

    def sharing_points(self, query: Points, count: int, selection: Selection | None) -> Array:
        """Return the ids of the `count` or fewer images that get the most votes from the query's points."""
        votes = self.inverted_index.votes(query)
        if selection is not None:
            votes[~np.isin(self.inverted_index.ids, selection.ids)] = 0
        best = np.argpartition(-votes, count)[:count] if count < len(votes) else np.arange(len(votes))
        return np.asarray(self.inverted_index.ids[best[votes[best] > 0]])

    def closest(self, query: Array, metric: Metric, wanted: int, selection: Selection | None) -> tuple[Block, Array]:
        """Return the `wanted` nearest vectors and any that tie with the last, unsorted, and their distances."""
        kept = Block(np.empty(0, np.int64), np.empty((0, len(query)), np.float32))
        distances = np.empty(0)
        for block in self._candidates(query, metric, wanted, selection):
            if not len(block.ids):
                continue
            found = pairwise(query, block.matrix, metric)[0]
            if selection is not None:
                found[~np.isin(block.ids, selection.ids)] = np.inf
            found = np.concatenate([distances, found])
            cutoff = np.partition(found, min(wanted, len(found)) - 1)[:wanted].max()
            near = (found <= cutoff) & (found < np.inf)
            old, new = near[: len(distances)], near[len(distances) :]
            kept = Block(*(np.concatenate([mine[old], theirs[new]]) for mine, theirs in zip(kept, block, strict=True)))
            distances = found[near]
        return kept, distances

    def search_compressed(self, query: Array, count: int, exact_count: int) -> CompressedNeighbours | None:
        """Return the `count` nearest vectors under L2, reading only the first `exact_count` from disk.

        The result is None unless the index is large and its shortlist is up to date.
        """
        if self.in_memory is not None or self.shortlist is None or not self._is_shortlist_current:
            return None
        squares, ids, compressed = self.shortlist.search_compressed(query, count)
        read = vectors.by_id(self.store, ids[:exact_count])
        if len(ids) < count or len(read.ids) < exact_count:
            return None
        exact = pairwise(query, read.matrix, "l2")[0]
        order = np.argsort(exact, kind="stable")
        rows = np.r_[np.argsort(ids[:exact_count])[order], exact_count:count]
        # Compression drops part of each distance, so the mean loss among the exact ones is added to the others. Those
        # are then shifted, if need be, so that all of them follow the exact ones.
        rough = np.sqrt(np.maximum(squares[exact_count:] + np.mean(exact**2) - squares[:exact_count].mean(), 0))
        distances = np.r_[exact[order], rough + max(exact.max() - rough[0], 0) + 1e-9]
        return CompressedNeighbours(ids[rows], distances, read.matrix[order], compressed[np.r_[0, rows + 1]])

    def paths(self, ids: Array, selection: Selection | None = None) -> list[list[str]]:
        """Return, for each id, the sorted paths of the files that have that vector."""
        found: dict[int, list[str]] = {number: [] for number in ids.tolist()}
        query = "SELECT vector, folder, path FROM images WHERE vector IN (SELECT value FROM json_each(?))"
        whole_path = roots.path_maker(self.store, self.folders)
        for number, folder, path in self.store.rows(query, json.dumps(list(found))):
            found[number].append(whole_path(folder, path))
        prefixes = "" if selection is None else selection.prefixes
        return [sorted(path for path in paths if path.startswith(prefixes)) for paths in found.values()]

    @cached_property
    def inverted_index(self) -> InvertedIndex:
        return InvertedIndex(self.store)

    @cached_property
    def shortlist(self) -> Shortlist | None:
        return Shortlist.load(self.store) if shortlist.is_large(self.count, self.size) else None

    @cached_property
    def in_memory(self) -> Block | None:
        """All the vectors, or None if they are too many to keep in memory."""
        if self.count * self.size > shortlist.EXACT_VALUES:
            return None
        ids = np.empty(self.count, np.int64)
        matrix = np.empty((self.count, self.size), np.float32)
        filled = 0
        for block in vectors.blocks(self.store):
            rows = slice(filled, filled + len(block.ids))
            ids[rows], matrix[rows] = block
            filled = rows.stop
        return Block(ids[:filled], matrix[:filled])

    @cached_property
    def _is_shortlist_current(self) -> bool:
        """False during an update, when the shortlist lacks new vectors or still has those of deleted files."""
        assert self.shortlist is not None
        last = self.store.value("SELECT max(id) FROM vectors")
        return bool(self.shortlist.last_vector >= last and self.shortlist.index.ntotal == self.count)

    def _candidates(self, query: Array, metric: Metric, wanted: int, selection: Selection | None) -> Iterable[Block]:
        """Yield blocks of vectors to search: all of them, or the shortlist's proposals and any newer vectors."""
        if self.in_memory is not None:
            yield self.in_memory
            return
        covered = 0
        depth = wanted + max(_SPARE_CANDIDATES, wanted // 4)
        if selection is not None:  # only a share of the proposals lie in the folder, so more are needed
            depth = 2 * depth * self.count // len(selection.ids)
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
