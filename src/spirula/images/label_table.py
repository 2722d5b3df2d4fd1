"""Read a CSV file of paths and labels, as a spreadsheet saves it."""

import itertools
import logging
import os
import re
import unicodedata
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from spirula.aliases import FilePath, ImageSource
from spirula.errors import SpirulaError
from spirula.images.folders import SUFFIXES, identity
from spirula.images.formats import count_pages
from spirula.images.names import format_similar_names, similar_names, tidy
from spirula.images.raster import PageOf
from spirula.images.table_text import column_name, read_records, read_text

log = logging.getLogger(__name__)

# The headers that are accepted for each column, in order of preference, as `column_name` normalises them.
_COLUMNS = {
    "path": (
        *("path", "file", "filename", "image", "filepath", "imagepath", "imagefile", "imagefilename", "imagename"),
        *("imgpath", "imgname", "img", "fname", "paths", "files", "filenames", "images", "photo", "picture"),
    ),
    "label": ("label", "class", "labels", "classes", "classname", "labelname", "classlabel", "category"),
    "group": ("group", "groups", "groupid", "groupname"),
    "mask": ("mask", "masks", "maskpath", "maskfile", "maskfilename", "maskfilepath", "maskname", "maskimage"),
    "page": ("page",),
    "unknown": ("unknown",),  # in a table of predictions
}
# `predict` writes an apostrophe before a label that a spreadsheet would take for a formula.
_FORMULA_GUARD = re.compile("^'(?= *[-+=@])")
_DELIMITERS = ",;\t"
_TITLE_ROWS = 5  # up to this many rows may come before the header
_SHORTEST_TYPO = 3  # shorter labels, such as A and a, may differ in case on purpose


class Row(NamedTuple):
    image: ImageSource
    label: str
    group: str | None
    mask: str | None


def is_table(path: FilePath) -> bool:
    """Return whether a path that may name an image, a folder or a table names a table."""
    return os.path.isfile(path) and Path(path).suffix.lower() in (".csv", ".tsv", ".txt")


def read_table(path: FilePath, skip_unlabelled: bool = False) -> list[Row]:
    """Return a row for each image or masked region, without repeats. Relative paths start at the table's folder.

    A row without a label is an error, unless `skip_unlabelled`.
    """
    rows: dict[object, Row] = {}
    first_lines: dict[str, int] = {}
    unknown_lines = []
    for line, cells in _cells(path, read_text(path, ", or give a folder")):
        if skip_unlabelled and not cells.get("label"):
            continue
        for column in ("path", "label"):
            if not cells.get(column):
                raise SpirulaError(f"{path}, line {line}: the {column} is empty; fill it in or delete the row")
        file = _locate(path, cells["path"])
        mask = _locate(path, cells["mask"]) if cells.get("mask") else None
        page = _page(f"{path}, line {line}", file, cells.get("page"))
        row = Row(
            file if page is None else PageOf(file, page),
            tidy(_FORMULA_GUARD.sub("", cells["label"])),
            tidy(cells.get("group", "")) or None,
            mask,
        )
        first = rows.setdefault((_same_file(file), page, mask and _same_file(mask)), row)
        if first.label != row.label:
            raise SpirulaError(f"{path}, line {line}: {cells['path']} is both {first.label} and {row.label}; keep one")
        first_lines.setdefault(row.label, line)
        if cells.get("unknown", "").lower() == "true":
            unknown_lines.append(line)
    if unknown_lines:
        log.warning(
            "%s: %d row(s), the first on line %d, are marked unknown, and are learnt under their labels all the same; "
            "correct or delete them",
            path,
            len(unknown_lines),
            unknown_lines[0],
        )
    if twins := [each for each in similar_names(first_lines) if max(map(len, each)) >= _SHORTEST_TYPO]:
        raise SpirulaError(
            f"{path}, line {max(first_lines[label] for label in twins[0])}: some labels are nearly the same "
            f"({format_similar_names(twins)}); spell each class one way, or make their names differ more"
        )
    return list(rows.values())


