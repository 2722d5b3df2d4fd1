"""Find groups of copies of one picture.

Each vector's few nearest neighbours are candidates. Two views of one material are near as well, so `likeness` then
compares their pixels.
"""

import os
from collections.abc import Iterator
from functools import lru_cache

import numpy as np

from spirula.aliases import Array, Progress
from spirula.search import vectors
from spirula.search.likeness import are_copies, miniature
from spirula.search.snapshot import Snapshot
from spirula.threads import in_order, thread_count

_NEIGHBOURS = 4  # a larger group is joined through chains of pairs
_NEAR = 0.55  # of the usual distance between two of the images
_FEW = 100  # images, among which every neighbour is compared, because no distance is usual yet
_MINIATURES = 1000  # kept in memory
_BATCH = 512


def find_duplicates(snapshot: Snapshot, jobs: int | None, progress: Progress | None) -> list[list[str]]:
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    with snapshot.store.transaction():
        ids = vectors.ids_in_use(snapshot.store)
        paths = snapshot.paths(ids)
    if not len(ids):
        return []
    pairs = np.unique(np.sort(np.searchsorted(ids, np.vstack(list(_candidates(snapshot, ids)))), axis=1), axis=0)
    pairs = pairs[pairs[:, 1] < len(ids)]
    shrunk = lru_cache(_MINIATURES)(lambda number: miniature(paths[number][0]))
    confirmed = []
    for same in in_order(lambda pair: are_copies(*map(shrunk, pair)), pairs.tolist(), thread_count(jobs)):
        confirmed.append(same)
        if progress:
            progress("Comparing", len(confirmed), len(pairs))
    links = coo_array((np.ones(sum(confirmed)), tuple(pairs[np.array(confirmed, bool)].T)), (len(ids), len(ids)))
    groups: dict[int, list[str]] = {}
    for group, files in zip(connected_components(links, directed=False)[1].tolist(), paths, strict=True):
        groups.setdefault(group, []).extend(files)
    distinct = (_without_links(files) for files in groups.values() if len(files) > 1)
    return sorted(files for files in distinct if len(files) > 1)


def _without_links(paths: list[str]) -> list[str]:
    """A link and its target are one file: deleting "the other copy" would lose the picture."""
    by_target = {
        os.path.realpath(path): path for path in sorted(paths, key=lambda path: path == os.path.realpath(path))
    }
    return sorted(by_target.values())


def _candidates(snapshot: Snapshot, ids: Array) -> Iterator[Array]:
    """Pairs of ids."""
    sample = vectors.by_id(snapshot.store, np.random.default_rng(0).permutation(ids)[:_BATCH]).matrix
    limit = np.inf if len(ids) <= _FEW else _NEAR**2 * 2 * sample.var(axis=0).sum()
    for batch in np.array_split(ids, len(ids) // _BATCH + 1):
        block = vectors.by_id(snapshot.store, batch)
        if snapshot.shortlist is None:
            squares, found = _exact_neighbours(snapshot, block.matrix)
        else:
            squares, found = snapshot.shortlist.propose(block.matrix, _NEIGHBOURS + 1)
        rows, columns = np.nonzero((squares <= limit) & (found != block.ids[:, np.newaxis]) & (found > 0))
        yield np.c_[block.ids[rows], found[rows, columns]]


def _exact_neighbours(snapshot: Snapshot, queries: Array) -> tuple[Array, Array]:
    """Squared distances from inner products, which are rough between copies but quick."""
    squares, ids = np.empty((len(queries), 0), np.float32), np.empty((len(queries), 0), np.int64)
    for block in [snapshot.in_memory] if snapshot.in_memory else vectors.blocks(snapshot.store):
        squares = np.hstack([squares, np.vecdot(block.matrix, block.matrix) - 2 * queries @ block.matrix.T])
        ids = np.hstack([ids, np.broadcast_to(block.ids, (len(queries), len(block.ids)))])
        best = np.argpartition(squares, min(_NEIGHBOURS, squares.shape[1] - 1))[:, : _NEIGHBOURS + 1]
        squares, ids = np.take_along_axis(squares, best, 1), np.take_along_axis(ids, best, 1)
    return squares + np.vecdot(queries, queries)[:, np.newaxis], ids
