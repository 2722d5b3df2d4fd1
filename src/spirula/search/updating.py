"""Bring an index into line with its folders.

A file whose size and times are as recorded is not opened. Any other is hashed, and decoded only if the index has
not seen its bytes. Work is committed as it goes, and entries are dropped last.
"""

import logging
import os
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from spirula.batch import RunOptions
from spirula.descriptors.base import Descriptor
from spirula.errors import ImageError, SpirulaError
from spirula.images.folders import LeftOut, check_folder, has_images, no_images, unreadable, walk
from spirula.search import integrity, roots, vectors
from spirula.search.copies import records
from spirula.search.describing import Entry, describe_files
from spirula.search.details import storage
from spirula.search.stamps import digest_of, stamp_of
from spirula.search.store import OLD_STAMP, Store
from spirula.threads import in_order, thread_count

log = logging.getLogger(__name__)

_BATCH = 1024  # files hashed at a time, so that most are still in the system's cache when they are decoded
_COMMIT_SECONDS = 0.25


@dataclass
class Update:
    """The result of `Index.update`.

    Attributes
    ----------
    described : int
        The number of files that were decoded and described.
    reused : int
        The number of new or touched files whose bytes the index knew already. A renamed file counts here under its new
        name, and as removed under its old one.
    unchanged : int
        The number of files that had not changed.
    removed : int
        The number of entries that were dropped.
    skipped : list of str
        A message for each file that could not be read, with its name and the cause.

    Examples
    --------
    >>> Update(described=2, unchanged=10)
    Update(described=2, reused=0, unchanged=10, removed=0, skipped=[])
    """

    described: int = 0
    reused: int = 0
    unchanged: int = 0
    removed: int = 0
    skipped: list[str] = field(default_factory=list)


class File(NamedTuple):
    path: str
    key: tuple[int, bytes]  # the folder's id and the path below it
    stamp: str
    is_unchanged: bool = False  # if so, it is pending only because the index was upgraded from format 1


