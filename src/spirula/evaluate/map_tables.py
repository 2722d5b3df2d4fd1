"""The evaluation of maps as tables of text, for the terminal and for its report."""

from spirula.evaluate.map_scores import MapResult, Scores
from spirula.evaluate.tables import LARGEST_MATRIX, Table
from spirula.wording import percent

_FIGURES = ("accuracy", "mean IoU", "unknown", "pixels")


def totals(result: MapResult) -> Table:
    return ["images", *_FIGURES], [[len(result.images), *_figures(result)]]


def by_image(result: MapResult) -> Table:
    return ["image", *_FIGURES], [[each.name, *_figures(each)] for each in result.images]


def by_class(result: MapResult) -> Table:
    shares = ("precision", "recall", "true_share", "mapped_share")
    rows: list[list[object]] = [
        [label, f"{figures['iou']:.3f}", *(percent(figures[name]) for name in shares)]
        for label, figures in result.per_class.items()
    ]
    return ["class", "IoU", "precision", "recall", "true area", "mapped area"], rows


def confusions(result: MapResult) -> Table:
    """What each true class was mapped as. A class that was never marked or mapped has no column."""
    names, counts = [*result.classes, "(unknown)"], result.confusion
    marked = counts.sum(axis=1).nonzero()[0].tolist()
    shown = sorted({*marked, *counts.sum(axis=0).nonzero()[0].tolist()})
    is_small = len(shown) <= LARGEST_MATRIX
    rows: list[list[object]] = []
    for row in marked:
        shares = counts[row] / counts[row].sum()
        if is_small:
            cells = [percent(shares[column]) if shares[column] else "." for column in shown]
        else:
            most, other = max((share, column) for column, share in enumerate(shares) if column != row)
            cells = [f"{names[other]} ({percent(most)})" if most else ""]
        rows.append([names[row], *cells])
    columns = [names[column] for column in shown] if is_small else ["most confused with"]
    return ["truth, mapped as", *columns], rows


def remarks(result: MapResult) -> list[str]:
    """Return sentences that say how the figures were measured, and what they leave out."""
    said = []
    if result.folds > 1:
        said.append(f"The images took turns as the test, in {result.folds} folds.")
    if result.left_out:
        said.append(f"{len(result.left_out):,} image(s) that the model learnt from are left out.")
    if result.unmarked:
        share = result.unmarked / (result.unmarked + result.pixels)
        said.append(f"{percent(share)} of the pixels are unmarked or have no data, and are not scored.")
    return said


def _figures(scores: Scores) -> list[object]:
    return [f"{scores.accuracy:.2%}", f"{scores.mean_iou:.3f}", percent(scores.unknown_share), f"{scores.pixels:,}"]
