"""Open a JSON file of marks, and say which file is at fault when something is wrong with it."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from spirula.aliases import FilePath
from spirula.errors import MissingFileError, SpirulaError
from spirula.images.arrays import is_path

SUFFIXES = (".geojson", ".json")


def is_document(source: Any) -> bool:
    """Tell whether `source` is the path of a JSON file."""
    return is_path(source) and os.fspath(source).lower().endswith(SUFFIXES)


def load_document(path: FilePath) -> Any:
    try:
        return json.loads(Path(path).read_bytes())
    except FileNotFoundError:
        raise MissingFileError(f"{path}: no such file; check the path") from None
    except OSError as problem:
        raise SpirulaError(f"{path}: cannot be read ({problem.strerror}); check its permissions") from None
    except (ValueError, RecursionError) as problem:
        raise SpirulaError(f"{path}: it is not valid JSON ({problem}); export it again, as UTF-8") from None


@contextmanager
def errors_from(origin: str) -> Iterator[None]:
    """Put `origin` in front of the message of any error in the block.

    The errors that arise when a part of a document is missing, or is of the wrong type, become a `SpirulaError` too.
    """
    try:
        yield
    except SpirulaError as problem:
        raise type(problem)(f"{origin}: {str(problem).removeprefix(f'{origin}: ')}") from None
    except (LookupError, TypeError, ValueError, AttributeError, OverflowError) as problem:
        cause = f"{problem} is missing" if isinstance(problem, KeyError) else problem
        raise SpirulaError(f"{origin}: its marks are malformed ({cause}); export them again") from problem
