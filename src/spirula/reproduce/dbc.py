"""The experiments of Nagaraja and Prabhakar, "Low-level features for image retrieval…", 2015.

The paper does not define its "retrieval rate". Its confusion matrix has 50 images a row and its text speaks of a
minimum distance classifier, so the rate is read here as the accuracy of the nearest neighbour on half of each class.
"""

from typing import Unpack

import numpy as np

from spirula.aliases import FilePath, Label
from spirula.batch import RunOptions
from spirula.descriptors.catalogue import descriptor
from spirula.evaluate.classification import ClassificationExperiment, ClassificationResult
from spirula.evaluate.retrieval import RetrievalExperiment, RetrievalResult
from spirula.evaluate.tables import LARGEST_MATRIX
from spirula.kernels.distances import METRICS
from spirula.reports import plots
from spirula.reproduce import printed
from spirula.reproduce.data_sets import DataSet, at_most, open_data_set
from spirula.reproduce.findings import Cell, Findings, Table, percent
from spirula.wording import counted

_CHAIN = "dbc-haar-hog"  # the paper's own descriptor
# The descriptors of Table 1, which measures rankings, and of Table 4, which measures the retrieval rate.
_RANKED = ("sift-lbp-image", "sift-lbp-patch", "color-histogram", "color-emd", "tiles-gvf", _CHAIN, "photo")
_CLASSIFIED = ("h-descriptor", "h-fusion", "phow-color", "phow-gray", _CHAIN, "photo")
_HITS, _MORE_HITS = 20, 100  # the paper's text counts the first number of hits, and its equation 23 the second
_CLASS_SIZE = 100
_RANKED_IMAGES = 1000  # Table 1 uses no more, because the earth mover's distance is solved for every pair


