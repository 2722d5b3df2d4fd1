"""The contact sheet of a search."""

from collections.abc import Sequence
from pathlib import Path

from spirula.aliases import FilePath
from spirula.reports.page import card, sheet, write_page
from spirula.search.index import Hit


def write_contact_sheet(path: FilePath, query: FilePath, hits: Sequence[Hit]) -> None:
    cards = [card(hit.path, f"{rank} · distance {hit.distance:.4f}") for rank, hit in enumerate(hits, 1)]
    write_page(path, f"Images like {Path(query).name}", sheet([card(query, "the query", "query"), *cards]))
