"""Read the names that a user gives to the values or colours of label images."""

import os
import re
from collections.abc import Iterator, Mapping
from typing import Any

from spirula.aliases import FilePath
from spirula.annotations.tags import Tag, parse_color, whole_number
from spirula.errors import MissingFileError, OptionError, SpirulaError
from spirula.images.arrays import is_path
from spirula.images.folders import files_below
from spirula.images.names import tidy
from spirula.images.table_text import column_name, read_records, read_text

_DELIMITERS = ",;\t|"
# In order of preference, without the spaces, dashes and underscores that headers may have.
_COLUMNS = {
    "value": ("value", "pixelvalue", "labelvalue", "classvalue", "classid", "labelid", "id", "index", "code"),
    "name": ("name", "classname", "labelname", "class", "label", "category"),
    "color": ("color", "colour", "hex", "rgb", "hexcolor", "hexcolour", "colorhex", "colourhex", "rgbcolor"),
    "red": ("r", "red"),
    "green": ("g", "green"),
    "blue": ("b", "blue"),
}
_CHANNELS = ("red", "green", "blue")


def legends_in(annotations: Any) -> list[str]:
    """Return the path of each legend.csv below `annotations`, if that is a folder."""
    if not is_path(annotations):
        return []
    return [path for path in files_below(annotations) if os.path.basename(path).lower() == "legend.csv"]


def read_names(names: Any) -> list[Tag]:
    """Return a tag for each entry of a mapping from values or colours to names, or for each row of some tables."""
    if names is None:
        return []
    if is_path(names):
        entries = list(_rows(names))
    elif isinstance(names, list) and all(is_path(path) and os.path.isfile(path) for path in names):
        entries = [entry for path in names for entry in _rows(path)]
    elif isinstance(names, Mapping):
        entries = [("names", str(key), str(name), "") for key, name in names.items()]
    else:
        raise OptionError(f"names is a mapping from values to names, or the path of a table of them, not {names!r}")
    tags: dict[object, Tag] = {}
    for where, key, name, color in entries:
        tag = Tag(tidy(name), whole_number(key), parse_color(key) or parse_color(color))
        if tag.value is None and parse_color(key) is None:
            raise SpirulaError(f"{where}: the value is {key!r}; give a whole number, or a colour such as #ff8000")
        if not tag.name:
            raise SpirulaError(f"{where}: {key} has no name; fill it in or delete the row")
        first = tags.setdefault(tag.color if tag.value is None else tag.value, tag)
        if first.name != tag.name:
            raise SpirulaError(f"{where}: {key} is both {first.name} and {tag.name}; keep one")
    return list(tags.values())


def _rows(path: FilePath) -> Iterator[tuple[str, str, str, str]]:
    """Yield each row's file and line, value, name and colour.

    Each delimiter is tried in turn, until one gives a header that names the columns, or only rows of a value and a
    name.
    """
    if not os.path.isfile(path):
        raise MissingFileError(f"{path}: no such file; check the path")
    text = read_text(path)
    for delimiter in _DELIMITERS:
        rows = list(read_records(path, text, delimiter))
        start = next((number for number, (_, row) in enumerate(rows) if _column_indices(row)), None)
        if start is not None:
            header, rows = rows[start][1], rows[start + 1 :]
        elif rows and all(_is_bare_pair(row) for _, row in rows):
            header = ["value", "name"]
        else:
            continue
        indices = _column_indices(header)
        for line, row in rows:
            where = f"{path}, line {line}"
            if any(row[len(header) :]) or any("\n" in cell or "\r" in cell for cell in row):
                raise SpirulaError(f"{where}: the cells do not match the header; check the quotation marks")
            cells = {column: row[index] for column, index in indices.items() if index < len(row)}
            if row != header:  # The header repeats where two tables have been joined.
                color = _as_hex(where, cells.get("color") or " ".join(cells.get(name, "") for name in _CHANNELS))
                yield where, cells.get("value") or color, cells.get("name", ""), color
        return
    raise SpirulaError(f"{path}: its first row must name the columns value and name; add that row")


def _is_bare_pair(row: list[str]) -> bool:
    return len(row) > 1 and not any(row[2:]) and (whole_number(row[0]) is not None or parse_color(row[0]) is not None)


def _as_hex(where: str, cell: str) -> str:
    """Return a cell's colour as #rrggbb, or "" if the cell is empty.

    Any other text is an error. If it were ignored, that colour would be numbered like one without a row, and could take
    the name of another.

    >>> [_as_hex("", cell) for cell in ("FF8000", "rgb(255, 128, 0)", "255 128 0", " ")]
    ['#FF8000', '#ff8000', '#ff8000', '']
    """
    cell = cell.strip()
    if not cell:
        return ""
    color = "#" + cell.removeprefix("#")
    if parse_color(color):
        return color
    levels = [whole_number(part) for part in re.split(r"[\s,;]+", cell.lower().removeprefix("rgb").strip("()[] "))]
    if len(levels) != len(_CHANNELS) or any(level is None or level > 255 for level in levels):
        raise SpirulaError(f"{where}: the colour is {cell!r}; give it as #ff8000 or 255 128 0, or leave it empty")
    return "#" + "".join(f"{level:02x}" for level in levels)


def _column_indices(header: list[str]) -> dict[str, int]:
    """Return the index of each known column, or an empty dict if the row is not a header."""
    names = list(map(column_name, header))
    found = {column: [names.index(name) for name in usual if name in names] for column, usual in _COLUMNS.items()}
    indices = {column: each[0] for column, each in found.items() if each}
    has_key = "value" in indices or "color" in indices or all(name in indices for name in _CHANNELS)
    return indices if "name" in indices and has_key else {}
