"""The index's SQLite file: its schema, its transactions and its errors."""

import io
import json
import os
import sqlite3
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from spirula import receipts
from spirula.aliases import FilePath
from spirula.atomic import check_destination
from spirula.descriptors.record import DescriptorRecord, fields_of_format_1
from spirula.errors import MissingFileError, StoreError, newer_format

FORMAT_VERSION = 2
OLD_STAMP = " old"  # appended to a file's stamp by the upgrade from format 1, until an update has checked the file
_APPLICATION_ID = int.from_bytes(b"Spir")
_LOCK_TIMEOUT = 300  # seconds to wait for another process's transaction
_LOCK_POLL = 0.2  # seconds that SQLite waits at a time, since Ctrl+C has no effect during its wait

# Paths are bytes, because a file name need not be valid text. Identical files share a vector.
# The vectors up to `last_old_vector` were made when the index had format 1.
_SCHEMA = """
CREATE TABLE descriptor (spec TEXT NOT NULL, arrays BLOB, record TEXT, last_old_vector INTEGER);
CREATE TABLE folders (
    id INTEGER PRIMARY KEY AUTOINCREMENT, relative BLOB NOT NULL, absolute BLOB NOT NULL, inode TEXT NOT NULL
);
CREATE TABLE vectors (
    id INTEGER PRIMARY KEY AUTOINCREMENT, digest BLOB NOT NULL UNIQUE, checksum INTEGER NOT NULL, data BLOB NOT NULL
);
CREATE TABLE images (
    folder INTEGER NOT NULL REFERENCES folders, path BLOB NOT NULL, stamp TEXT NOT NULL,
    vector INTEGER NOT NULL REFERENCES vectors, PRIMARY KEY (folder, path)
) WITHOUT ROWID;
CREATE INDEX images_by_vector ON images (vector);
CREATE TABLE shortlist (last_vector INTEGER, vectors INTEGER, trained_on INTEGER, checksum INTEGER);
CREATE TABLE shortlist_bytes (data BLOB NOT NULL)
"""
# Only an index with details has these tables.
_DETAILS_SCHEMA = """;
CREATE TABLE points (
    vector INTEGER PRIMARY KEY REFERENCES vectors ON DELETE CASCADE, checksum INTEGER NOT NULL, data BLOB NOT NULL
);
CREATE TABLE segments (id INTEGER PRIMARY KEY, last_vector INTEGER, postings INTEGER, is_full INTEGER, ids BLOB);
CREATE TABLE postings (id INTEGER PRIMARY KEY, data BLOB NOT NULL)
"""


