"""The index's tables for finding duplicates. Their rows derive from the files, and are deleted with their vectors."""

import json
from collections.abc import Iterable

import numpy as np

from spirula.aliases import Array
from spirula.search.copies.comparison import Edits
from spirula.search.copies.fingerprints import FINGERPRINT
from spirula.search.copies.pictures import Traits
from spirula.search.store import Store

type Pair = tuple[int, int]  # the ids of two vectors, the lower first

# `pairs` holds near-duplicates. `is_tight` says that their thumbnails can hardly be told apart. `edits` is SQL's NULL
# if their pixels have not been compared, and JSON's "null" if they are not copies.
_SCHEMA = """
CREATE {0} TABLE IF NOT EXISTS fingerprints (vector INTEGER PRIMARY KEY {1}, data BLOB NOT NULL);
CREATE {0} TABLE IF NOT EXISTS searched (vector INTEGER PRIMARY KEY {1}, copies INTEGER NOT NULL);
CREATE {0} TABLE IF NOT EXISTS traits (vector INTEGER PRIMARY KEY {1}, traits TEXT NOT NULL);
CREATE {0} TABLE IF NOT EXISTS pairs (
    first INTEGER NOT NULL {1}, second INTEGER NOT NULL {1}, is_tight INTEGER NOT NULL, edits TEXT,
    PRIMARY KEY (first, second)
) WITHOUT ROWID;
CREATE INDEX IF NOT EXISTS pairs_by_second ON pairs (second)
"""
_TABLES = "fingerprints", "searched", "traits", "pairs"
# Another process may have dropped a vector meanwhile.
_IF_PRESENT = "WHERE EXISTS (SELECT 1 FROM vectors WHERE id = ?1)"


def prepare(store: Store) -> None:
    """Create the tables if the index has none. A read-only index gets temporary copies, which shadow its own."""
    is_writable = store.is_writable
    with store.transaction(write=is_writable and not store.has_table("pairs")) as database:
        words = ("", "REFERENCES vectors ON DELETE CASCADE") if is_writable else ("TEMP", "")
        for statement in _SCHEMA.format(*words).split(";"):
            database.execute(statement)
        if not is_writable:
            for table in filter(store.has_table, _TABLES):
                database.execute(f"INSERT OR IGNORE INTO temp.{table} SELECT * FROM main.{table}")


def add_fingerprint(store: Store, number: int, data: bytes) -> None:
    store.rows(f"INSERT OR REPLACE INTO fingerprints SELECT ?1, ?2 {_IF_PRESENT}", number, data)


def with_fingerprints(store: Store) -> Array:
    """Return the ids of the vectors that have a fingerprint of the right size."""
    query = "SELECT vector FROM fingerprints WHERE typeof(data) = 'blob' AND length(data) = ?"
    return np.array(store.rows(query, FINGERPRINT.itemsize), np.int64).ravel()


def load_fingerprints(store: Store, ids: Array) -> Array:
    """Return the fingerprints of `ids`, in that order. A vector that has none gets a blank one."""
    found = np.zeros(len(ids), FINGERPRINT)
    query = "SELECT key, data FROM json_each(?) JOIN fingerprints ON vector = value WHERE length(data) = ?"
    with store.transaction() as database:
        for row, data in database.execute(query, (json.dumps(ids.tolist()), FINGERPRINT.itemsize)):
            found[row] = np.frombuffer(data, FINGERPRINT)[0]
    return found


def searched(store: Store) -> dict[int, int]:
    """Map each image that has been searched for copies to the number of copies that it was then linked to."""
    return dict(store.rows("SELECT vector, copies FROM searched"))


def traits(store: Store) -> dict[int, Traits]:
    return {number: Traits(*json.loads(text)) for number, text in store.rows("SELECT vector, traits FROM traits")}


def comparisons(store: Store) -> dict[Pair, Edits | None]:
    """Map each pair that has been compared to the edits from its first image to its second, or None if no copy."""
    rows = store.rows("SELECT first, second, edits FROM pairs WHERE edits IS NOT NULL")
    decoded = {(first, second): json.loads(text) for first, second, text in rows}
    return {pair: None if fields is None else Edits(*fields) for pair, fields in decoded.items()}


def near_duplicates(store: Store, only_tight: bool = False) -> list[Pair]:
    return store.rows("SELECT first, second FROM pairs WHERE is_tight >= ?", only_tight)


def save(
    store: Store,
    near_duplicates: Iterable[tuple[int, int, bool]] = (),
    compared: Iterable[tuple[Pair, Edits | None]] = (),
    seen: Iterable[tuple[int, Traits]] = (),
    done: Iterable[tuple[int, int]] = (),
    undone: Iterable[int] = (),
) -> None:
    """Store results in one transaction.

    `near_duplicates` are pairs with whether each is tight, `compared` are pairs with their edits, and `seen` are images
    with their traits. `done` are images to mark as searched, with their numbers of copies, and `undone` are images to
    unmark.
    """
    both = f"{_IF_PRESENT} AND EXISTS (SELECT 1 FROM vectors WHERE id = ?2)"
    with store.transaction(write=store.is_writable) as database:
        database.executemany(f"INSERT OR IGNORE INTO pairs SELECT ?1, ?2, ?3, NULL {both}", near_duplicates)
        rows = ((*pair, json.dumps(edits)) for pair, edits in compared)
        database.executemany(
            f"INSERT INTO pairs SELECT ?1, ?2, 0, ?3 {both} ON CONFLICT DO UPDATE SET edits = ?3", rows
        )
        texts = ((number, json.dumps(each)) for number, each in seen)
        database.executemany(f"INSERT OR REPLACE INTO traits SELECT ?1, ?2 {_IF_PRESENT}", texts)
        database.executemany(f"INSERT OR REPLACE INTO searched SELECT ?1, ?2 {_IF_PRESENT}", done)
        database.executemany("DELETE FROM searched WHERE vector = ?", zip(undone))
