"""The page on which a person reviews predictions: first those that need a look, then a sample of each class."""

from collections import defaultdict
from collections.abc import Sequence

from spirula.aliases import FilePath, ImageSource, Label
from spirula.classify.prediction import SURE, Prediction
from spirula.reports.page import Html, card, sheet, table, tag, write_page
from spirula.reports.wording import percent
from spirula.threads import in_order, thread_count

_TO_REVIEW = 300  # pictures in each of the first two sections
_SURE_PICTURES = 600  # in all the classes together

Found = tuple[ImageSource, Prediction]


def write_review(path: FilePath, name: str, found: Sequence[Found], jobs: int | None = None) -> None:
    by_class: dict[Label, list[Found]] = defaultdict(list)
    ordered = sorted(found, key=lambda each: each[1].confidence)
    for each in ordered:
        if not each[1].unknown:
            by_class[each[1].label].append(each)
    classes = sorted(by_class, key=lambda label: -len(by_class[label]))
    unknown, doubtful = [each for each in found if each[1].unknown], [each for each in ordered if each[1].doubtful]
    rows = [(label, len(by_class[label]), sum(each.doubtful for _, each in by_class[label])) for label in classes]

    def section(title: str, remark: str, images: list[Found], most: int) -> list[Html]:
        if not images:
            return []
        cards = in_order(lambda each: card(each[0], _caption(each[1])), images[:most], thread_count(jobs))
        shown = f" The first {most:,} are shown; the option -o lists them all." * (len(images) > most)
        return [tag("h2", f"{title} ({len(images):,})"), tag("p", remark + shown), sheet(cards)]

    blocks = [
        tag("p", f"Images: {len(found):,}. Unknown: {len(unknown):,}. Doubtful: {len(doubtful):,}."),
        *section("Unknown", "These belong to none of the classes.", unknown, _TO_REVIEW),
        *section(
            "Doubtful", f"These have a confidence below {SURE:.0%}. The least sure come first.", doubtful, _TO_REVIEW
        ),
        *[tag("h2", "By class"), table(["class", "images", "doubtful"], rows)] * bool(rows),
    ]
    for label in classes[:_SURE_PICTURES]:
        sure = [each for each in by_class[label] if not each[1].doubtful]
        blocks += section(str(label), "The least sure come first.", sure, max(_SURE_PICTURES // len(classes), 1))
    write_page(path, f"Labelled by {name}", *blocks)


def _caption(found: Prediction) -> str:
    if found.explanation:
        return f"{found.explanation}; the nearest is {found.label}"
    rivals = [each for each in found.runners_up if each[1] >= 0.01]
    return ", or ".join(f"{label} {percent(chance)}" for label, chance in [(found.label, found.confidence), *rivals])