class Updater:
    """One update. Call `scan` for each folder, then `describe` for the `pending` files, and last `drop_missing`."""

    def __init__(self, store: Store) -> None:
        self.store = store
        self.report = Update()
        self.pending: dict[tuple[int, bytes], File] = {}
        self.problems: list[SpirulaError] = []  # to be raised when all else is done
        self._gone: list[tuple[int, bytes]] = []
        self._last_old_vector = store.value("SELECT last_old_vector FROM descriptor") or 0

    def scan(self, folder: str) -> None:
        """Walk a folder, and note which files are new or changed and which have gone."""
        path = roots.resolve(self.store, folder)
        self._require_images(folder, path)
        with self.store.transaction(write=True):
            scope = roots.register(self.store, path)
        condition, parameters = scope.condition
        known = dict(self.store.rows(f"SELECT path, stamp FROM images WHERE {condition}", *parameters))
        start = len(os.path.join(scope.root, ""))
        unlistable: list[bytes] = []  # the prefixes of sub-folders that cannot be listed, whose entries are kept

        def note_unlistable(where: str, problem: OSError) -> None:
            if not isinstance(problem, FileNotFoundError) or where == path:
                unlistable.append(roots.encode(os.path.join(where, "")[start:]))
                self._skip(unreadable(where, problem))

        left_out = LeftOut()
        for entry in walk(path, note_unlistable, left_out):
            try:
                stamp = stamp_of(entry.stat())
            except OSError as problem:
                self._skip(unreadable(entry.path, problem))
                if not os.path.isdir(os.path.dirname(os.path.realpath(entry.path))):  # a link to a drive that has gone
                    known.pop(roots.encode(entry.path[start:]), None)
                continue
            name = roots.encode(entry.path[start:])
            key = scope.folder, name
            recorded = known.pop(name, None)
            if recorded == stamp:
                self.report.unchanged += 1
            else:
                self.pending[key] = File(entry.path, key, stamp, is_unchanged=recorded == stamp + OLD_STAMP)
        self._require_images(folder, path)  # a drive may have gone during the walk
        left_out.mention_files(folder)
        for link in left_out.links:
            prefix = roots.encode(os.path.join(link, "")[start:])
            unlistable.append(prefix)
            if kept := sum(name.startswith(prefix) for name in known):
                self.problems.append(self._unplugged(link, kept))
        self._gone += [(scope.folder, name) for name in known if not name.startswith(tuple(unlistable))]

    def describe(self, descriptor: Descriptor, run_options: RunOptions) -> None:
        """Store an entry for each pending file. Frequent commits mean that an interruption loses little work."""
        progress = run_options.get("progress")
        run_options = run_options | RunOptions(progress=None)  # progress is reported here, across all the batches
        files = list(self.pending.values())
        finished: list[tuple[File, bytes, Entry]] = []
        committed = time.monotonic()
        outcomes = (
            outcome
            for first in range(0, len(files), _BATCH)
            for outcome in self._entries(files[first : first + _BATCH], descriptor, run_options)
        )
        for done, (file, digest, outcome) in enumerate(outcomes, 1):
            if isinstance(outcome, SpirulaError):
                self._skip(outcome)
                # A file without a digest could not be read just now, perhaps because its drive has gone, so it keeps
                # its entry. One that was read and is no image loses it.
                if digest:
                    self._gone.append(file.key)
            else:
                finished.append((file, digest, outcome))
            if done == len(files) or time.monotonic() - committed > _COMMIT_SECONDS:
                self._commit(finished)
                finished, committed = [], time.monotonic()
                if progress:
                    progress("Indexing", done, len(files))

    def drop_missing(self) -> None:
        if self._gone or self.pending:
            with self.store.transaction(write=True) as database:
                dropped = database.executemany("DELETE FROM images WHERE folder = ? AND path = ?", self._gone)
                self.report.removed = max(dropped.rowcount, 0)
                vectors.drop_unused(self.store)

    def _require_images(self, folder: str, path: str) -> None:
        if has_images(path):
            return
        scope = roots.find(self.store, path)
        kept = 0
        if scope is not None:
            condition, parameters = scope.condition
            kept = self.store.value(f"SELECT count(*) FROM images WHERE {condition}", *parameters)
        if not kept:
            raise no_images(check_folder(folder))
        raise self._unplugged(folder, kept)

    def _unplugged(self, folder: str, kept: int) -> SpirulaError:
        return roots.unplugged(self.store, folder, f"its {kept:,} entries are kept")

    def _entries(
        self, files: Sequence[File], descriptor: Descriptor, run_options: RunOptions
    ) -> Iterator[tuple[File, bytes, Entry | SpirulaError]]:
        """Yield each file with its digest and its entry or error. The digest is empty if reading the file failed."""
        unseen: dict[bytes, list[File]] = {}
        for file, digest in zip(files, _digests(files, thread_count(run_options.get("jobs"))), strict=True):
            if isinstance(digest, SpirulaError):
                yield file, b"", digest
            elif (entry := self._stored_entry(file, digest)) is not None:
                if file.is_unchanged:
                    self.report.unchanged += 1
                else:
                    self.report.reused += 1
                yield file, digest, entry
            else:
                unseen.setdefault(digest, []).append(file)
        paths = [copies[0].path for copies in unseen.values()]
        outcomes = describe_files(paths, descriptor, self.store.has_details, **run_options)
        for (digest, copies), outcome in zip(unseen.items(), outcomes, strict=True):
            first = copies[0]
            if not _is_unchanged(first):  # the vector may not be that of the hashed bytes
                yield first, b"", ImageError(f"{first.path}: it changed or vanished while it was read; update again")
                yield from self._entries(copies[1:], descriptor, run_options)
            elif isinstance(outcome, SpirulaError):
                for file in copies:
                    yield file, digest, ImageError(str(outcome).replace(first.path, file.path, 1))
            else:
                self.report.described += 1
                self.report.reused += len(copies) - 1
                yield from ((file, digest, outcome) for file in copies)

    def _stored_entry(self, file: File, digest: bytes) -> Entry | None:
        """Return the entry that the index already has for these bytes, if it is still valid."""
        if (found := vectors.by_digest(self.store, digest)) is None:
            return None
        if found.ids[0] <= self._last_old_vector and not integrity.is_read_as_in_format_1(file.path):
            vectors.retire(self.store, digest)
            return None
        points = storage.packed(self.store, found.ids.tolist()) if self.store.has_details else {}
        return Entry(found.matrix[0], None, points.get(found.ids[0]))

    def _commit(self, finished: list[tuple[File, bytes, Entry]]) -> None:
        with self.store.transaction(write=True) as database:
            size = vectors.vector_size(self.store)
            for file, digest, (vector, fingerprint, points) in finished:
                size = size or len(vector)  # the first vector of an index sets the length
                if len(vector) != size:
                    raise SpirulaError(f"{file.path}: it gives {len(vector)} values, not {size}: keep one length")
                number = vectors.add(self.store, digest, vector)
                database.execute("INSERT OR REPLACE INTO images VALUES (?, ?, ?, ?)", (*file.key, file.stamp, number))
                if fingerprint is not None:
                    records.add_fingerprint(self.store, number, fingerprint)
                if points is not None:
                    storage.add(self.store, number, points)

    def _skip(self, problem: SpirulaError) -> None:
        log.warning("skipped %s", problem)
        self.report.skipped.append(str(problem))


def _is_unchanged(file: File) -> bool:
    try:
        return stamp_of(os.stat(file.path)) == file.stamp
    except OSError:
        return False


def _digests(files: Sequence[File], threads: int) -> Iterator[bytes | SpirulaError]:
    chunks = [files[first : first + 16] for first in range(0, len(files), 16)]
    for digests in in_order(lambda chunk: [digest_of(file.path) for file in chunk], chunks, threads):
        yield from digests
