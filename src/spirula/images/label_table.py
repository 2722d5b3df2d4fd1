"""Read a CSV file of paths and labels, as a spreadsheet saves it."""

import codecs
import csv
import io
import itertools
import os
import unicodedata
from pathlib import Path

from spirula.aliases import FilePath
from spirula.errors import SpirulaError

_COLUMNS = {
    "path": ("path", "file", "filename", "image"),
    "label": ("label", "class"),
    "group": ("group",),
    "mask": ("mask",),
}
_DELIMITERS = ",;\t"
_TITLE_ROWS = 5  # that may stand above the header


def read_table(path: FilePath) -> tuple[list[str], list[str], list[str | None], list[str | None]]:
    """The columns path, label, group and mask. Relative paths start at the file's own folder."""
    text = _decode(path)
    try:
        rows = _rows(path, text)
    except csv.Error as problem:
        raise SpirulaError(f"{path}: it is not valid CSV ({problem}); check its quotation marks") from None
    labels: dict[tuple[str, str | None], str] = {}
    groups = []
    for line, row in rows:
        for column in ("path", "label"):
            if not row.get(column):
                raise SpirulaError(f"{path}, line {line}: the {column} is empty; fill it in or delete the row")
        key = _locate(path, row["path"]), _locate(path, row["mask"]) if row.get("mask") else None
        label, group = (_name(row.get(column, "")) for column in ("label", "group"))
        if key not in labels:
            labels[key] = label
            groups.append(group or None)
        elif labels[key] != label:
            raise SpirulaError(f"{path}, line {line}: {row['path']} is both {labels[key]} and {label}; keep one")
    return [image for image, _ in labels], list(labels.values()), groups, [mask for _, mask in labels]


def _name(cell: str) -> str:
    """Names that look the same are the same, whatever their spaces and accents are made of."""
    return unicodedata.normalize("NFC", " ".join(cell.split()))


def _decode(path: FilePath) -> str:
    data = Path(path).read_bytes()
    try:
        return data.decode("utf-16" if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8-sig")
    except UnicodeError:
        raise SpirulaError(f'{path}: it is not UTF-8 text; save it as "CSV UTF-8", or give a folder') from None


def _rows(path: FilePath, text: str) -> list[tuple[int, dict[str, str]]]:
    """Each row's line and cells. The delimiter is the one under which the header names the columns."""
    for delimiter in _DELIMITERS:
        reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)
        filled = ([cell.strip() for cell in row] for row in reader if "".join(row).strip())
        headers = ([cell.lower() for cell in row] for row in itertools.islice(filled, _TITLE_ROWS + 1))
        for header in headers:
            places = {column: _place(path, header, names) for column, names in _COLUMNS.items()}
            if places["path"] is not None and places["label"] is not None:
                break
        else:
            continue
        rows = []
        for row in filled:
            cells = {column: row[at] for column, at in places.items() if at is not None and at < len(row)}
            if any(row[len(header) :]) or any("\n" in cell or "\r" in cell for cell in cells.values()):
                raise SpirulaError(
                    f"{path}, line {reader.line_num}: the cells do not match the header; check the quotation marks"
                )
            rows.append((reader.line_num, cells))
        return rows
    raise SpirulaError(f"{path}: its first row must name the columns path and label; add that row, or give a folder")


def _place(path: FilePath, header: list[str], names: tuple[str, ...]) -> int | None:
    name = next((name for name in names if name in header), None)
    if name is not None and header.count(name) > 1:
        raise SpirulaError(f"{path}: two columns are named {name}; rename one")
    return None if name is None else header.index(name)


def _locate(table: FilePath, cell: str) -> str:
    """Windows writes backslashes, and macOS may spell an accent as two characters."""
    spellings = (cell, *(unicodedata.normalize(form, cell.replace("\\", "/")) for form in ("NFC", "NFD")))
    paths = [str(Path(table).parent / spelling) for spelling in spellings]
    return next(filter(os.path.exists, paths), paths[0])
