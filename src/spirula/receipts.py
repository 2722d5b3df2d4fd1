"""Small notes about files that Spirula has written, kept in the user's folder for programs' state.

They let it tell its own untouched file from any other, in formats such as CSV that have no room for a mark. A note
holds no name and no content. Losing one is always safe: the file is then treated as a stranger's.
"""

import hashlib
import os
from contextlib import suppress
from pathlib import Path

from spirula.aliases import FilePath


def keep(path: FilePath, note: str) -> None:
    with suppress(OSError):
        receipt = _receipt(path)
        receipt.parent.mkdir(parents=True, exist_ok=True)
        receipt.write_text(note, "ascii")


def find(path: FilePath) -> str | None:
    try:
        return _receipt(path).read_text("ascii", "replace")
    except OSError:
        return None


def _receipt(path: FilePath) -> Path:
    from platformdirs import user_state_path

    name = hashlib.sha256(os.fsencode(os.path.normcase(os.path.realpath(path)))).hexdigest()[:32]
    return user_state_path("spirula", appauthor=False) / "receipts" / name
