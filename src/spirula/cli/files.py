"""The files that commands read and write."""

import csv
import io
import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from spirula.atomic import replacing
from spirula.cli import console
from spirula.errors import SpirulaError

if TYPE_CHECKING:
    from PIL.Image import Image

Item = TypeVar("Item")
Result = TypeVar("Result")

_FORMULA_MARKS = ("=", "+", "-", "@", "\t", "\r", "\n")


def image_paths(paths: Sequence[Path]) -> tuple[list[str], bool]:
    """The files, and whether every folder could be listed. Faults are printed."""
    from spirula.images.folders import list_folder, no_images, unreadable

    found: list[str] = []
    faults: list[SpirulaError] = []
    for path in map(os.fspath, paths):
        if not os.path.isdir(path):
            found.append(path)
            continue
        below = list_folder(path, lambda *fault: faults.append(unreadable(*fault)))
        found += below
        if not below:
            faults.append(no_images(path))
    for fault in faults:
        console.say(f"error: {fault}")
    return found, not faults


def successes(paths: Sequence[Item], outcomes: Iterable[Result | SpirulaError]) -> list[tuple[Item, Result]]:
    """Each result with its path. Faults are printed."""
    kept = []
    for path, outcome in zip(paths, outcomes, strict=True):
        if isinstance(outcome, SpirulaError):
            console.say(f"error: {outcome}")
        else:
            kept.append((path, outcome))
    return kept


def write_csv(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """The first column holds paths. Neither they nor other text can be taken for a spreadsheet's formula."""
    with replacing(path) as file:
        text = io.TextIOWrapper(file, "utf-8", "backslashreplace", newline="")
        writer = csv.writer(text)
        writer.writerow(header)
        for name, *cells in rows:
            writer.writerow([_inert(name, f".{os.sep}"), *(_inert(cell, "'") for cell in cells)])
        text.detach()


def write_picture(path: Path, picture: "Image") -> None:
    kind = {".jpg": "JPEG", ".jpeg": "JPEG", ".png": "PNG", ".tif": "TIFF", ".tiff": "TIFF"}[path.suffix.lower()]
    with replacing(path) as file:
        picture.save(file, kind, **({"quality": 92} if kind == "JPEG" else {"compress_level": 3}))


def _inert(cell: object, prefix: str) -> object:
    return prefix + cell if isinstance(cell, str) and cell.lstrip(" ").startswith(_FORMULA_MARKS) else cell