def reproduce(
    folder: FilePath,
    splits: int = 10,
    learning: bool = True,
    skip_unreadable: bool = False,
    **run_options: Unpack[RunOptions],
) -> Findings:
    """Run the paper's experiments on a folder of classes. Without `learning`, descriptors that learn are left out."""
    data = open_data_set(folder, skip_unreadable, **run_options)
    notes = [data.note, "Every image is a query, and counts as its own hit. At most 100 images of a class are used."]
    data = data._replace(labelled=at_most(data.labelled, _CLASS_SIZE))
    half = min(data.smallest_class, _CLASS_SIZE) // 2
    sample = at_most(data.labelled, max(_RANKED_IMAGES // len(data.labelled.classes), 2))
    if len(sample) < len(data.labelled):
        notes.append(
            f"Table 1 and its curves use a seeded sample of {len(sample):,} images, because some distances are slow."
        )
    left_out = [] if learning else [name for name in dict.fromkeys(_RANKED + _CLASSIFIED) if descriptor(name).learns]
    if left_out:
        notes.append(f"The methods that learn are left out, as --no-learning asks: {', '.join(left_out)}.")
    if len(sample) < _MORE_HITS:
        notes.append(f"There are only {len(sample)} images, so precision at {_MORE_HITS} is not measured.")
    ranked = {
        name: RetrievalExperiment(sample, name, **run_options).run(_HITS) for name in _RANKED if name not in left_out
    }
    chain = RetrievalExperiment(data.labelled, _CHAIN, **run_options)
    searches = {metric: chain.run(_HITS, metric) for metric in METRICS}
    rates = ClassificationExperiment(data.labelled, _CHAIN, **run_options).run(
        [f"nn:metric={metric}" for metric in METRICS], half, splits
    )
    own_rate = rates[METRICS.index("l2")]
    rates_by_descriptor = {
        name: own_rate
        if name == _CHAIN
        else ClassificationExperiment(data.labelled, name, **run_options).run(["nn"], half, splits)[0]
        for name in _CLASSIFIED
        if name not in left_out
    }
    method = (
        "The accuracy of the nearest neighbour, in per cent, "
        f"with {counted(half, 'training image')} a class and {counted(splits, 'split')}."
    )
    tables = [
        *_by_class(data, ranked, len(sample)),
        _confusion(data, own_rate, method),
        _distances(data, searches, rates, method),
        _rivals(data, rates_by_descriptor, method),
    ]
    curves = {name: result.curve for name, result in ranked.items()}
    return Findings("DBC, Haar wavelets and HOG, after Nagaraja and Prabhakar", data.name, notes, tables, curves)


def _by_class(data: DataSet, ranked: dict[str, RetrievalResult], images: int) -> list[Table]:
    """Return the tables of each class's precision and recall, for rankings of so many `images`."""
    printed_rows = _printed_rows(data)

    def table(title: str, method: str, figure: str, k: int) -> Table:
        rows: dict[str, list[Cell]] = {name: [] for name in (*map(str, data.labelled.classes), "(average)")}
        papers = printed.WANG_PRECISIONS if data.name == "Wang" and figure == "precision" else {}
        for name, result in ranked.items():
            column = papers.get(name)
            for label, curves in result.class_curves.items():
                paper = column[printed_rows[label]] if column and label in printed_rows else None
                rows[str(label)].append(Cell(curves[figure][k - 1], paper))
            rows["(average)"].append(Cell(result.curve[figure][k - 1], column[-1] if column else None))
        return Table(title, method, list(ranked), rows, digits=2, tolerance=0.05)

    hits = min(_HITS, images)
    method = f"The paper's text counts {_HITS} hits, and its equation 23 counts {_MORE_HITS}."
    if hits < _HITS:
        method += f" Here all {images} images count."
    precision = table(f"Table 1: precision at {hits}", method, "precision", hits)
    method = f"The share of a query's class that is among its first {hits} hits."
    recall = table(f"Recall at {hits}", method, "recall", hits)
    for figure, each in (("precision", precision), ("recall", recall)):
        series = {
            name: (result.curve["k"][:_MORE_HITS], result.curve[figure][:_MORE_HITS]) for name, result in ranked.items()
        }
        each.plots.append(plots.curves(series, "images returned", figure))
    if images < _MORE_HITS:
        return [precision, recall]
    method = "The same rankings, counted as in the paper's equation 23."
    return [precision, table(f"Table 1 again: precision at {_MORE_HITS}", method, "precision", _MORE_HITS), recall]


def _confusion(data: DataSet, result: ClassificationResult, method: str) -> Table:
    printed_rows = _printed_rows(data)
    shares = 100 * result.confusion / np.maximum(result.confusion.sum(1, keepdims=True), 1)

    def cell(row: int, column: int) -> Cell:
        true, predicted = result.classes[row], result.classes[column]
        return Cell(
            shares[row, column],
            printed.WANG_CONFUSION[printed_rows[true]][printed_rows[predicted]] if printed_rows else None,
        )

    names = list(map(str, result.classes))
    if len(names) <= LARGEST_MATRIX:
        columns = names
        rows = {name: [cell(row, column) for column in range(len(names))] for row, name in enumerate(names)}
    else:  # only the diagonal is shown
        columns = ["right"]
        rows = {name: [cell(row, row)] for row, name in enumerate(names)}
    plot = plots.confusion(result.confusion, result.classes)
    return Table(f"Table 2: confusions of {_CHAIN}", method, columns, rows, digits=0, tolerance=10, plots=[plot])


def _distances(
    data: DataSet, searches: dict[str, RetrievalResult], rates: list[ClassificationResult], method: str
) -> Table:
    rows = {}
    for (metric, search), rate in zip(searches.items(), rates, strict=True):
        paper = printed.DISTANCES.get(data.name, {}).get(metric, (None, None, None))
        rows[metric] = [Cell(search.precision, paper[0]), percent(rate, paper[1]), Cell(100 * search.seconds, paper[2])]
    title = f"Table {5 if data.name == 'Caltech-256' else 3}: four distances"
    method = f"Retrieval rate: {method.lower()} Times are for ranking alone."
    if data.name in printed.DISTANCES:
        method += " The printed ones are another machine's."
    columns = [f"precision at {searches['l2'].k}", "retrieval rate", "seconds for 100 queries"]
    return Table(title, method, columns, rows, digits=3)


def _rivals(data: DataSet, rates_by_descriptor: dict[str, ClassificationResult], method: str) -> Table:
    figures = printed.CALTECH_RATES if data.name == "Caltech-256" else {}
    rows = {name: [percent(result, figures.get(name))] for name, result in rates_by_descriptor.items()}
    return Table("Table 4: retrieval rates of other descriptors", method, ["retrieval rate"], rows, tolerance=3)


def _printed_rows(data: DataSet) -> dict[Label, int]:
    """Map each class to its row in the paper's tables. It is empty unless all ten of Wang's are known by name."""
    printed_rows = {
        label: row
        for label in data.labelled.classes
        for row, start in enumerate(printed.WANG_CLASSES)
        if str(label).lower().startswith(start)
    }
    return printed_rows if data.name == "Wang" and len(set(printed_rows.values())) == len(printed.WANG_CLASSES) else {}
