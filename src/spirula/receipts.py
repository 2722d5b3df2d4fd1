"""Small notes about files that Spirula has written, kept in the user's state directory.

They let Spirula tell a file that it wrote, and that nobody has changed since, from any other file. That is needed for
formats such as CSV, which have no room for a mark. A note holds neither the file's name nor its content. Losing one is
always safe: the file is then treated as someone else's.
"""

import hashlib
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from spirula.aliases import FilePath

_folder: Path | None = None


@contextmanager
def kept_in(folder: Path) -> Iterator[None]:
    """Keep this process's notes in `folder` for a while, as a workbench does, which writes nowhere else."""
    global _folder
    before, _folder = _folder, folder
    try:
        yield
    finally:
        _folder = before


def keep(path: FilePath, note: str) -> None:
    """Store a note about the file at `path`. A failure to store it is ignored."""
    with suppress(OSError):
        receipt = _receipt(path)
        receipt.parent.mkdir(parents=True, exist_ok=True)
        receipt.write_text(note, "ascii")


def find(path: FilePath) -> str | None:
    """Return the note about the file at `path`, or None if there is none."""
    try:
        return _receipt(path).read_text("ascii", "replace")
    except OSError:
        return None


def _receipt(path: FilePath) -> Path:
    from platformdirs import user_state_path

    name = hashlib.sha256(os.fsencode(os.path.normcase(os.path.realpath(path)))).hexdigest()[:32]
    return (_folder or user_state_path("spirula", appauthor=False) / "receipts") / name
