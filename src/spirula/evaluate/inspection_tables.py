"""The evaluation of inspection as tables of text."""

from spirula.evaluate.inspection_scores import FIGURES, CategoryScores, InspectionResult
from spirula.evaluate.tables import Table
from spirula.wording import percent

_HEADINGS = ("image AUROC", "pixel AUROC", "AUPRO", "located", "false alarms", "detected")
_FORMATS = (".3f", ".3f", ".3f", ".1%", ".1%", ".1%")


def totals(result: InspectionResult) -> Table:
    rows = [[each.name, len(each.images), *_figures(each)] for each in result.categories]
    if len(rows) > 1:
        rows.append(["(mean)", "", *_figures(result)])
    return ["category", "images", *_HEADINGS], rows


def by_kind(result: InspectionResult) -> Table:
    rows: list[list[object]] = [
        [each.name, kind, figures["images"], percent(figures["defective"])]
        for each in result.categories
        for kind, figures in each.per_kind.items()
    ]
    return ["category", "kind", "images", "called defective"], rows


def remarks(result: InspectionResult) -> list[str]:
    is_alone = len(result.categories) == 1
    return [note if is_alone else f"{each.name}: {note}" for each in result.categories for note in each.notes]


def _figures(scores: CategoryScores | InspectionResult) -> list[object]:
    values = (getattr(scores, name) for name in FIGURES)
    return ["–" if value is None else format(value, spec) for value, spec in zip(values, _FORMATS, strict=True)]
