"""`predict --sort-into`: copy images into class folders. Nothing is ever moved or replaced."""

import hashlib
import os
import shutil
import tempfile
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from spirula.aliases import FilePath, Label
from spirula.cli import console
from spirula.errors import OptionError, SpirulaError
from spirula.images.names import DOUBTFUL_FOLDER, UNKNOWN_FOLDER, folder_names, numbered
from spirula.wording import counted

if TYPE_CHECKING:
    from spirula import Prediction

_LONGEST_NAME = 245  # bytes, which leaves room for a number
_SPECIAL_FOLDERS = {UNKNOWN_FOLDER: "unknown", DOUBTFUL_FOLDER: "doubtful"}  # as the summary calls them


class Sorter:
    """Copies images into `folder`. The constructor checks that it can be written, so call it before any slow work."""

    def __init__(self, folder: Path, inputs: Sequence[Path]) -> None:
        self._folder = folder
        self._resolved = folder.resolve()
        inside = [path for path in inputs if self.holds(path)]
        if inside:
            raise OptionError(
                f"{inside[0]} lies in {folder}, and would be mixed with its copies: sort into another folder"
            )
        try:
            folder.mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=folder).close()
        except OSError as problem:
            raise SpirulaError(f"cannot sort into {folder}: {problem.strerror}; choose another folder") from None

    def holds(self, path: FilePath) -> bool:
        """Return whether `path` lies in the sorted folder, which may itself be inside a folder of inputs."""
        return Path(path).resolve().is_relative_to(self._resolved)

    def sort(self, predictions: Sequence[Prediction], classes: list[Label]) -> str:
        """Copy each file, and return a sentence that says what was done.

        A file that has a copy anywhere in the folder is left out, since someone may have moved that to its right class.
        """
        names = folder_names(classes)
        pages_by_file = defaultdict(list)
        for each in predictions:
            pages_by_file[Path(each.path or "")].append(each)
        # A file that is there already is read only when a source of the same size turns up.
        unread_by_size = defaultdict(list)
        for path in filter(Path.is_file, self._folder.rglob("*")):
            unread_by_size[path.stat().st_size].append(path)
        digests_by_size: dict[int, set[bytes]] = defaultdict(set)

        counts: Counter[str] = Counter()
        for done, (source, pages) in enumerate(pages_by_file.items(), 1):
            size = source.stat().st_size
            digests = digests_by_size[size]
            digests.update(map(_digest, unread_by_size.pop(size, ())))
            if digests and _digest(source) in digests:
                counts["there already"] += 1
            else:
                parts = _sub_folder(pages, names)
                _copy(source, self._folder.joinpath(*parts))
                counts[_SPECIAL_FOLDERS.get(parts[0], "in class folders")] += 1
            console.progress("Copying", done, len(pages_by_file))
        listed = ", ".join(f"{count:,} {kind}" for kind, count in counts.most_common())
        return f"Sorted {counted(len(pages_by_file), 'file')} into {self._folder}: {listed}."


def _sub_folder(pages: list[Prediction], names: dict[Label, str]) -> tuple[str, ...]:
    """Return the parts of the sub-folder for a file with these pages. A stack is doubtful unless its pages agree."""
    labels = Counter(each.label for each in pages if not each.unknown)
    if not labels:
        return (UNKNOWN_FOLDER,)
    [(label, count)] = labels.most_common(1)
    is_sure = count == len(pages) and not any(each.doubtful for each in pages)
    return (names[label],) if is_sure else (DOUBTFUL_FOLDER, names[label])


def _digest(path: Path) -> bytes:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()


def _copy(source: Path, folder: Path) -> None:
    """Copy a file with its dates into `folder`, under a numbered name if its own is taken."""
    folder.mkdir(parents=True, exist_ok=True)
    stem = source.stem
    while len(os.fsencode(stem + source.suffix)) > _LONGEST_NAME:
        stem = stem[:-1]
    target = next(folder / name for name in numbered(stem, source.suffix) if not os.path.lexists(folder / name))
    # A copy that is cut short keeps a hidden name, and so is never taken for an image.
    draft = folder / f".spirula-{os.getpid()}.tmp"
    try:
        shutil.copyfile(source, draft)
        os.utime(draft, ns=(source.stat().st_atime_ns, source.stat().st_mtime_ns))
        draft.rename(target)
    finally:
        draft.unlink(missing_ok=True)
