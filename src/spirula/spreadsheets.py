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
    """Open a CSV file, write its header, and yield a function that adds rows.

    Text that starts like a formula gets an apostrophe in front. With `starts_with_paths`, the first column gets ``./``
    instead, so that its paths still lead to their files.
    """
    first_prefix = f".{os.sep}" if starts_with_paths else "'"

    def add(rows: Iterable[Sequence[object]]) -> None:
        for first, *cells in rows:
            writer.writerow([_escaped(first, first_prefix), *(_escaped(cell, "'") for cell in cells)])

    with replacing(path) as file:
        text = io.TextIOWrapper(file, "utf-8", "backslashreplace", newline="")
        writer = csv.writer(text)
        writer.writerow(header)
        yield add
        text.detach()


def _escaped(cell: object, prefix: str) -> object:
    return prefix + cell if isinstance(cell, str) and cell.lstrip(" ").startswith(_FORMULA_MARKS) else cell
