"""The files that commands read and write."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from spirula.atomic import replacing
from spirula.cli import console
from spirula.errors import SpirulaError
from spirula.spreadsheets import writing_csv

if TYPE_CHECKING:
    from PIL.Image import Image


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


def short(path: Path) -> str:
    """From the working folder, if it lies there."""
    return os.fspath(path).removeprefix(os.path.join(os.getcwd(), ""))


def with_masks(paths: Sequence[str], mask: Path | None) -> list[tuple[str, Any]]:
    """Each file once, with the one mask or with its own from a folder. A file that has none there is left out."""
    from spirula.annotations.pairing import pair_folder

    paths = list(dict.fromkeys(paths))
    return pair_folder(paths, mask) if paths and mask and mask.is_dir() else [(path, mask) for path in paths]


def successes[Item, Result](
    paths: Sequence[Item], outcomes: Iterable[Result | SpirulaError]
) -> list[tuple[Item, Result]]:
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
    with writing_csv(path, header, starts_with_paths=True) as add:
        add(rows)


def write_image_table(path: Path, header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """A table's paths start at its own folder, so that it can be corrected and then learnt from."""
    is_here = path.parent.samefile(".")
    write_csv(path, header, ((name if is_here else os.path.abspath(name), *cells) for name, *cells in rows))


def write_picture(path: Path, picture: Image) -> None:
    kind = {".jpg": "JPEG", ".jpeg": "JPEG", ".png": "PNG", ".tif": "TIFF", ".tiff": "TIFF"}[path.suffix.lower()]
    with replacing(path) as file:
        picture.save(file, kind, **({"quality": 92} if kind == "JPEG" else {"compress_level": 3}))
