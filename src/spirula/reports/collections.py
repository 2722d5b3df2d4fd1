"""The pages of a collection's duplicates and of its groups."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from spirula.aliases import FilePath
from spirula.reports.page import Html, card, sheet, tag, write_page
from spirula.search.copies.groups import Copy
from spirula.threads import in_order, thread_count

_PICTURES = 1000  # in each part of a page
_PICTURES_A_GROUP = 40

type Section = tuple[str, list[tuple[Path, str]]]  # a title, and images with their captions


def write_duplicates(
    path: FilePath, copies: Sequence[Sequence[Copy]], similar: Sequence[Sequence[Path]], jobs: int | None = None
) -> None:
    def caption(copy: Copy) -> str:
        return f"{copy.width} × {copy.height} · {copy.bytes:,} bytes · {copy.summary}"

    groups = [(f"Group {n}", [(each.path, caption(each)) for each in group]) for n, group in enumerate(copies, 1)]
    sets = [(f"Similar set {n}", [(each, "not a copy") for each in group]) for n, group in enumerate(similar, 1)]
    remark = tag("p", "The first file of each group is the best to keep." if copies else "No duplicates.")
    write_page(path, "Duplicates", remark, *_sections(groups, "whole", jobs), *_sections(sets, "whole", jobs))


def write_groups(path: FilePath, groups: Mapping[str, Sequence[Path]], odd: Sequence[Path]) -> None:
    most = max(min(_PICTURES // len(groups), _PICTURES_A_GROUP), 1)
    usual = [(name, [(each, each.parent.name) for each in group]) for name, group in groups.items()]
    others = [("Odd ones out", [(each, each.parent.name) for each in odd])] * bool(odd)
    remark = tag("p", "The most typical images of each group come first.")
    write_page(path, "Groups", remark, *_sections(usual, most=most), *_sections(others, most=5 * _PICTURES_A_GROUP))


def _sections(
    sections: Sequence[Section], class_: str = "", jobs: int | None = None, most: int = _PICTURES_A_GROUP
) -> list[Html]:
    blocks: list[Html] = []
    shown = 0
    for number, (title, images) in enumerate(sections):
        if shown >= _PICTURES:
            return [*blocks, tag("p", f"There are {len(sections) - number:,} more; --json lists them all.")]
        cards = in_order(lambda each: card(each[0], each[1], class_), images[:most], thread_count(jobs))
        count = f"the first {most} of {len(images):,}" if len(images) > most else f"{len(images)}"
        blocks += [tag("h2", f"{title} ({count})"), sheet(cards)]
        shown += len(images[:most])
    return blocks
