"""The experiments of Kazak and Koc, "Some variants of spiral LBP in texture recognition", 2018."""

import itertools
import time
from functools import cache, lru_cache
from typing import Unpack

import cv2
import numpy as np

from spirula.aliases import Array, FilePath
from spirula.batch import RunOptions
from spirula.descriptors.catalogue import descriptor
from spirula.descriptors.preparation import prepare
from spirula.evaluate.classification import ClassificationExperiment, ClassificationResult
from spirula.images.eight_bit import grey_bytes
from spirula.reports import plots
from spirula.reproduce import printed
from spirula.reproduce.data_sets import DataSet, open_data_set
from spirula.reproduce.findings import Cell, Findings, Table, percent
from spirula.wording import counted

_LRC = "lrc:alpha=0"
_CLASSIFIERS = {"chi-square": "nn:metric=chi2", "SVM": "svm", "LDA": "lda", "LRC": _LRC}
_TOPOLOGIES = {
    "lbp": ("LBP", "ULBP"),
    "elbp": ("ELBP", "UELBP"),
    "s1lbp": ("S1LBP", "S1ULBP"),
    "s2lbp": ("S2LBP", "S2ULBP"),
    "s4lbp": ("S4LBP", "S4ULBP"),
}
_TRAINING_SIZES = {"UIUC": (30, 20, 15, 10), "CUReT": (46, 23, 12)}
_SWEEP = (0.2, 0.25, 0.3, 0.35, 0.4, 0.45, 0.5)  # the values of the spiral's growth b in Figure 2
_BEYOND = ("clbp", "ltp", "mrelbp", "texture")  # descriptors that the paper does not have
_TIMED_IMAGES, _TIMED_SIDE = 480, 128


def reproduce(
    folder: FilePath,
    splits: int = 10,
    learning: bool = True,
    skip_unreadable: bool = False,
    **run_options: Unpack[RunOptions],
) -> Findings:
    """Run the paper's experiments on a folder of classes.

    Without `learning`, the accuracies of descriptors that learn are not measured.
    """
    data = open_data_set(folder, skip_unreadable, **run_options)
    runs = _Runs(data, splits, run_options)
    tables = [_sweep(runs), _classifiers(runs), _topologies(runs), *_rivals(runs, learning)]
    basis = (
        "from one seeded random split" if splits == 1 else f"the mean and deviation of {splits} seeded random splits"
    )
    notes = [data.note, f"Accuracies are in per cent: {basis}."]
    return Findings("Spiral local binary patterns, after Kazak and Koc", data.name, notes, tables)


