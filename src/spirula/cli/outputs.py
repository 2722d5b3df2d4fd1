"""Keep the commands from overwriting a user's work.

Without --force, an output replaces only an earlier output of the same kind that nobody has edited. To know those, a
checksum of each file is kept as its receipt (see `spirula.receipts`).
"""

import hashlib
import os
import tempfile
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from spirula import receipts
from spirula.aliases import FilePath
from spirula.atomic import check_destination
from spirula.errors import OptionError, SpirulaError

MODEL = "model"


class Output:
    """A file that a command will write. The constructor checks that it can be, so call it before any slow work.

    `kind` names the file in messages and in its receipt. Its name must end in one of `suffixes`, if there are any, and
    it must be none of the command's `inputs`.
    """

    def __init__(self, path: Path, kind: str, suffixes: Sequence[str], force: bool, *inputs: FilePath | None) -> None:
        self.path = path
        self._kind = kind
        self._force = force
        if suffixes and path.suffix.lower() not in suffixes:
            raise OptionError(f"{path}: the output's name must end in {' or '.join(suffixes)}")
        target = check_destination(path)
        if target.exists() and any(each and os.path.exists(each) and target.samefile(each) for each in inputs):
            raise OptionError(f"{path} is an input too, and would be overwritten: choose another name")
        self._check_replaceable()
        try:
            tempfile.TemporaryFile(dir=target.parent).close()
        except OSError as problem:
            raise SpirulaError(f"cannot write {path}: {problem.strerror}; choose another folder") from None
        if target.exists() and not force and not os.access(target, os.W_OK):
            raise SpirulaError(f"cannot write {path}: it is read-only; choose another name, or pass --force")

    @contextmanager
    def writing(self) -> Iterator[Path]:
        """Yield the path to write to, and keep a receipt for the file afterwards."""
        self._check_replaceable()  # The user may have edited the old file while the command ran.
        yield self.path
        if self._kind != MODEL:
            receipts.keep(self.path, self._fingerprint())

    def _check_replaceable(self) -> None:
        if self._force or not self.path.exists() or not self.path.stat().st_size:
            return
        is_ours = _is_model(self.path) if self._kind == MODEL else self._has_receipt()
        if not is_ours:
            raise OptionError(
                f"{self.path} exists, and is not an unedited {self._kind} that Spirula wrote: "
                "choose another name, or pass --force to replace it"
            )

    def _has_receipt(self) -> bool:
        note = receipts.find(self.path)
        return note is not None and note == self._fingerprint()

    def _fingerprint(self) -> str:
        with self.path.open("rb") as file:
            return f"{self._kind} {hashlib.file_digest(file, 'sha256').hexdigest()}"


def optional(
    path: Path | None, kind: str, suffixes: Sequence[str], force: bool, *inputs: FilePath | None
) -> Output | None:
    """Return an `Output`, or None if the user did not ask for this file."""
    return None if path is None else Output(path, kind, suffixes, force, *inputs)


def report(path: Path | None, force: bool, *inputs: FilePath | None) -> Output | None:
    """Return the output of the option --html, if that was given."""
    return optional(path, "report", (".html",), force, *inputs)


def _is_model(path: Path) -> bool:
    """A model is known by its contents, so one from another machine or an earlier release may be replaced too."""
    with suppress(zipfile.BadZipFile, OSError), zipfile.ZipFile(path) as archive:
        return "spirula-model.npy" in archive.namelist()
    return False
