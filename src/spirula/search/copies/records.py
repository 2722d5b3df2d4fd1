"""What the index keeps for finding duplicates. All of it is derived from the files, and goes when a vector goes."""

import json
from collections.abc import Iterable

import numpy as np

from spirula.aliases import Array
from spirula.search.copies.comparison import Edits
from spirula.search.copies.fingerprints import FINGERPRINT
from spirula.search.copies.pictures import Traits
from spirula.search.store import Store

type Pair = tuple[int, int]  # the ids of two vectors, the lower first

# A pair is of near-twins, and is tight if thumbnails can hardly tell them apart.
# Its `edits` are NULL if its pixels have not been compared, and "null" if they are no copies.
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
    """Make the tables if the index has none. One that is read-only gets temporary ones, which hide its own."""
    is_writable = store.is_writable
    with store.transaction(write=is_writable and not store.has_table("pairs")) as database:
        words = ("", "REFERENCES vectors ON DELETE CASCADE") if is_writable else ("TEMP", "")
        for statement in _SCHEMA.format(*words).split(";"):
            database.execute(statement)
        for table in () if is_writable else filter(store.has_table, _TABLES):
            database.execute(f"INSERT OR IGNORE INTO temp.{table} SELECT * FROM main.{table}")


def add_fingerprint(store: Store, number: int, data: bytes) -> None:
    store.rows(f"INSERT OR REPLACE INTO fingerprints SELECT ?1, ?2 {_IF_PRESENT}", number, data)


def with_fingerprints(store: Store) -> Array:
    query = "SELECT vector FROM fingerprints WHERE typeof(data) = 'blob' AND length(data) = ?"
    return np.array(store.rows(query, FINGERPRINT.itemsize), np.int64).ravel()


def fingerprints(store: Store, ids: Array) -> Array:
    """In the order of `ids`, which rise. A vector that has none gets a blank one."""
    found = np.zeros(len(ids), FINGERPRINT)
    query = "SELECT key, data FROM json_each(?) JOIN fingerprints ON vector = value WHERE length(data) = ?"
    with store.transaction() as database:
        for row, data in database.execute(query, (json.dumps(ids.tolist()), FINGERPRINT.itemsize)):
            found[row] = np.frombuffer(data, FINGERPRINT)[0]
    return found


def searched(store: Store) -> dict[int, int]:
    """The images whose neighbours have been looked for, and the number of copies that each was linked to."""
    return dict(store.rows("SELECT vector, copies FROM searched"))


def traits(store: Store) -> dict[int, Traits]:
    return {number: Traits(*json.loads(text)) for number, text in store.rows("SELECT vector, traits FROM traits")}


def verdicts(store: Store) -> dict[Pair, Edits | None]:
    """For each pair whose pixels have been compared, what turns the first into the second, if anything does."""
    rows = store.rows("SELECT first, second, edits FROM pairs WHERE edits IS NOT NULL")
    return {(first, second): (found := json.loads(text)) and Edits(*found) for first, second, text in rows}


def near_twins(store: Store, only_tight: bool = False) -> list[Pair]:
    return store.rows("SELECT first, second FROM pairs WHERE is_tight >= ?", only_tight)


def keep(
    store: Store,
    twins: Iterable[tuple[int, int, bool]] = (),
    compared: Iterable[tuple[Pair, Edits | None]] = (),
    seen: Iterable[tuple[int, Traits]] = (),
    done: Iterable[tuple[int, int]] = (),
    undone: Iterable[int] = (),
) -> None:
    both = f"{_IF_PRESENT} AND EXISTS (SELECT 1 FROM vectors WHERE id = ?2)"
    with store.transaction(write=store.is_writable) as database:
        database.executemany(f"INSERT OR IGNORE INTO pairs SELECT ?1, ?2, ?3, NULL {both}", twins)
        rows = ((*pair, json.dumps(edits)) for pair, edits in compared)
        database.executemany(
            f"INSERT INTO pairs SELECT ?1, ?2, 0, ?3 {both} ON CONFLICT DO UPDATE SET edits = ?3", rows
        )
        texts = ((number, json.dumps(each)) for number, each in seen)
        database.executemany(f"INSERT OR REPLACE INTO traits SELECT ?1, ?2 {_IF_PRESENT}", texts)
        database.executemany(f"INSERT OR REPLACE INTO searched SELECT ?1, ?2 {_IF_PRESENT}", done)
        database.executemany("DELETE FROM searched WHERE vector = ?", zip(undone))
