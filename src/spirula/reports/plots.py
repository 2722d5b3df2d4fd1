"""Plots for the reports.

Names that come from the user are written as HTML and never drawn into a picture. The browser finds a font for any
script and wraps a long name, and Matplotlib does neither.
"""

import io
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import cycle, product

import matplotlib
import numpy as np
from matplotlib.figure import Figure

from spirula.aliases import Array
from spirula.reports.page import Html, embedded, legend, row_header, tag

TEAL = "#0b6e6e"
_COLORS = [TEAL, "#e69f00", "#56b4e9", "#d55e00", "#0072b2", "#cc79a7", "#009e73", "#777777"]
_LINE_STYLES = ["solid", "dashed", "dotted"]  # Matplotlib and CSS use the same names.
_MAX_MARKED_POINTS = 19
_MAX_NAMED_CLASSES = 40


@contextmanager
def drawing(width: float, height: float) -> Iterator[Figure]:
    """Yield a figure of this size in inches. It needs no display, and takes no text for a formula."""
    style = {"text.parse_math": False, "text.usetex": False, "axes.spines.top": False, "axes.spines.right": False}
    with matplotlib.rc_context(style | {"font.size": 9}), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph")  # The name of a user's own descriptor may be in any script.
        yield Figure((width, height), dpi=130, layout="constrained")


def as_png(figure: Figure, dpi: int = 130) -> bytes:
    file = io.BytesIO()
    figure.savefig(file, format="png", dpi=dpi)
    return file.getvalue()


def curves(series: Mapping[str, tuple[Sequence[object], Sequence[float]]], x_label: str, y_label: str) -> Html:
    """Return a line plot with its legend. `series` gives the x and y values of each named line."""
    entries = []
    # The figure is small, so that its text is still legible when a phone shrinks it.
    with drawing(4.8, 3) as figure:
        axes = figure.subplots()
        for (name, (x, y)), (style, color) in zip(series.items(), cycle(product(_LINE_STYLES, _COLORS))):
            marker = "o" if len(x) <= _MAX_MARKED_POINTS else ""
            axes.plot(np.array(x), y, color=color, linestyle=style, marker=marker, markersize=4)
            entries.append((name, f"border-top: 3px {style} {color}"))
        axes.set(xlabel=x_label, ylabel=y_label)
        axes.grid(alpha=0.25)
        picture = embedded(as_png(figure, dpi=200), "png", f"{y_label} against {x_label}")
    return tag("figure", picture, legend(entries), class_="plot")


def confusion(counts: Array, classes: Sequence[object], *extra_columns: str) -> Html:
    """Return a confusion matrix, shaded by each cell's share of its row.

    `counts` has a row for each true class and a column for each predicted one. `extra_columns` names any further
    predictions, such as "unknown". A matrix too large for a table becomes a picture without names.
    """
    percentages = 100 * counts / np.maximum(counts.sum(axis=1, keepdims=True), 1e-9)
    if len(classes) > _MAX_NAMED_CLASSES:
        return _confusion_picture(percentages)
    head = tag("tr", tag("td"), *(tag("th", tag("span", name), scope="col") for name in (*classes, *extra_columns)))
    rows = (
        tag("tr", row_header(name), *map(_shaded_cell, row)) for name, row in zip(classes, percentages, strict=True)
    )
    table = tag("table", tag("thead", head), tag("tbody", *rows), class_="confusion")
    caption = tag("figcaption", "Rows are true classes and columns are predicted ones. Figures are % of the row.")
    return tag("figure", caption, tag("div", table, class_="scroll"))


def _shaded_cell(percentage: float) -> Html:
    if not percentage:
        return tag("td")
    # A rare mistake is not rounded away, either in its own cell or in the diagonal's.
    if percentage < 1:
        text = "<1"
    elif 99 < percentage < 100:
        text = ">99"
    else:
        text = f"{percentage:.0f}"
    return tag("td", text, style=f"--share: {percentage / 100:.2f}")


def _confusion_picture(percentages: Array) -> Html:
    with drawing(4.8, 4) as figure:
        axes = figure.subplots()
        figure.colorbar(axes.imshow(percentages, cmap="GnBu", vmin=0, vmax=100), shrink=0.6, label="% of the row")
        axes.set(xlabel="predicted class", ylabel="true class")
        return tag("figure", embedded(as_png(figure, dpi=200), "png", "Confusion matrix"), class_="plot")
