"""Printing for the commands. Results go to standard output, and progress and warnings to standard error.

File names and labels come from the user, so they are escaped and can never control the terminal.
"""

import io
import json
import logging
import re
import sys
import time
import warnings
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import typer

# Control characters, those that reorder text, and the bytes of a name that is not valid text.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_NUMBER = re.compile(r"[-+\d.,%± e()–]*")
_BAR_DELAY = 0.5  # seconds of work before a progress bar appears

NO_VALUE = "–"  # in a table


def printable(value: object) -> str:
    """Return `value` as text, with an escape sequence in place of each character that a terminal would act on."""
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], str(value))


def line(text: str = "", bold: bool = False, gap: bool = False) -> None:
    """Print a line of results, after an empty one if `gap` is true."""
    progress.clear()
    if gap:
        print()
    print(_styled(printable(text), bold), flush=True)


def say(text: str) -> None:
    """Print a message to standard error."""
    progress.clear()
    print(printable(text), file=sys.stderr)


def print_json(value: object) -> None:
    progress.clear()
    print(json.dumps(value, indent=2, default=str))


def table(header: Sequence[object], rows: Iterable[Sequence[object]], optional: Collection[str] = ()) -> None:
    """Print a table. No row is wrapped or cut, so that a path can be copied from it.

    A column that is named in `optional` is left out if it holds no value.

    >>> table(["class", "images", "note"], [("oak", 120, ""), ("walnut", 8, "")], optional=["note"])
    class   images
    oak        120
    walnut       8
    """
    cells = ([printable(value) for value in row] for row in (header, *rows))
    columns = [
        _aligned(title, values)
        for title, *values in zip(*cells, strict=True)
        if title not in optional or any(value not in ("", NO_VALUE) for value in values)
    ]
    progress.clear()
    for number, row in enumerate(zip(*columns, strict=True)):
        print(_styled("  ".join(row).rstrip(), bold=number == 0))


def _aligned(title: str, values: list[str]) -> list[str]:
    """Pad a column's cells to one width. Numbers are aligned to the right, and text to the left."""
    cells = [title, *values]
    width = max(map(_width, cells))
    if all(map(_NUMBER.fullmatch, values)):
        return [" " * (width - _width(cell)) + cell for cell in cells]
    return [cell + " " * (width - _width(cell)) for cell in cells]


class _Bars:
    """A `Progress` that draws on a terminal, once work has taken long enough to need it."""

    def __init__(self) -> None:
        self._display: Any = None
        self._tasks: dict[str, Any] = {}
        self._since = time.monotonic()

    def __call__(self, activity: str, done: int, total: int) -> None:
        if self._display is None:
            if not sys.stderr.isatty() or time.monotonic() - self._since < _BAR_DELAY:
                return
            from rich import progress as parts
            from rich.console import Console

            columns = ("{task.description}", parts.BarColumn(), parts.MofNCompleteColumn(), parts.TimeRemainingColumn())
            self._display = parts.Progress(
                *columns, console=Console(stderr=True), transient=True, redirect_stdout=False
            )
            self._display.start()
        if activity not in self._tasks:
            self._tasks[activity] = self._display.add_task(activity)
        self._display.update(self._tasks[activity], completed=done, total=total, visible=done < total)

    def clear(self) -> None:
        if self._display is not None:
            self._display.stop()
        self._display = None
        self._tasks = {}


progress = _Bars()


class _Messages(logging.Handler):
    """Prints each of the library's messages once. Those not logged as "routine" are shown as warnings."""

    def __init__(self) -> None:
        super().__init__()
        self._said: set[str] = set()

    def emit(self, record: logging.LogRecord) -> None:
        text = record.getMessage()
        if text not in self._said:
            self._said.add(text)
            say(text if hasattr(record, "routine") else f"warning: {text}")


@contextmanager
def session() -> Iterator[None]:
    """Show Spirula's messages while a command runs, and hide those of the libraries that decode images."""
    log = logging.getLogger("spirula")
    handler = _Messages()
    log.addHandler(handler)
    for decoder in ("tifffile", "imagecodecs"):
        logging.getLogger(decoder).disabled = True
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # The terminal's encoding may lack a character of a name.
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="PIL")
            yield
    finally:
        progress.clear()
        log.removeHandler(handler)


def _styled(text: str, bold: bool) -> str:
    return typer.style(text, bold=True) if bold and sys.stdout.isatty() else text


def _width(text: str) -> int:
    """Return the number of terminal columns that `text` fills. A Japanese character, for one, fills two."""
    if text.isascii():
        return len(text)
    from rich.cells import cell_len

    return cell_len(text)