def _cells(path: FilePath, text: str) -> Iterator[tuple[int, dict[str, str]]]:
    """Yield each row's line number, and its cells under the keys of `_COLUMNS`."""
    delimiter, header, columns, records = _find_header(path, text)
    if "mask" not in columns and (unused := [name for name in header if "mask" in name.lower()]):
        log.warning("%s: the column %s is ignored; if it holds the paths of masks, name it mask", path, unused[0])
    for line, row in records:
        if row == header:  # two tables were joined
            continue
        cells = {column: row[index] for column, index in columns.items() if index < len(row)}
        has_line_break = any("\n" in cell or "\r" in cell for cell in cells.values())
        has_extra_cells = any(row[len(header) :])
        if (
            has_line_break
            or has_extra_cells
            or any(_has_swallowed_rows(path, cell, delimiter, columns) for cell in row)
        ):
            raise SpirulaError(f"{path}, line {line}: the cells do not match the header; check the quotation marks")
        yield line, cells


def _find_header(path: FilePath, text: str) -> tuple[str, list[str], dict[str, int], Iterator[tuple[int, list[str]]]]:
    """Try each delimiter until an early row names the columns path and label.

    Returns that delimiter, that row, the index of each known column, and the records that follow.
    """
    for delimiter in _DELIMITERS:
        records = read_records(path, text, delimiter)
        for _, header in itertools.islice(records, _TITLE_ROWS + 1):
            names = [column_name(cell) for cell in header]
            indices = {column: _column_index(path, names, column) for column in _COLUMNS}
            columns = {column: index for column, index in indices.items() if index is not None}
            if {"path", "label"} <= columns.keys():
                return delimiter, header, columns, records
    raise SpirulaError(f"{path}: its first row must name the columns path and label; add that row, or give a folder")


def _has_swallowed_rows(table: FilePath, cell: str, delimiter: str, columns: dict[str, int]) -> bool:
    """Whether a stray quotation mark has made a cell swallow the rows below it. A note of several lines is fine."""
    for line in cell.splitlines()[1:]:
        parts = [part.strip(' "') for part in line.split(delimiter)]
        if len(parts) > 1 and any(part.lower().endswith(SUFFIXES) for part in parts[columns["path"] :]):
            return True
        if len(parts) > max(columns["path"], 1) and os.path.isfile(_locate(table, parts[columns["path"]])):
            return True
    return False


def _column_index(path: FilePath, header: list[str], column: str) -> int | None:
    name = next((name for name in _COLUMNS[column] if name in header), None)
    if name is not None and header.count(name) > 1 and column not in ("page", "unknown"):
        raise SpirulaError(f"{path}: two columns are named {name}; rename one")
    return None if name is None else header.index(name)


def _page(where: str, file: str, cell: str | None) -> int | None:
    """Return the page that a cell names. It is ignored unless the file is a stack, as it may mean something else."""
    if not cell or count_pages(file) == 1:
        return None
    if not cell.removesuffix(".0").isdecimal():
        raise SpirulaError(f"{where}: the page is {cell!r}; give a whole number, counted from 0, or none for all")
    return int(cell.removesuffix(".0"))


def _same_file(path: str) -> object:
    return identity(path) if os.path.exists(path) else os.path.abspath(path)


def _locate(table: FilePath, cell: str) -> str:
    """Return the path that a cell names, trying forward slashes and both Unicode forms of accents if it is missing.

    The table may come from Windows, which writes backslashes, or from macOS, which may decompose accents.
    """
    spellings = (cell, *(unicodedata.normalize(form, cell.replace("\\", "/")) for form in ("NFC", "NFD")))
    paths = [str(Path(table).parent / spelling) for spelling in spellings]
    return next(filter(os.path.exists, paths), paths[0])
