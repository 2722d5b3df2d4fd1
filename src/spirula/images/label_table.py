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
from spirula.images.names import near_twins, spell_twins, tidy
from spirula.images.raster import PageOf
from spirula.images.table_text import column_name, read_records, read_text

log = logging.getLogger(__name__)

# In order of preference, without the spaces, dashes and underscores that headers may have.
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
_GUARD = re.compile("^'(?= *[-+=@])")  # what `predict` puts before a label that looks like a formula
_DELIMITERS = ",;\t"
_TITLE_ROWS = 5  # that may stand above the header
_SHORTEST_SLIP = 3  # letters: shorter labels, such as A and a, may differ in case on purpose


class Row(NamedTuple):
    image: ImageSource
    label: str
    group: str | None
    mask: str | None


def read_table(path: FilePath) -> list[Row]:
    """A row for each image or region. Relative paths start at the file's own folder."""
    rows: dict[object, Row] = {}
    lines: dict[str, int] = {}
    unknown = []
    for line, cells in _cells(path, read_text(path, ", or give a folder")):
        for column in ("path", "label"):
            if not cells.get(column):
                raise SpirulaError(f"{path}, line {line}: the {column} is empty; fill it in or delete the row")
        file, mask = _locate(path, cells["path"]), _locate(path, cells["mask"]) if cells.get("mask") else None
        page = _page(f"{path}, line {line}", file, cells.get("page"))
        row = Row(
            file if page is None else PageOf(file, page),
            tidy(_GUARD.sub("", cells["label"])),
            tidy(cells.get("group", "")) or None,
            mask,
        )
        first = rows.setdefault((_same_file(file), page, mask and _same_file(mask)), row)
        if first.label != row.label:
            raise SpirulaError(f"{path}, line {line}: {cells['path']} is both {first.label} and {row.label}; keep one")
        lines.setdefault(row.label, line)
        unknown += [line] * (cells.get("unknown", "").lower() == "true")
    if unknown:
        log.warning(
            "%s: %d row(s), the first on line %d, are marked unknown, and are learnt under their labels all the same; "
            "correct or delete them",
            *(path, len(unknown), unknown[0]),
        )
    if twins := [each for each in near_twins(lines) if max(map(len, each)) >= _SHORTEST_SLIP]:
        raise SpirulaError(
            f"{path}, line {max(map(lines.__getitem__, twins[0]))}: some labels are nearly the same "
            f"({spell_twins(twins)}); spell each class one way, or make their names differ more"
        )
    return list(rows.values())


def _cells(path: FilePath, text: str) -> Iterator[tuple[int, dict[str, str]]]:
    """Each row's line and cells. The delimiter is the one under which the header names the columns."""
    for delimiter in _DELIMITERS:
        records = read_records(path, text, delimiter)
        for _, header in itertools.islice(records, _TITLE_ROWS + 1):
            names = [column_name(cell) for cell in header]
            places = {column: at for column in _COLUMNS if (at := _place(path, names, column)) is not None}
            if {"path", "label"} <= places.keys():
                break
        else:
            continue
        if "mask" not in places and (unused := [name for name in header if "mask" in name.lower()]):
            log.warning("%s: the column %s is ignored; if it holds the paths of masks, name it mask", path, unused[0])
        for line, row in records:
            if row == header:  # two tables were joined
                continue
            cells = {column: row[at] for column, at in places.items() if at < len(row)}
            is_broken = any("\n" in cell or "\r" in cell for cell in cells.values())
            if is_broken or any(row[len(header) :]) or any(_holds_rows(path, cell, delimiter, places) for cell in row):
                raise SpirulaError(f"{path}, line {line}: the cells do not match the header; check the quotation marks")
            yield line, cells
        return
    raise SpirulaError(f"{path}: its first row must name the columns path and label; add that row, or give a folder")


def _holds_rows(table: FilePath, cell: str, delimiter: str, places: dict[str, int]) -> bool:
    """Whether a stray quotation mark has made a cell swallow the rows below it. A note of several lines is fine."""
    for line in cell.splitlines()[1:]:
        parts = [part.strip(' "') for part in line.split(delimiter)]
        if len(parts) > 1 and any(part.lower().endswith(SUFFIXES) for part in parts[places["path"] :]):
            return True
        if len(parts) > max(places["path"], 1) and os.path.isfile(_locate(table, parts[places["path"]])):
            return True
    return False


def _place(path: FilePath, header: list[str], column: str) -> int | None:
    name = next((name for name in _COLUMNS[column] if name in header), None)
    if name is not None and header.count(name) > 1 and column not in ("page", "unknown"):
        raise SpirulaError(f"{path}: two columns are named {name}; rename one")
    return None if name is None else header.index(name)


def _page(where: str, file: str, cell: str | None) -> int | None:
    """Only a stack has pages: beside any other file, such a column means something else."""
    if not cell or count_pages(file) == 1:
        return None
    if not cell.removesuffix(".0").isdecimal():
        raise SpirulaError(f"{where}: the page is {cell!r}; give a whole number, counted from 0, or none for all")
    return int(cell.removesuffix(".0"))


def _same_file(path: str) -> object:
    return identity(path) if os.path.exists(path) else os.path.abspath(path)


def _locate(table: FilePath, cell: str) -> str:
    """Windows writes backslashes, and macOS may spell an accent as two characters."""
    spellings = (cell, *(unicodedata.normalize(form, cell.replace("\\", "/")) for form in ("NFC", "NFD")))
    paths = [str(Path(table).parent / spelling) for spelling in spellings]
    return next(filter(os.path.exists, paths), paths[0])
