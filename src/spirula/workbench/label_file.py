"""A table of paths and labels that is saved at every change, in the form that `train` reads."""

import os
import re
import threading
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from spirula.atomic import replacing
from spirula.errors import OptionError, SpirulaError
from spirula.images.arrays import is_path
from spirula.images.label_table import read_table
from spirula.spreadsheets import csv_bytes
from spirula.workbench.catalogue import Changes
from spirula.workbench.workspace import Workspace, stamp_of

_UNWRITABLE = re.compile("[\r\n\ud800-\udfff]")  # line breaks, and the bytes of a name that is not valid text


class Row(NamedTuple):
    label: str
    group: str | None = None  # only a user who edits the file gives one


class LabelFile:
    """The file is read again whenever it has changed, so it may also be edited in a spreadsheet.

    Rows whose images are missing are kept, since the images may come back.
    """

    def __init__(self, path: Path, workspace: Workspace) -> None:
        self.path, self._workspace = path, workspace
        self._lock = threading.RLock()
        self._stamp: object = None
        self._rows: dict[Path, Row] = {}
        self._was_edited = False  # whether the file holds anything that rewriting it would drop

    def rows(self) -> Mapping[Path, Row]:
        """The present rows. The result is never changed later, and is the same object until the file changes."""
        with self._lock:
            if (stamp := stamp_of(self.path)) != self._stamp:
                self._rows = {} if stamp is None else self._read()
                self._was_edited = stamp is not None and self.path.read_bytes() != self._encode(self._rows)
                self._stamp = stamp
            return self._rows

    def assign(self, labels: Mapping[Path, str | None]) -> dict[Path, str | None]:
        """Give each path its label, or take it away for None. Returns the labels that they had.

        A file whose name cannot be written in a table is left out, and is missing from the result.
        """
        usable = {path: label for path, label in labels.items() if self._is_writable(path)}
        if labels and not usable:
            raise OptionError(f"the name of {next(iter(labels))} is not valid text, so no table can hold it; rename it")
        with self._lock:
            rows = dict(self.rows())
            before = {path: rows[path].label if path in rows else None for path in usable}
            for path, label in usable.items():
                if label is None:
                    rows.pop(path, None)
                else:
                    rows[path] = Row(label, rows[path].group if path in rows else None)
            self._write(rows)
            return before

    def follow(self, changes: Changes) -> None:
        """Let each row stay with its picture. If that drops a row, the table is first copied to the backups."""
        with self._lock:
            old = self.rows()
            taken = changes.overwritten | {new for path, new in changes.moved.items() if path in old}
            kept = {path: row for path, row in old.items() if path in changes.moved or path not in taken}
            moved = ((changes.moved.get(path, path), row) for path, row in kept.items())
            rows = {path: row for path, row in moved if self._is_writable(path)}
            self._was_edited |= len(rows) < len(old)
            copies = ((copy, original) for copy, original in changes.copied.items() if self._is_writable(copy))
            self._write(rows | {copy: rows[original] for copy, original in copies if original in rows})

    def _is_writable(self, path: Path) -> bool:
        return not _UNWRITABLE.search(self._workspace.relative(path))

    def _read(self) -> dict[Path, Row]:
        rows = {}
        for row in read_table(self.path, skip_unlabelled=True):
            if row.mask is not None or not is_path(row.image):
                raise SpirulaError(f"{self.path}: the workbench labels whole files; remove the columns mask and page")
            rows[Path(os.path.normpath(row.image))] = Row(row.label, row.group)
        return rows

    def _write(self, rows: dict[Path, Row]) -> None:
        if rows == self._rows:
            return
        if self._was_edited:
            self._workspace.back_up(self.path)
        with replacing(self.path) as file:
            file.write(self._encode(rows))
        self._rows, self._stamp, self._was_edited = rows, stamp_of(self.path), False

    def _encode(self, rows: Mapping[Path, Row]) -> bytes:
        header = ["path", "label", "group"] if any(row.group for row in rows.values()) else ["path", "label"]
        cells = ((self._workspace.relative(path), *row)[: len(header)] for path, row in rows.items())
        return csv_bytes(header, cells, starts_with_paths=True)
