"""Read and write the index's vectors. Each carries a checksum, because SQLite does not notice a changed byte."""

import json
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from spirula.aliases import Array
from spirula.search.store import Store

_STORED = np.dtype("<f4")
_BLOCK_VALUES = 1 << 20
# An update keeps the vectors of vanished files until it ends, in case they turn up under other names.
_IN_USE = "SELECT id, checksum, data FROM vectors WHERE EXISTS (SELECT 1 FROM images WHERE vector = vectors.id)"
_ALL_IDS = "SELECT id FROM vectors WHERE digest > x''"  # this reads the small index of digests, and not the table


class Block(NamedTuple):
    """Some vectors, as the rows of `matrix`, and their ids."""

    ids: Array
    matrix: Array


def vector_size(store: Store) -> int:
    """Return the number of values in each vector, or 0 if there are no vectors."""
    return int(store.value("SELECT length(data) FROM vectors LIMIT 1") or 0) // _STORED.itemsize


def all_ids(store: Store) -> Array:
    return np.array(store.rows(_ALL_IDS), np.int64).ravel()


def ids_in_use(store: Store) -> Array:
    with store.transaction() as database:
        found = database.execute("SELECT DISTINCT vector FROM images ORDER BY vector")
        return np.fromiter((row[0] for row in found), np.int64)


def blocks(store: Store, after: int = 0) -> Iterator[Block]:
    """Yield the vectors in use whose ids are above `after`, a few megabytes at a time."""
    count = _rows_a_block(store)
    while rows := store.rows(f"{_IN_USE} AND id > ? ORDER BY id LIMIT ?", after, count):
        yield _unpack(store, rows)
        after = rows[-1][0]


def by_id(store: Store, ids: Array) -> Block:
    """Return the vectors of those `ids` that are in use, in ascending order of id."""
    query = f"{_IN_USE} AND id IN (SELECT value FROM json_each(?)) ORDER BY id"
    return _unpack(store, store.rows(query, json.dumps(ids.tolist())))


def blocks_by_id(store: Store, ids: Array) -> Iterator[Block]:
    count = _rows_a_block(store)
    return (by_id(store, ids[first : first + count]) for first in range(0, len(ids), count))


def by_digest(store: Store, digest: bytes) -> Block | None:
    rows = store.rows("SELECT id, checksum, data FROM vectors WHERE digest = ?", digest)
    return _unpack(store, rows) if rows else None


def retire(store: Store, digest: bytes) -> None:
    """Free a digest for a new vector. The old vector goes on serving its entries until they are replaced."""
    with store.transaction(write=True):
        store.rows("UPDATE vectors SET digest = CAST(digest || id AS BLOB) WHERE digest = ?", digest)


def damaged_ids(store: Store) -> list[int]:
    damaged: list[int] = []
    count = _rows_a_block(store)
    after = 0
    while rows := store.rows("SELECT id, checksum, data FROM vectors WHERE id > ? ORDER BY id LIMIT ?", after, count):
        if _checked(rows) is None:
            damaged += [row[0] for row in rows if _checked([row]) is None]
        after = rows[-1][0]
    return damaged


def add(store: Store, digest: bytes, vector: Array) -> int:
    """Store a vector under its file's digest, unless that has one already, and return its id."""
    stored = vector.astype(_STORED, copy=False)
    store.rows(
        "INSERT OR IGNORE INTO vectors (digest, checksum, data) VALUES (?, ?, ?)",
        *(digest, int(_checksums(stored)), stored.tobytes()),
    )
    return int(store.value("SELECT id FROM vectors WHERE digest = ?", digest))


def drop_unused(store: Store) -> None:
    store.rows(f"DELETE FROM vectors WHERE id IN ({_ALL_IDS} EXCEPT SELECT vector FROM images)")


def _rows_a_block(store: Store) -> int:
    return _BLOCK_VALUES // max(vector_size(store), 1) + 1


def _unpack(store: Store, rows: list[Any]) -> Block:
    if not rows:
        return Block(np.empty(0, np.int64), np.empty((0, vector_size(store)), np.float32))
    if (block := _checked(rows)) is None:
        raise store.repairable("a vector has changed")
    return block


def _checked(rows: list[Any]) -> Block | None:
    """Return the rows as a block, or None if any of them is damaged."""
    ids, checksums, blobs = zip(*rows, strict=True)
    try:
        matrix = np.frombuffer(b"".join(blobs), _STORED).reshape(len(rows), -1)
    except TypeError, ValueError:
        return None
    return Block(np.array(ids), matrix) if _checksums(matrix).tolist() == list(checksums) else None


def _checksums(vectors: Array) -> Array:
    return np.asarray(vectors.view("<u4").sum(axis=-1, dtype=np.uint32))
