"""Write a CSV file in which no text can be taken for a spreadsheet's formula."""

import csv
import io
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager

from spirula.aliases import FilePath
from spirula.atomic import replacing

type AddRows = Callable[[Iterable[Sequence[object]]], None]

_FORMULA_MARKS = ("=", "+", "-", "@", "\t", "\r", "\n")


@contextmanager
def writing_csv(path: FilePath, header: Sequence[str], starts_with_paths: bool) -> Iterator[AddRows]:
    """A function that adds rows. With `starts_with_paths`, the first column's paths still lead to their files."""
    first_prefix = f".{os.sep}" if starts_with_paths else "'"

    def add(rows: Iterable[Sequence[object]]) -> None:
        for first, *cells in rows:
            writer.writerow([_inert(first, first_prefix), *(_inert(cell, "'") for cell in cells)])

    with replacing(path) as file:
        text = io.TextIOWrapper(file, "utf-8", "backslashreplace", newline="")
        writer = csv.writer(text)
        writer.writerow(header)
        yield add
        text.detach()


def _inert(cell: object, prefix: str) -> object:
    return prefix + cell if isinstance(cell, str) and cell.lstrip(" ").startswith(_FORMULA_MARKS) else cell
