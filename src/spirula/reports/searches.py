"""The contact sheets of `spirula search` and `spirula find`."""

from collections.abc import Sequence
from pathlib import Path

from spirula.aliases import FilePath
from spirula.reports.page import card, sheet, tag, write_page
from spirula.search.details.finding import Find
from spirula.search.ranking import Hit


def write_contact_sheet(path: FilePath, examples: Sequence[FilePath], hits: Sequence[Hit], note: str | None) -> None:
    """Write a page that shows the query's `examples` and then the `hits`, below an optional `note`."""
    title = f"Images like {Path(examples[0]).name}"
    if len(examples) > 1:
        title += f" and {len(examples) - 1} more"
    queries = [card(each, "the query", "query") for each in examples]
    cards = [card(hit.path, f"{rank} · distance {hit.distance:.4f}") for rank, hit in enumerate(hits, 1)]
    notes = [tag("p", note)] if note else []
    write_page(path, title, *notes, sheet([*queries, *cards]))


def write_finds(path: FilePath, piece: FilePath, hits: Sequence[Find]) -> None:
    """Write a page that shows `piece`, and then each image that holds it, with a box around the match."""
    cards = [card(hit.path, f"score {hit.score:.2f} · box {hit.box}", "whole", hit.box) for hit in hits]
    blocks = [sheet([card(piece, "the piece", "query whole"), *cards])]
    if not hits:
        blocks.append(tag("p", "No image holds this piece."))
    write_page(path, f"Where {Path(piece).name} appears", *blocks)
