"""Write a CSV file in which no text can be taken for a spreadsheet's formula."""

import csv
import io
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import BinaryIO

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
    with replacing(path) as file, _csv_into(file, header, starts_with_paths) as add:
        yield add


def csv_bytes(header: Sequence[str], rows: Iterable[Sequence[object]], starts_with_paths: bool) -> bytes:
    """Return what `writing_csv` would write."""
    with _csv_into(file := io.BytesIO(), header, starts_with_paths) as add:
        add(rows)
    return file.getvalue()


@contextmanager
def _csv_into(file: BinaryIO, header: Sequence[str], starts_with_paths: bool) -> Iterator[AddRows]:
    first_prefix = f".{os.sep}" if starts_with_paths else "'"

    def add(rows: Iterable[Sequence[object]]) -> None:
        for first, *cells in rows:
            writer.writerow([_escaped(first, first_prefix), *(_escaped(cell, "'") for cell in cells)])

    text = io.TextIOWrapper(file, "utf-8", "backslashreplace", newline="")
    writer = csv.writer(text)
    writer.writerow(header)
    yield add
    text.detach()


def _escaped(cell: object, prefix: str) -> object:
    return prefix + cell if isinstance(cell, str) and cell.lstrip(" ").startswith(_FORMULA_MARKS) else cell
