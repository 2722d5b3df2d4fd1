"""The reports of `spirula evaluate classify` and `retrieve`."""

from collections.abc import Sequence

from spirula.aliases import FilePath
from spirula.evaluate import tables
from spirula.evaluate.classification import ClassificationResult
from spirula.evaluate.retrieval import RetrievalResult
from spirula.reports import plots
from spirula.reports.page import card, sheet, table, tag, write_page
from spirula.wording import percent

_MAX_MISTAKES = 21


def write_classification_report(path: FilePath, name: str, results: Sequence[ClassificationResult]) -> None:
    blocks = [table(*tables.accuracies(results))]
    for result in results:
        by_class = [(label, percent(accuracy)) for label, accuracy in result.per_class.items()]
        mistakes = [
            card(each.image, f"{each.label}, taken for {each.predicted} ({each.times}×)")
            for each in result.mistakes[:_MAX_MISTAKES]
        ]
        blocks += [tag("h2", tables.title(result)), plots.confusion(result.confusion, result.classes)]
        blocks += [tag("h3", "The worst mistakes"), sheet(mistakes) if mistakes else tag("p", "There were none.")]
        blocks += [tag("h3", "By class"), table(["class", "accuracy"], by_class)]
    write_page(path, f"Classifying {name}", *blocks)


def write_retrieval_report(path: FilePath, name: str, results: Sequence[RetrievalResult]) -> None:
    curves = {tables.title(result): (result.curve["recall"], result.curve["precision"]) for result in results}
    blocks = [table(*tables.precisions(results)), plots.curves(curves, "recall", "precision")]
    for result in results:
        blocks += [tag("h2", tables.title(result)), table(*tables.precisions_by_class(result))]
        if result.worst:
            blocks.append(tag("h3", "The worst queries, each with its first hits"))
        for (query, query_label), *hits in result.worst:
            cards = [card(hit, str(label)) for hit, label in hits]
            blocks.append(sheet([card(query, f"query: {query_label}", "query"), *cards]))
    write_page(path, f"Searching {name}", *blocks)
