"""Write a file so that a failure at any moment leaves the old one whole."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from spirula.aliases import FilePath
from spirula.errors import MissingFileError, SpirulaError


def check_destination(path: FilePath) -> Path:
    """Return the resolved path that a write to `path` would replace, or raise an error if it cannot be a file.

    Call this before long work, so that a wrong path fails early.
    """
    target = Path(path).resolve()
    if target.exists() and not target.is_file():
        raise SpirulaError(f"cannot write {path}: it is not a file; give a file name")
    if not target.parent.is_dir():
        raise MissingFileError(f"cannot write {path}: its folder does not exist; create it first")
    return target


@contextmanager
def replacing(path: FilePath) -> Iterator[BinaryIO]:
    """Open a temporary file for writing, which replaces `path` once it is complete and on disk."""
    target = check_destination(path)
    draft = target.with_name(f".spirula-{secrets.token_hex(6)}.tmp")
    try:
        with draft.open("xb") as file:
            if target.exists():
                shutil.copymode(target, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    except OSError as problem:
        cause = problem.strerror or problem
        raise OSError(problem.errno, f"cannot write {path}: {cause}; fix that or choose another place") from problem
    finally:
        draft.unlink(missing_ok=True)
