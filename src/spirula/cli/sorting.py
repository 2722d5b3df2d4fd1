"""`predict --sort-into`: copy images into class folders. Nothing is ever moved or replaced."""

import hashlib
import os
import shutil
import tempfile
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from spirula.aliases import Label
from spirula.cli import console
from spirula.errors import OptionError, SpirulaError
from spirula.images.names import DOUBTFUL_FOLDER, UNKNOWN_FOLDER, folder_names, numbered

if TYPE_CHECKING:
    from spirula import Prediction

_LONGEST_NAME = 245  # bytes, which leaves room for a number


class Sorter:
    """Making one checks that the folder can be written, so make it before the work."""

    def __init__(self, folder: Path, inputs: Sequence[Path]) -> None:
        self._folder, self._real = folder, folder.resolve()
        if inside := [path for path in inputs if path.resolve().is_relative_to(self._real)]:
            raise OptionError(
                f"{inside[0]} lies in {folder}, and would be mixed with its copies: sort into another folder"
            )
        try:
            folder.mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=folder).close()
        except OSError as problem:
            raise SpirulaError(f"cannot sort into {folder}: {problem.strerror}; choose another folder") from None

    def holds(self, path: str) -> bool:
        """Whether a file is one of the copies, as when the folder lies within one that is being labelled."""
        return Path(path).resolve().is_relative_to(self._real)

    def sort(self, predictions: Sequence[Prediction], classes: list[Label]) -> str:
        """Copy each file, and say what was done.

        A file that has a copy anywhere in the folder is left out, since someone may have moved that to its right class.
        """
        by_file, present, names = defaultdict(list), defaultdict(list), folder_names(classes)
        for each in predictions:
            by_file[Path(each.path or "")].append(each)
        for path in filter(Path.is_file, self._folder.rglob("*")):
            present[path.stat().st_size].append(path)
        digests: dict[int, set[bytes]] = defaultdict(set)
        counts: Counter[str] = Counter()
        for done, (source, pages) in enumerate(by_file.items(), 1):
            size = source.stat().st_size
            digests[size].update(map(_digest, present.pop(size, ())))  # only files of a matching size are read
            if digests[size] and _digest(source) in digests[size]:
                counts["there already"] += 1
            else:
                place = _place(pages, names)
                _copy(source, self._folder.joinpath(*place))
                counts[{UNKNOWN_FOLDER: "unknown", DOUBTFUL_FOLDER: "doubtful"}.get(place[0], "in class folders")] += 1
            console.progress("Copying", done, len(by_file))
        listed = ", ".join(f"{count:,} {kind}" for kind, count in counts.most_common())
        return f"Sorted {console.counted(len(by_file), 'file')} into {self._folder}: {listed}."


def _place(pages: list[Prediction], names: dict[Label, str]) -> tuple[str, ...]:
    """A stack is doubtful unless its pages agree."""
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
