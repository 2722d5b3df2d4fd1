"""An approximate L2 index that proposes candidates in a large collection.

Vectors are projected on their main axes, cut to a byte a value and filed under k-means centres, all by FAISS. The
result is kept in the SQLite file as plain arrays, and rebuilt from the vectors if it is lost. FAISS is imported only
when it is needed, and on macOS never beside PyTorch: each brings an OpenMP, and the two clash.
"""

import logging
import math
import sys
import zlib
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from spirula.aliases import Array, Progress
from spirula.search import vectors
from spirula.search.shortlist_arrays import from_pieces, new_lists, to_pieces
from spirula.search.store import Store

log = logging.getLogger(__name__)

EXACT_VALUES = 1 << 26  # a collection of up to this many values is kept in memory and searched exactly
EXACT_ROWS = 20_000  # and so is one of few, long vectors, read from the file
_AXES = 256
_AXES_SAMPLE_VALUES = 1 << 24
_ROWS_A_CENTRE = 48  # for k-means
_VISITED_ROWS, _SKETCHED_ROWS = 64_000, 40_000
_REGROWTH = 4  # a collection that has grown or shrunk this much gets new axes and centres


@dataclass
class Shortlist:
    index: Any
    last_vector: int  # later vectors are not in it yet
    trained_on: int

    @classmethod
    def load(cls, store: Store) -> Self | None:
        with store.transaction() as database:
            summary = database.execute("SELECT last_vector, trained_on, checksum FROM shortlist").fetchone()
            if summary is None or faiss_would_clash():
                return None
            # Format 1 stored FAISS's own bytes, which are never read.
            if store.version > 1 and _stored_checksum(store) == summary[2]:
                pieces = database.execute("SELECT CAST(data AS BLOB) FROM shortlist_bytes ORDER BY rowid")
                try:
                    return cls(from_pieces((piece for (piece,) in pieces), vectors.vector_size(store)), *summary[:2])
                except (ValueError, TypeError, MemoryError) as problem:
                    log.debug("%s", problem)
        log.warning(
            "%s: its shortlist is damaged or old, so searches are slow until the next `spirula index`", store.path
        )
        return None

    def propose(self, queries: Array, count: int) -> tuple[Array, Array]:
        """About the `count` nearest of each query: their rough squared distances, and their ids padded with −1."""
        self._visit(max(_VISITED_ROWS, 20 * count))
        squares, ids = self.index.search(np.ascontiguousarray(queries, np.float32), count)
        return squares, ids

    def sketch(self, query: Array, count: int) -> tuple[Array, Array, Array]:
        """`propose` for one query, unpadded. Also rough, short vectors: the query's own, and then one for each id."""
        own = self.index.chain.at(0).apply(np.ascontiguousarray(query[np.newaxis], np.float32))
        squares, ids, sketches = (each[0] for each in self._visit(_SKETCHED_ROWS).search_and_reconstruct(own, count))
        return squares[ids >= 0], ids[ids >= 0], np.vstack([own, sketches[ids >= 0]])

    def _visit(self, rows: int) -> Any:
        import faiss

        lists = faiss.extract_index_ivf(self.index)
        lists.nprobe = min(lists.nlist, math.ceil(rows * lists.nlist / max(lists.ntotal, 1)))
        return lists


def is_large(count: int, size: int) -> bool:
    return count > EXACT_ROWS and count * size > EXACT_VALUES


def refresh(store: Store, progress: Progress | None = None) -> None:
    """Build, extend or drop the stored shortlist, to suit the vectors."""
    count, last = store.rows("SELECT (SELECT count(*) FROM vectors), (SELECT max(id) FROM vectors)")[0]
    stored = store.rows("SELECT vectors, last_vector, checksum FROM shortlist")
    if not is_large(count, vectors.vector_size(store)):
        if stored:
            _save(store, None)
        return None
    if faiss_would_clash() or (stored and stored[0] == (count, last, _stored_checksum(store))):
        return None
    ids, shortlist = vectors.ids_in_use(store), Shortlist.load(store)
    if shortlist is None or not 1 / _REGROWTH < len(ids) / shortlist.trained_on < _REGROWTH:
        shortlist = Shortlist(_train(store, ids), 0, len(ids))
    shortlist.index.remove_ids(np.setdiff1d(np.arange(shortlist.last_vector + 1), ids, assume_unique=True))
    for block in vectors.blocks(store, after=shortlist.last_vector):
        shortlist.index.add_with_ids(block.matrix, block.ids)
        shortlist.last_vector = int(block.ids[-1])
        if progress:
            progress("Preparing fast search", min(shortlist.index.ntotal, len(ids)), len(ids))
    if shortlist.index.ntotal < len(ids):  # an old vector has come back into use
        _save(store, None)
        return refresh(store, progress)
    return _save(store, shortlist)


def _train(store: Store, ids: Array) -> Any:
    import faiss

    size, centres = vectors.vector_size(store), 2 * math.isqrt(len(ids))
    sample = np.random.default_rng(0).permutation(ids)[: _ROWS_A_CENTRE * centres]
    projection = faiss.PCAMatrix(size, min(size, _AXES))
    rows = max(_AXES_SAMPLE_VALUES // size, 2 * _AXES)
    projection.train(vectors.by_id(store, sample[:rows]).matrix)
    pieces = np.array_split(sample, math.ceil(4 * len(sample) / rows))
    lists = new_lists(projection.d_out, centres)
    lists.cp.min_points_per_centroid = 1
    lists.train(np.vstack([projection.apply(vectors.by_id(store, piece).matrix) for piece in pieces]))
    return faiss.IndexPreTransform(projection, lists)


def _save(store: Store, shortlist: Shortlist | None) -> None:
    with store.transaction(write=True) as database:
        database.execute("DELETE FROM shortlist")
        database.execute("DELETE FROM shortlist_bytes")
        if shortlist is None:
            return
        checksum = 0
        for piece in to_pieces(shortlist.index):
            database.execute("INSERT INTO shortlist_bytes VALUES (?)", [piece])
            checksum = zlib.crc32(piece, checksum)
        summary = (shortlist.last_vector, shortlist.index.ntotal, shortlist.trained_on, checksum)
        database.execute("INSERT INTO shortlist VALUES (?, ?, ?, ?)", summary)


def _stored_checksum(store: Store) -> int:
    checksum = 0
    with store.transaction() as database:
        for (piece,) in database.execute("SELECT CAST(data AS BLOB) FROM shortlist_bytes ORDER BY rowid"):
            checksum = zlib.crc32(piece, checksum)
    return checksum


def faiss_would_clash() -> bool:
    return sys.platform == "darwin" and "torch" in sys.modules
