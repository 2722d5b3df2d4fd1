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
    """Replace each folder by the images below it, and print an error for one that is unreadable or has none.

    Returns the files, and whether there were no such errors.
    """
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
    """Return `path` relative to the working folder if it lies below it, and otherwise as it is."""
    return os.fspath(path).removeprefix(os.path.join(os.getcwd(), ""))


def with_masks(paths: Sequence[str], mask: Path | None) -> list[tuple[str, Any]]:
    """Return each distinct file with its mask.

    `mask` is one file for all the images, or a folder with a file for each. An image with none there is left out.
    """
    from spirula.annotations.pairing import pair_folder

    distinct = list(dict.fromkeys(paths))
    if distinct and mask and mask.is_dir():
        return [(str(path), own) for path, own in pair_folder(distinct, mask)]
    return [(path, mask) for path in distinct]


def successes[Item, Result](
    paths: Sequence[Item], outcomes: Iterable[Result | SpirulaError]
) -> list[tuple[Item, Result]]:
    """Return each path that succeeded with its result, and print the errors of the others."""
    kept = []
    for path, outcome in zip(paths, outcomes, strict=True):
        if isinstance(outcome, SpirulaError):
            console.say(f"error: {outcome}")
        else:
            kept.append((path, outcome))
    return kept


def write_csv(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Write a table whose first column holds paths. Text that a spreadsheet would run as a formula is escaped."""
    with writing_csv(path, header, starts_with_paths=True) as add:
        add(rows)


def write_image_table(path: Path, header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """Write a table of images that the user can correct and then give to `spirula train`.

    That command reads relative paths from the table's own folder, so a table written elsewhere gets absolute ones.
    """
    is_here = path.parent.samefile(".")
    write_csv(path, header, ((name if is_here else os.path.abspath(name), *cells) for name, *cells in rows))


def write_picture(path: Path, picture: Image) -> None:
    kind = {".jpg": "JPEG", ".jpeg": "JPEG", ".png": "PNG", ".tif": "TIFF", ".tiff": "TIFF"}[path.suffix.lower()]
    settings = {"quality": 92} if kind == "JPEG" else {"compress_level": 3}
    with replacing(path) as file:
        picture.save(file, kind, **settings)
