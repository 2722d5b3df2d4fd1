"""The pages of a collection's duplicates and of its groups."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from spirula.aliases import FilePath
from spirula.reports.page import Html, card, sheet, tag, write_page
from spirula.search.copies.groups import Copy
from spirula.threads import in_order, thread_count

_MAX_PICTURES = 1000  # in each part of a page
_MAX_PICTURES_PER_GROUP = 40
_MAX_OUTLIERS = 200

type Section = tuple[str, list[tuple[Path, str]]]  # a title, and images with their captions


def write_duplicates(
    path: FilePath, copies: Sequence[Sequence[Copy]], similar: Sequence[Sequence[Path]], jobs: int | None = None
) -> None:
    """Write a page with each group of copies, and then each set of similar pictures that are not copies."""

    def caption(copy: Copy) -> str:
        return f"{copy.width} × {copy.height} · {copy.bytes:,} bytes · {copy.summary}"

    groups = [(f"Group {n}", [(each.path, caption(each)) for each in group]) for n, group in enumerate(copies, 1)]
    sets = [(f"Similar set {n}", [(each, "not a copy") for each in group]) for n, group in enumerate(similar, 1)]
    remark = tag("p", "The first file of each group is the best to keep." if copies else "No duplicates.")
    write_page(path, "Duplicates", remark, *_sections(groups, "whole", jobs), *_sections(sets, "whole", jobs))


def write_groups(path: FilePath, groups: Mapping[str, Sequence[Path]], outliers: Sequence[Path]) -> None:
    """Write a page with the first images of each named group, and then the images that fit no group well."""

    def section(title: str, images: Sequence[Path]) -> Section:
        return title, [(each, each.parent.name) for each in images]

    limit = max(min(_MAX_PICTURES // len(groups), _MAX_PICTURES_PER_GROUP), 1)
    blocks = [tag("p", "The most typical images of each group come first.")]
    blocks += _sections([section(name, group) for name, group in groups.items()], limit=limit)
    if outliers:
        blocks += _sections([section("Odd ones out", outliers)], limit=_MAX_OUTLIERS)
    write_page(path, "Groups", *blocks)


def _sections(
    sections: Sequence[Section], class_: str = "", jobs: int | None = None, limit: int = _MAX_PICTURES_PER_GROUP
) -> list[Html]:
    """Return a heading and up to `limit` thumbnails for each section, until the page has enough pictures."""
    blocks: list[Html] = []
    shown = 0
    for number, (title, images) in enumerate(sections):
        if shown >= _MAX_PICTURES:
            return [*blocks, tag("p", f"There are {len(sections) - number:,} more; --json lists them all.")]
        cards = in_order(lambda each: card(each[0], each[1], class_), images[:limit], thread_count(jobs))
        count = f"the first {limit} of {len(images):,}" if len(images) > limit else f"{len(images)}"
        blocks += [tag("h2", f"{title} ({count})"), sheet(cards)]
        shown += len(images[:limit])
    return blocks
