"""Decode a CSV file and split it into rows, however a spreadsheet saved it."""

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
    """Yield each row that is not empty, with the number of the line on which it starts."""
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)
    line = 1
    try:
        for row in reader:
            if "".join(row).strip():
                yield line, [cell.strip() for cell in row]
            line = reader.line_num + 1
    except csv.Error as problem:
        raise SpirulaError(f"{path}, line {line}: it is not valid CSV ({problem}); check the quotation marks") from None


def column_name(cell: str) -> str:
    """Normalise a header to lower case, without spaces, dashes or underscores."""
    return re.sub(r"[ _-]", "", tidy(cell).lower())
