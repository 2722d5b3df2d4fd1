"""What `spirula train` prints about a new model."""

from collections import Counter
from collections.abc import Sequence
from typing import TYPE_CHECKING

from spirula.cli import console
from spirula.wording import percent

if TYPE_CHECKING:
    from spirula.classify.report import Report
    from spirula.inspection import Inspector
    from spirula.maps import PixelModel

_MAX_CONFUSIONS = 10
_MAX_SUSPECTS = 20
_MAX_CLASSES = 40  # With more classes than this, only the worst are listed.
_WORST_CLASSES = 20


def changes(before: Report, after: Report) -> str:
    """Say how many images each class has gained or lost, so that the user can see whether a correction took effect."""
    gains = Counter({each.label: each.images for each in after.by_class})
    gains.subtract({each.label: each.images for each in before.by_class})
    changed = [f"{label} {gain:+,}" for label, gain in gains.items() if gain]
    listed = changed[:_MAX_CLASSES]
    if len(changed) > _MAX_CLASSES:
        listed.append(f"and {len(changed) - _MAX_CLASSES:,} more")
    return f"Images gained and lost: {', '.join(listed) or 'none in any class'}."


def print_report(report: Report) -> None:
    if report.accuracy is not None:
        subject = " of a new specimen" if any(each.specimens for each in report.by_class) else ""
        console.line(
            f"Expected accuracy{subject}: {percent(report.accuracy)}, from {report.checked:,} held-out images."
        )
        console.line()
        _print_classes(report)
    if report.confusions:
        console.line()
        console.table(["class", "confused with", "images"], report.confusions[:_MAX_CONFUSIONS])
    if report.suspects:
        rows = [(*suspect[:3], percent(suspect.confidence)) for suspect in report.suspects]
        _print_suspects(["may be mislabelled", "label", "looks like", "confidence"], rows)


def _print_suspects(header: list[str], rows: Sequence[Sequence[object]]) -> None:
    console.line()
    console.table(header, rows[:_MAX_SUSPECTS])
    if len(rows) > _MAX_SUSPECTS:
        console.line(f"… and {len(rows) - _MAX_SUSPECTS} more, which --json lists")


def _print_classes(report: Report) -> None:
    shown = report.by_class
    if len(shown) > _MAX_CLASSES:
        shown = sorted(shown, key=lambda each: each.accuracy or 0)[:_WORST_CLASSES]
    rows: list[tuple[object, ...]] = [
        (each.label, each.images, _accuracy(each.accuracy), each.specimens or "") for each in shown
    ]
    rows.append(("mean of the classes", "", _accuracy(report.mean_accuracy), ""))
    console.table(["class", "images", "accuracy", "specimens"], rows, optional=["specimens"])
    if len(shown) < len(report.by_class):
        console.line(f"Those are the worst {len(shown)} classes. --json lists all {len(report.by_class):,}.")


def _accuracy(share: float | None) -> str:
    return console.NO_VALUE if share is None else percent(share)


def print_marks_report(model: PixelModel) -> None:
    report = model.report
    console.line(f"It maps by {model.method}.")
    if report.accuracy is not None:
        console.line(
            f"Expected accuracy: {percent(report.accuracy)} of the marked pixels, from held-out {report.held_out}."
        )
    console.line()
    rows = [
        (
            each.label,
            value,
            each.pixels,
            each.strokes,
            _accuracy(each.accuracy),
            console.NO_VALUE if each.iou is None else f"{each.iou:.3f}",
        )
        for each, value in zip(report.by_class, model.legend.values, strict=True)
    ]
    console.table(["class", "value", "pixels", "marks", "accuracy", "IoU"], rows, optional=["accuracy", "IoU"])
    for note in report.notes:
        console.line(f"{note[0].upper()}{note[1:]}.")


def print_inspector_report(inspector: Inspector) -> None:
    report = inspector.report
    if not report.bad_images:  # Otherwise one of the notes gives the rate of false alarms.
        console.line(f"Its threshold is set to call about {100 * inspector.false_alarms:g}% of good images defective.")
    for note in report.notes:
        console.line(note)
    if report.suspects:
        _print_suspects(["looks flawed, and was not learnt"], [[image] for image in report.suspects])
