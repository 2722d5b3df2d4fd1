"""Plots, drawn without a display. Users' labels are never read as mathematics."""

import io
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

import matplotlib
import numpy as np
from matplotlib.figure import Figure

from spirula.aliases import Array
from spirula.reports.page import Html, embedded

TEAL = "#0b6e6e"
_COLORS = [TEAL, "#e69f00", "#56b4e9", "#d55e00", "#0072b2", "#cc79a7", "#009e73", "#777777"]
_NAMED_CLASSES = 40
_LONGEST_LABEL = 28


@contextmanager
def drawing(width: float, height: float) -> Iterator[Figure]:
    style = {"text.parse_math": False, "text.usetex": False, "axes.spines.top": False, "axes.spines.right": False}
    with matplotlib.rc_context(style | {"font.size": 9}), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph")  # the tables beside a plot show every script
        yield Figure((width, height), dpi=130, layout="constrained")


def as_png(figure: Figure) -> bytes:
    figure.savefig(file := io.BytesIO(), format="png")
    return file.getvalue()


def curves(series: Mapping[str, tuple[Sequence[object], Sequence[float]]], across: str, up: str) -> Html:
    with drawing(7, 3.8) as figure:
        axes = figure.subplots()
        for number, (name, (x, y)) in enumerate(series.items()):
            axes.plot(np.array(x), y, "o-" if len(x) < 20 else "-", color=_COLORS[number % len(_COLORS)], label=name)
        axes.set(xlabel=across, ylabel=up)
        axes.grid(alpha=0.25)
        figure.legend(loc="outside right upper", frameon=False)
        return embedded(as_png(figure), "png", f"{up} against {across}", class_="plot")


def confusion(counts: Array, classes: Sequence[object], *further: str) -> Html:
    """`further` names the last columns, which have no rows."""
    shares = 100 * counts / np.maximum(counts.sum(axis=1, keepdims=True), 1e-9)
    with drawing(7, 6.2) as figure:
        axes = figure.subplots()
        figure.colorbar(axes.imshow(shares, cmap="GnBu", vmin=0, vmax=100), shrink=0.6, label="% of the row")
        axes.set(xlabel="predicted", ylabel="true class")
        if len(classes) <= _NAMED_CLASSES:
            names = [str(each).encode(errors="replace").decode()[:_LONGEST_LABEL] for each in (*classes, *further)]
            axes.set_xticks(range(len(names)), names, rotation=60, ha="right", rotation_mode="anchor")
            axes.set_yticks(range(len(classes)), names[: len(classes)])
            for row, column in np.argwhere(shares >= 0.5):
                share, size = shares[row, column], min(9, 160 / len(names))
                axes.text(
                    column, row, f"{share:.0f}", ha="center", va="center", size=size, c="w" if share > 60 else "k"
                )
        return embedded(as_png(figure), "png", "Confusion matrix", class_="plot")
