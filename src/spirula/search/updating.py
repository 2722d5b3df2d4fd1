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
from spirula.search import renewal, roots, vectors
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
    """What an update did. A renamed file is `reused` under its new name and `removed` under its old one."""

    described: int = 0
    reused: int = 0
    unchanged: int = 0
    removed: int = 0
    skipped: list[str] = field(default_factory=list)  # each file's name and its fault


class File(NamedTuple):
    path: str
    key: tuple[int, bytes]  # the folder's id and the path below it
    stamp: str
    is_unchanged: bool = False  # and pending only because its index had format 1


class Updater:
    """One update: `survey` each folder, `describe` what is `pending`, then `drop_missing`."""

    def __init__(self, store: Store) -> None:
        self.store = store
        self.report = Update()
        self.pending: dict[tuple[int, bytes], File] = {}
        self.problems: list[SpirulaError] = []  # to be raised when all else is done
        self._gone: list[tuple[int, bytes]] = []
        self._last_old_vector = store.value("SELECT last_old_vector FROM descriptor") or 0

    def survey(self, folder: str) -> None:
        path = roots.resolve(self.store, folder)
        self._require_images(folder, path)
        with self.store.transaction(write=True):
            scope = roots.register(self.store, path)
        condition, parameters = scope.condition
        known = dict(self.store.rows(f"SELECT path, stamp FROM images WHERE {condition}", *parameters))
        start = len(os.path.join(scope.root, ""))
        closed: list[bytes] = []  # what cannot be listed may still be there

        def note_closed(where: str, problem: OSError) -> None:
            if not isinstance(problem, FileNotFoundError) or where == path:
                closed.append(roots.encode(os.path.join(where, "")[start:]))
                self._skip(unreadable(where, problem))

        for entry in walk(path, note_closed, left_out := LeftOut()):
            try:
                stamp = stamp_of(entry.stat())
            except OSError as problem:
                self._skip(unreadable(entry.path, problem))
                if not os.path.isdir(os.path.dirname(os.path.realpath(entry.path))):  # a link to a drive that has gone
                    known.pop(roots.encode(entry.path[start:]), None)
                continue
            name = roots.encode(entry.path[start:])
            if (recorded := known.pop(name, None)) == stamp:
                self.report.unchanged += 1
            else:
                self.pending[scope.folder, name] = File(
                    entry.path, (scope.folder, name), stamp, recorded == stamp + OLD_STAMP
                )
        self._require_images(folder, path)  # a drive may have gone during the walk
        left_out.mention_files(folder)
        for link in left_out.links:
            closed.append(prefix := roots.encode(os.path.join(link, "")[start:]))
            if kept := sum(name.startswith(prefix) for name in known):
                self.problems.append(self._unplugged(link, kept))
        self._gone += [(scope.folder, name) for name in known if not name.startswith(tuple(closed))]

    def describe(self, descriptor: Descriptor, run_options: RunOptions) -> None:
        progress, run_options = run_options.get("progress"), run_options | RunOptions(progress=None)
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
                # A file that cannot be opened just now, as on a drive that has gone, keeps its entry.
                self._gone += [file.key] if digest else []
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
        kept = scope and self.store.value(
            f"SELECT count(*) FROM images WHERE {scope.condition[0]}", *scope.condition[1]
        )
        if not kept:
            raise no_images(check_folder(folder))
        raise self._unplugged(folder, kept)

    def _unplugged(self, folder: str, kept: int) -> SpirulaError:
        return roots.unplugged(self.store, folder, f"its {kept:,} entries are kept")

    def _entries(
        self, files: Sequence[File], descriptor: Descriptor, run_options: RunOptions
    ) -> Iterator[tuple[File, bytes, Entry | SpirulaError]]:
        unseen: dict[bytes, list[File]] = {}
        for file, digest in zip(files, _digests(files, thread_count(run_options.get("jobs"))), strict=True):
            if isinstance(digest, SpirulaError):
                yield file, b"", digest
            elif (entry := self._stored_entry(file, digest)) is not None:
                self.report.unchanged += file.is_unchanged
                self.report.reused += not file.is_unchanged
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
        if (found := vectors.by_digest(self.store, digest)) is None:
            return None
        if found.ids[0] <= self._last_old_vector and not renewal.is_read_as_in_format_1(file.path):
            vectors.retire(self.store, digest)
            return None
        points = storage.packed(self.store, found.ids.tolist()) if self.store.has_details else {}
        return Entry(found.matrix[0], None, points.get(found.ids[0]))

    def _commit(self, finished: list[tuple[File, bytes, Entry]]) -> None:
        with self.store.transaction(write=True) as database:
            size = vectors.vector_size(self.store)
            for file, digest, (vector, fingerprint, points) in finished:
                if len(vector) != (size := size or len(vector)):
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
    runs = [files[first : first + 16] for first in range(0, len(files), 16)]
    for digests in in_order(lambda run: [digest_of(file.path) for file in run], runs, threads):
        yield from digests
