"""The results of evaluations as tables of text, for the terminal and for reports."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from spirula.classifiers.catalogue import CLASSIFIERS
from spirula.descriptors.catalogue import descriptor
from spirula.errors import OptionError
from spirula.evaluate.classification import ClassificationResult
from spirula.evaluate.retrieval import RetrievalResult
from spirula.wording import percent

type Table = tuple[list[object], list[list[object]]]  # the header and the rows

LARGEST_MATRIX = 30  # with more classes than this, a table gives only each one's commonest confusion


def accuracies(results: Sequence[ClassificationResult]) -> Table:
    rows: list[list[object]] = [
        [title(r), f"{r.training_images:.3g}", len(r.accuracies), f"{100 * r.accuracy:.2f} ± {100 * r.deviation:.2f}"]
        for r in results
    ]
    return ["descriptor, classifier", "training images a class", "splits", "accuracy, %"], rows


def confusions(result: ClassificationResult) -> Table:
    is_small = len(result.classes) <= LARGEST_MATRIX
    by_class = result.per_class
    rows: list[list[object]] = []
    for number, (label, counts) in enumerate(zip(result.classes, result.confusion.tolist(), strict=True)):
        if label not in by_class:
            continue
        if is_small:
            cells = [count or "." for count in counts]
        else:
            most, other = max((count, n) for n, count in enumerate(counts) if n != number)
            cells = [f"{result.classes[other]} ({most})" if most else ""]
        rows.append([number + 1, label, percent(by_class[label]), *cells])
    columns = range(1, len(result.classes) + 1) if is_small else ["most confused with"]
    return ["", "class", "accuracy", *columns], rows


def precisions(results: Sequence[RetrievalResult]) -> Table:
    figures = {title(r): (r.precision, r.recall, r.mean_average_precision) for r in results}
    return _retrieval_table("descriptor, metric", results[0].k, figures)


def precisions_by_class(result: RetrievalResult) -> Table:
    return _retrieval_table("class", result.k, {label: each.values() for label, each in result.per_class.items()})


def _retrieval_table(noun: str, k: int, figures: Mapping[Any, Iterable[float]]) -> Table:
    rows: list[list[object]] = [[name, *(f"{value:.3f}" for value in values)] for name, values in figures.items()]
    return [noun, f"precision@{k}", f"recall@{k}", "mean average precision"], rows


def title(result: ClassificationResult | RetrievalResult) -> str:
    if isinstance(result, ClassificationResult):
        return f"{brief(result.descriptor)}, {brief(result.classifier)}"
    return f"{brief(result.descriptor)}, {result.metric}" + (", re-ranked" if result.rerank else "")


def brief(spec: str) -> str:
    """Return the spec of a descriptor or classifier without the options that are at their defaults.

    >>> brief("lbp:mapping=u2,grid=1,points=8,radius=1"), brief("lrc:alpha=auto,joint=auto")
    ('lbp:mapping=u2', 'lrc')
    """
    name, _, options = spec.partition(":")
    try:
        default = CLASSIFIERS[name]() if name in CLASSIFIERS else descriptor(name)
    except OptionError:  # the user's own descriptor is not in the catalogue
        return spec
    usual = default.spec.partition(":")[2].split(",")
    changed = ",".join(option for option in options.split(",") if option not in usual)
    return f"{name}:{changed}" if changed else name
