"""An approximate L2 index that proposes candidates in a large collection.

It is a FAISS index: PCA, then 8-bit scalar quantisation, in inverted lists under k-means centres. It is stored in the
SQLite file as plain arrays, and is rebuilt from the vectors if it is lost. FAISS is imported only when it is needed. On
macOS it is never imported after PyTorch, because each brings its own OpenMP and the two clash.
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
EXACT_ROWS = 20_000  # a collection of up to this many vectors is also searched exactly, from the file if they are long
_AXES = 256  # principal components
_AXES_SAMPLE_VALUES = 1 << 24  # the size of the sample that the PCA is fitted on
_ROWS_A_CENTRE = 48  # training vectors for each centre of k-means
_VISITED_ROWS, _VISITED_ROWS_COMPRESSED = 64_000, 40_000  # vectors scanned by `propose` and by `search_compressed`
_REGROWTH = 4  # the PCA and the centres are fitted again once the collection has grown or shrunk by this factor


@dataclass
class Shortlist:
    index: Any  # the FAISS index
    last_vector: int  # vectors with higher ids have not been added yet
    trained_on: int  # the size of the collection when the index was fitted

    @classmethod
    def load(cls, store: Store) -> Self | None:
        """Return the stored shortlist, or None if there is none that can be used."""
        with store.transaction() as database:
            summary = database.execute("SELECT last_vector, trained_on, checksum FROM shortlist").fetchone()
            if summary is None or faiss_would_clash():
                return None
            # Format 1 used FAISS's own serialisation, which is not safe to read.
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
        """Return the approximate squared distances and the ids of each query's `count` nearest, padded with −1."""
        self._visit(max(_VISITED_ROWS, 20 * count))
        squares, ids = self.index.search(np.ascontiguousarray(queries, np.float32), count)
        return squares, ids

    def search_compressed(self, query: Array, count: int) -> tuple[Array, Array, Array]:
        """Like `propose` for one query, without padding, and with the compressed vectors as a third result.

        Their first row is the query's projection, and the others are reconstructed from the index, one for each id.
        """
        projected = self.index.chain.at(0).apply(np.ascontiguousarray(query[np.newaxis], np.float32))
        lists = self._visit(_VISITED_ROWS_COMPRESSED)
        [squares], [ids], [compressed] = lists.search_and_reconstruct(projected, count)
        is_found = ids >= 0
        return squares[is_found], ids[is_found], np.vstack([projected, compressed[is_found]])

    def _visit(self, rows: int) -> Any:
        """Set the inverted lists to scan about `rows` vectors for each query, and return them."""
        import faiss

        lists = faiss.extract_index_ivf(self.index)
        lists.nprobe = min(lists.nlist, math.ceil(rows * lists.nlist / max(lists.ntotal, 1)))
        return lists


def is_large(count: int, size: int) -> bool:
    """Whether a collection of `count` vectors of `size` values needs a shortlist."""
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
