"""Tables of measured figures beside printed ones."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from spirula.aliases import FilePath
from spirula.evaluate.classification import ClassificationResult
from spirula.reports import page
from spirula.reports.page import Html, tag


class Cell(NamedTuple):
    """A measured figure, with the paper's figure and the standard deviation over splits where those exist."""

    measured: float | None  # None if the method learns, and such methods were left out
    printed: float | None = None
    deviation: float | None = None


def percent(result: ClassificationResult, printed: float | None = None) -> Cell:
    return Cell(100 * result.accuracy, printed, 100 * result.deviation)


@dataclass
class Table:
    """One table of a report. `method` says in a sentence or two how it was measured."""

    title: str
    method: str
    columns: list[str]
    rows: dict[str, list[Cell]]
    digits: int = 1
    tolerance: float | None = None  # a figure farther than this from the printed one is marked
    plots: list[Html] = field(default_factory=list)

    def text(self, cell: Cell) -> str:
        """Return a cell as the terminal shows it, with the printed figure in brackets."""
        return self._measured(cell) + ("" if cell.printed is None else f" ({cell.printed:g})")

    def blocks(self) -> list[Html]:
        rows = ([name, *map(self._html, row)] for name, row in self.rows.items())
        return [tag("h2", self.title), tag("p", self.method), page.table(["", *self.columns], rows), *self.plots]

    def as_dict(self) -> dict[str, Any]:
        rows = {name: dict(zip(self.columns, map(Cell._asdict, row), strict=True)) for name, row in self.rows.items()}
        return {"title": self.title, "method": self.method, "rows": rows}

    def _measured(self, cell: Cell) -> str:
        if cell.measured is None:
            return "left out by --no-learning"
        figure = f"{cell.measured:,}" if isinstance(cell.measured, int) else f"{cell.measured:.{self.digits}f}"
        return figure + (f" ± {cell.deviation:.{self.digits}f}" if cell.deviation else "")

    def _html(self, cell: Cell) -> Html:
        if cell.printed is None or cell.measured is None:
            return tag("span", self.text(cell))
        far = self.tolerance is not None and abs(cell.measured - cell.printed) > self.tolerance
        return tag(
            "span", tag("mark" if far else "span", self._measured(cell)), tag("small", f"printed {cell.printed:g}")
        )


@dataclass
class Findings:
    """Everything that one reproduction measured."""

    paper: str
    data_set: str | None  # the name of the paper's data set, if the folder is one
    notes: list[str]
    tables: list[Table]
    curves: dict[str, dict[str, list[float]]] = field(default_factory=dict)

    def as_dict(self) -> dict[str, Any]:
        return vars(self) | {"tables": [table.as_dict() for table in self.tables]}

    def write_page(self, path: FilePath) -> None:
        blocks = [block for table in self.tables for block in table.blocks()]
        page.write_page(path, self.paper, *(tag("p", note) for note in self.notes), *blocks)