class _Runs:
    """Measures accuracies on demand, all on the same splits, and caches them because the tables overlap."""

    def __init__(self, data: DataSet, splits: int, run_options: RunOptions) -> None:
        self.data = data
        self._splits = splits
        # Another data set trains on the same shares of its smallest class as UIUC does of its 40 images.
        in_proportion = sorted({max(data.smallest_class * size // 40, 1) for size in _TRAINING_SIZES["UIUC"]})
        self.sizes = _TRAINING_SIZES.get(data.name or "", in_proportion[::-1])
        # Only the latest descriptor's vectors are kept, since 16-point histograms of every image can fill a gigabyte.
        self._experiment = lru_cache(1)(lambda spec: ClassificationExperiment(data.labelled, spec, **run_options))
        self._result = cache(self._measure)

    def __call__(self, spec: str, size: int, classifier: str = _LRC) -> ClassificationResult:
        return self._result(descriptor(spec).spec, size, classifier)

    def _measure(self, spec: str, size: int, classifier: str) -> ClassificationResult:
        return self._experiment(spec).run([classifier], size, self._splits)[0]


def _sweep(runs: _Runs) -> Table:
    names = dict(zip(("none", "u2"), _TOPOLOGIES["s1lbp"], strict=True))
    rows = {
        name: [percent(runs(f"s1lbp:b={b},mapping={mapping}", runs.sizes[0])) for b in _SWEEP]
        for mapping, name in names.items()
    }
    method = f"One spiral of 8 points, LRC, {_training(runs.sizes[0])}. On UIUC the paper finds 0.3 best."
    plot = plots.curves({name: (_SWEEP, _measured(row)) for name, row in rows.items()}, "b", "accuracy, %")
    return Table("Figure 2: the spiral's growth b", method, [f"b = {b}" for b in _SWEEP], rows, plots=[plot])


def _classifiers(runs: _Runs) -> Table:
    rows = {
        name.upper(): [percent(runs(name, runs.sizes[0], classifier)) for classifier in _CLASSIFIERS.values()]
        for name in ("lbp", "s1lbp", "s2lbp", "s4lbp")
    }
    method = f"8 points, {_training(runs.sizes[0])}. The paper finds LRC best throughout."
    series = {name: (list(rows), _measured([row[n] for row in rows.values()])) for n, name in enumerate(_CLASSIFIERS)}
    plot = plots.curves(series, "descriptor", "accuracy, %")
    return Table("Figure 6: four classifiers", method, list(_CLASSIFIERS), rows, plots=[plot])


def _topologies(runs: _Runs) -> Table:
    rows: dict[tuple[int, int], list[Cell]] = {(points, size): [] for size in runs.sizes for points in (8, 16)}
    figures = printed.TOPOLOGIES.get(runs.data.name, {})
    for points, name, mapping in itertools.product((8, 16), _TOPOLOGIES, ("none", "u2")):
        radius = points // 8
        shape = {"lbp": f",radius={radius}", "elbp": f",a={radius + 1},b={radius}"}.get(name, "")
        for size in runs.sizes:
            row = rows[points, size]
            figure = figures[points, size][len(row)] if figures else None
            row.append(percent(runs(f"{name}:points={points},mapping={mapping}{shape}", size), figure))
    method = (
        "LRC. A row is named by its points and its training images a class. With 8 and 16 points, the circle has the "
        "radii 1 and 2. The paper gives no axes for the ellipse: here they are 2 × 1 and 3 × 2."
    )
    columns = [name for pair in _TOPOLOGIES.values() for name in pair]
    series = {
        name: (runs.sizes, _measured([rows[8, size][columns.index(name)] for size in runs.sizes]))
        for name in columns[::2]
    }
    return Table(
        f"Table {2 if runs.data.name == 'CUReT' else 1}: circle, ellipse and spirals",
        method,
        columns,
        {f"{points}_{size}": row for (points, size), row in rows.items()},
        tolerance=3,
        plots=[plots.curves(series, "training images a class", "accuracy with 8 points, %")],
    )


def _rivals(runs: _Runs, learning: bool) -> list[Table]:
    # The paper's Table 3 trains on the largest size for CUReT, and on the second largest for UIUC.
    size = runs.sizes[0] if runs.data.name == "CUReT" or len(runs.sizes) == 1 else runs.sizes[1]
    crops = _timed_crops(runs.data)
    accuracies, costs = {}, {}
    for name in (*printed.RIVALS, *_BEYOND):
        figures = printed.RIVALS.get(name, {})
        chosen = descriptor(name)
        if chosen.learns and not learning:
            accuracies[name] = [Cell(None, figures.get(runs.data.name))]
        else:
            classifier = "lrc" if name == "texture" else _LRC
            accuracies[name] = [percent(runs(name, size, classifier), figures.get(runs.data.name))]
        chosen = chosen.fit(crops)
        chosen(crops[0])  # so that compiling is not timed
        started = time.perf_counter()
        for crop in crops:
            chosen(crop)
        milliseconds = 1000 * (time.perf_counter() - started) / len(crops)
        costs[name] = [Cell(milliseconds, figures.get("ms")), Cell(chosen.size, figures.get("length"))]
    learners = "is fitted on each split's training images" if learning else "is left out, as --no-learning asks"
    method = (
        f"LRC, {_training(size)}. A method that learns {learners}. "
        f"The paper does not have the last {len(_BEYOND)}; texture has its default classifier."
    )
    timing = (
        f"The mean time for {len(crops)} grey images of {_TIMED_SIDE} × {_TIMED_SIDE}. The printed times are those of "
        "MATLAB on another machine, a 2.7 GHz PC. The length of drlbp depends on the images."
    )
    return [
        Table("Table 3: other descriptors", method, ["accuracy"], accuracies, tolerance=3),
        Table("Table 4: time and length", timing, ["ms an image", "length"], costs, digits=3),
    ]


def _training(size: int) -> str:
    return f"{counted(size, 'training image')} a class"


def _timed_crops(data: DataSet) -> list[Array]:
    chosen = np.random.default_rng(0).permutation(len(data.labelled))[:_TIMED_IMAGES]
    greys = (grey_bytes(prepare(descriptor("photo"), data.labelled.images[number]).image) for number in chosen)
    return [cv2.resize(grey[:_TIMED_SIDE, :_TIMED_SIDE], (_TIMED_SIDE, _TIMED_SIDE)) for grey in greys]


def _measured(cells: list[Cell]) -> list[float]:
    return [cell.measured or 0.0 for cell in cells]
