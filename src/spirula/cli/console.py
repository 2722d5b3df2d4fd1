"""Results go to standard output; progress and warnings to standard error. Users' text is never markup."""

import json
import logging
import re
import sys
import time
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import typer

# Control characters, those that reorder text, and the bytes of a name that is not valid text.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_NUMBER = re.compile(r"[-+\d.,%± e()–]*")
_PATIENCE = 0.5  # seconds of work before a bar shows


def printable(value: object) -> str:
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], str(value))


def line(text: str = "", bold: bool = False, gap: bool = False) -> None:
    progress.clear()
    print("\n" * gap + _styled(printable(text), bold), flush=True)


def say(text: str) -> None:
    progress.clear()
    print(printable(text), file=sys.stderr)


def print_json(value: object) -> None:
    progress.clear()
    print(json.dumps(value, indent=2, default=str))


def table(header: Sequence[object], rows: Iterable[Sequence[object]]) -> None:
    """One line a row, never wrapped or cut, so that a path can be copied. Numbers align to the right."""
    cells = [[printable(value) for value in row] for row in (header, *rows)]
    columns = list(zip(*cells, strict=True))
    widths = [max(map(_width, column)) for column in columns]
    numeric = [all(map(_NUMBER.fullmatch, column[1:])) for column in columns]
    progress.clear()
    for number, row in enumerate(cells):
        gaps = (" " * (width - _width(cell)) for cell, width in zip(row, widths, strict=True))
        text = "  ".join(
            gap + cell if right else cell + gap for cell, gap, right in zip(row, gaps, numeric, strict=True)
        )
        print(_styled(text.rstrip(), bold=not number))


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 'es' if noun.endswith('s') else 's'}"


class _Bars:
    """A `Progress` that draws on a terminal, once work has taken long enough to need it."""

    def __init__(self) -> None:
        self._display: Any = None
        self._tasks: dict[str, Any] = {}
        self._since = time.monotonic()

    def __call__(self, activity: str, done: int, total: int) -> None:
        if self._display is None:
            if not sys.stderr.isatty() or time.monotonic() - self._since < _PATIENCE:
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
        self._display, self._tasks = None, {}


progress = _Bars()


class _Messages(logging.Handler):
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
    """Show the library's messages while a command runs, and not the decoders' own."""
    log, handler = logging.getLogger("spirula"), _Messages()
    log.addHandler(handler)
    for decoder in ("tifffile", "imagecodecs"):
        logging.getLogger(decoder).disabled = True
    getattr(sys.stdout, "reconfigure", dict)(errors="backslashreplace")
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
    if text.isascii():
        return len(text)
    from rich.cells import cell_len

    return cell_len(text)