class Store:
    """A connection to an index's file, which threads may share.

    If `first_record` is given, a missing or empty file becomes a new index with the descriptor that it returns.
    """

    def __init__(
        self, path: FilePath, first_record: Callable[[], DescriptorRecord] | None = None, details: bool = False
    ) -> None:
        self.path = Path(path)
        if first_record is None and not self.path.exists():
            raise MissingFileError(f"{path}: no such index; make one with `spirula index FOLDER`")
        location = check_destination(path)
        self.home = os.fspath(location.parent)
        self.is_writable = os.access(self.home, os.W_OK) and (not location.exists() or os.access(location, os.W_OK))
        self._lock = threading.RLock()
        with self._translating_errors():
            self._connection = sqlite3.connect(
                location, timeout=_LOCK_POLL, isolation_level=None, check_same_thread=False
            )
        try:
            self._open(first_record, _SCHEMA + _DETAILS_SCHEMA if details else _SCHEMA)
            self.has_details = self.has_table("points")
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        with self._lock:
            self._connection.close()

    @contextmanager
    def transaction(self, write: bool = False) -> Iterator[sqlite3.Connection]:
        """Run a block atomically, on one consistent state of the file. A nested transaction joins the outer one."""
        with self._lock, self._translating_errors():
            if self._connection.in_transaction:
                yield self._connection
                return
            with self._connection:
                self._when_unlocked("BEGIN IMMEDIATE" if write else "BEGIN")
                self._when_unlocked("PRAGMA schema_version")  # the first read takes the lock
                yield self._connection
                self._when_unlocked("COMMIT")

    def rows(self, query: str, *parameters: object) -> list[Any]:
        with self.transaction() as database:
            return database.execute(query, parameters).fetchall()

    def value(self, query: str, *parameters: object) -> Any:
        """Return the first column of a query's first row, or None if it has no rows."""
        rows = self.rows(query, *parameters)
        return rows[0][0] if rows else None

    def has_table(self, name: str) -> bool:
        return bool(self.value("SELECT 1 FROM sqlite_master WHERE name = ?", name))

    def change_token(self) -> tuple[int, int]:
        """Return a value that changes whenever this or any other process changes the file."""
        return self.value("PRAGMA data_version"), self._connection.total_changes

    @property
    def version(self) -> int:
        return int(self.value("PRAGMA user_version"))

    def record(self) -> DescriptorRecord:
        with self.transaction():
            rows = self.rows(f"SELECT spec, arrays, {'NULL' if self.version == 1 else 'record'} FROM descriptor")
        try:
            [(spec, archive, text)] = rows
            arrays = dict(np.load(io.BytesIO(archive), allow_pickle=False)) if archive else {}
            return DescriptorRecord.load(fields_of_format_1(spec) if text is None else json.loads(text), arrays)
        except Exception as problem:
            raise self.damaged("its descriptor cannot be read") from problem

    def set_descriptor(self, record: DescriptorRecord) -> None:
        """Store the descriptor, unless a fitted one is there already, as when another process fitted it first."""
        archive = io.BytesIO()
        np.savez(archive, allow_pickle=False, **record.arrays)
        values = record.spec, archive.getvalue() if record.arrays else None, json.dumps(record.fields)
        with self.transaction(write=True) as database:
            database.execute("UPDATE descriptor SET (spec, arrays, record) = (?, ?, ?) WHERE arrays IS NULL", values)

    def upgrade(self) -> None:
        """Convert the file to the current format. Only updates need that, so a read-only index can be searched."""
        with self.transaction(write=True) as database:
            if self.version == 1:
                database.execute("ALTER TABLE descriptor ADD COLUMN record TEXT")
                database.execute("ALTER TABLE descriptor ADD COLUMN last_old_vector INTEGER")
                database.execute("UPDATE descriptor SET last_old_vector = (SELECT max(id) FROM vectors)")
                database.execute("UPDATE images SET stamp = stamp || ?", [OLD_STAMP])
                database.execute("DELETE FROM shortlist")
                database.execute("DELETE FROM shortlist_bytes")
                database.execute("PRAGMA user_version = 2")

    def damaged(self, cause: object) -> StoreError:
        return StoreError(f"{self.path}: the index is damaged ({cause}); restore it, or delete it and index again")

    def repairable(self, cause: str) -> StoreError:
        """Return the error for damage that an update can repair, and make the next update check for it."""
        receipts.keep(self.path, "")
        return StoreError(f"{self.path}: the index is damaged ({cause}); `spirula index` mends it")

    def _when_unlocked(self, statement: str) -> None:
        """Execute a statement, and retry it while another process holds the lock."""
        deadline = time.monotonic() + _LOCK_TIMEOUT
        while True:
            try:
                self._connection.execute(statement).fetchall()
                return
            except sqlite3.OperationalError as problem:
                if problem.sqlite_errorcode & 0xFF != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                    raise

    def _open(self, first_record: Callable[[], DescriptorRecord] | None, schema: str) -> None:
        with self._translating_errors():
            self._when_unlocked("PRAGMA foreign_keys = ON")
            self._when_unlocked("PRAGMA trusted_schema = OFF")
        if first_record is not None and self._is_blank():
            record = first_record()
            with self.transaction(write=True) as database:
                if self._is_blank():
                    for statement in schema.split(";"):
                        database.execute(statement)
                    database.execute("INSERT INTO descriptor (spec) VALUES ('')")
                    self.set_descriptor(record)
                    database.execute(f"PRAGMA application_id = {_APPLICATION_ID}")
                    database.execute(f"PRAGMA user_version = {FORMAT_VERSION}")
        if self.value("PRAGMA application_id") != _APPLICATION_ID:
            raise self._not_an_index()
        if (version := self.version) > FORMAT_VERSION:
            raise newer_format(self.path, version, FORMAT_VERSION)

    def _is_blank(self) -> bool:
        # The size is checked because SQLite also takes a file of one byte for an empty database. The query must come
        # first, because it rolls back an interrupted creation, which empties the file.
        return not self.value("PRAGMA schema_version") and not self.path.stat().st_size

    def _not_an_index(self) -> StoreError:
        return StoreError(f"{self.path}: it is not a Spirula index; give a file made by `spirula index`, or a new name")

    @contextmanager
    def _translating_errors(self) -> Iterator[None]:
        """Turn SQLite's errors into a `StoreError` that names the file and a remedy."""
        try:
            yield
        except sqlite3.Error as problem:
            kind = getattr(problem, "sqlite_errorcode", 0) & 0xFF
            if kind == sqlite3.SQLITE_NOTADB:
                raise self._not_an_index() from None
            if kind in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_ERROR):
                raise self.damaged(problem) from None
            remedy = _REMEDIES.get(kind, "open it again")
            raise StoreError(f"{self.path}: {str(problem).rstrip('.')}; {remedy}") from None


_REMEDIES = {
    sqlite3.SQLITE_BUSY: "wait for the other program that is using it",
    sqlite3.SQLITE_CANTOPEN: "check the permissions of the file and its folder",
    sqlite3.SQLITE_CONSTRAINT: "another program changed its folders, so run this again",
    sqlite3.SQLITE_FULL: "finished work is kept, so free some space and run this again",
    sqlite3.SQLITE_IOERR: "finished work is kept, so check the disk's space and run this again",
    sqlite3.SQLITE_READONLY: "check the permissions of the file and its folder",
}
