"""The text and the rows of a CSV file, as a spreadsheet saves it."""

import codecs
import csv
import io
import re
from collections.abc import Iterator
from pathlib import Path

from spirula.aliases import FilePath
from spirula.errors import SpirulaError
from spirula.images.names import tidy


def read_text(path: FilePath, other_remedy: str = "") -> str:
    data = Path(path).read_bytes()
    try:
        return data.decode("utf-16" if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8-sig")
    except UnicodeError:
        raise SpirulaError(f'{path}: it is not UTF-8 text; save it as "CSV UTF-8"{other_remedy}') from None


def read_records(path: FilePath, text: str, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    """The rows that are not empty, each with the line on which it starts."""
    reader, line = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True), 1
    try:
        for row in reader:
            if "".join(row).strip():
                yield line, [cell.strip() for cell in row]
            line = reader.line_num + 1
    except csv.Error as problem:
        raise SpirulaError(f"{path}, line {line}: it is not valid CSV ({problem}); check the quotation marks") from None


def column_name(cell: str) -> str:
    """In lower case, without the spaces, dashes and underscores that headers may have."""
    return re.sub(r"[ _-]", "", tidy(cell).lower())
