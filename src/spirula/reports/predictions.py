"""The page on which a person reviews predictions: first those that need a look, then a sample of each class."""

from collections import defaultdict
from collections.abc import Sequence

from spirula.aliases import FilePath, ImageSource, Label
from spirula.classify.prediction import SURE, Prediction
from spirula.reports.page import Html, card, sheet, table, tag, write_page
from spirula.threads import in_order, thread_count
from spirula.wording import percent

_MAX_TO_REVIEW = 300  # pictures of unknown images, and as many of doubtful ones
_MAX_SURE = 600  # pictures of confident predictions, in all the classes together

type Predicted = tuple[ImageSource, Prediction]


def write_review(path: FilePath, name: str, predicted: Sequence[Predicted], jobs: int | None = None) -> None:
    """Write the page for the predictions of the model called `name`."""

    def section(title: str, remark: str, images: list[Predicted], limit: int) -> list[Html]:
        if not images:
            return []
        if len(images) > limit:
            remark += f" The first {limit:,} are shown; the option -o lists them all."
        cards = in_order(lambda each: card(each[0], _caption(each[1])), images[:limit], thread_count(jobs))
        return [tag("h2", f"{title} ({len(images):,})"), tag("p", remark), sheet(cards)]

    least_sure_first = sorted(predicted, key=lambda each: each[1].confidence)
    unknown = [(image, prediction) for image, prediction in predicted if prediction.unknown]
    doubtful = [(image, prediction) for image, prediction in least_sure_first if prediction.doubtful]
    by_class: dict[Label, list[Predicted]] = defaultdict(list)
    for image, prediction in least_sure_first:
        if not prediction.unknown:
            by_class[prediction.label].append((image, prediction))
    classes = sorted(by_class, key=lambda label: -len(by_class[label]))

    blocks = [tag("p", f"Images: {len(predicted):,}. Unknown: {len(unknown):,}. Doubtful: {len(doubtful):,}.")]
    blocks += section("Unknown", "These belong to none of the classes.", unknown, _MAX_TO_REVIEW)
    remark = f"These have a confidence below {SURE:.0%}. The least sure come first."
    blocks += section("Doubtful", remark, doubtful, _MAX_TO_REVIEW)
    if classes:
        rows = [(label, len(by_class[label]), sum(each.doubtful for _, each in by_class[label])) for label in classes]
        blocks += [tag("h2", "By class"), table(["class", "images", "doubtful"], rows)]
    for label in classes[:_MAX_SURE]:
        sure = [(image, prediction) for image, prediction in by_class[label] if not prediction.doubtful]
        blocks += section(str(label), "The least sure come first.", sure, max(_MAX_SURE // len(classes), 1))
    write_page(path, f"Labelled by {name}", *blocks)


def _caption(prediction: Prediction) -> str:
    if prediction.explanation:
        return f"{prediction.explanation}; the nearest is {prediction.label}"
    candidates = [(prediction.label, prediction.confidence)]
    candidates += [(label, confidence) for label, confidence in prediction.runners_up if confidence >= 0.01]
    return ", or ".join(f"{label} {percent(confidence)}" for label, confidence in candidates)
