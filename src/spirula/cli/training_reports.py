"""What `spirula train` prints about a new model."""

from collections import Counter
from typing import TYPE_CHECKING

from spirula.cli import console
from spirula.reports.wording import percent

if TYPE_CHECKING:
    from spirula.classify.report import Report
    from spirula.inspection import Inspector
    from spirula.maps import PixelModel

_SHOWN = 10
_ALL_CLASSES = 40  # up to this many are all listed


def changes(before: Report, after: Report) -> str:
    """So that the user can see whether a correction has taken."""
    gains = Counter({each.label: each.images for each in after.by_class})
    gains.subtract({each.label: each.images for each in before.by_class})
    changed = [f"{label} {gain:+,}" for label, gain in gains.items() if gain]
    more = [f"and {len(changed) - _ALL_CLASSES:,} more"] * (len(changed) > _ALL_CLASSES)
    return f"Images gained and lost: {', '.join(changed[:_ALL_CLASSES] + more) or 'none in any class'}."


def print_report(report: Report) -> None:
    if report.accuracy is not None:
        subject = " of a new specimen" * any(each.specimens for each in report.by_class)
        console.line(
            f"Expected accuracy{subject}: {percent(report.accuracy)}, from {report.checked:,} held-out images."
        )
        console.line()
        _print_classes(report)
    if report.confusions:
        console.line()
        console.table(["class", "confused with", "images"], report.confusions[:_SHOWN])
    if report.suspects:
        console.line()
        rows = [(*suspect[:3], percent(suspect.confidence)) for suspect in report.suspects]
        console.table(["may be mislabelled", "label", "looks like", "confidence"], rows[: 2 * _SHOWN])
        if len(rows) > 2 * _SHOWN:
            console.line(f"… and {len(rows) - 2 * _SHOWN} more, which --json lists")


def _print_classes(report: Report) -> None:
    shown, columns = report.by_class, 3 + any(each.specimens for each in report.by_class)
    if len(shown) > _ALL_CLASSES:
        shown = sorted(shown, key=lambda each: each.accuracy or 0)[: 2 * _SHOWN]
    rows: list[tuple[object, ...]] = [
        (each.label, each.images, _accuracy(each.accuracy), each.specimens or "") for each in shown
    ]
    rows.append(("mean of the classes", "", _accuracy(report.mean_accuracy), ""))
    console.table(["class", "images", "accuracy", "specimens"][:columns], (row[:columns] for row in rows))
    if len(shown) < len(report.by_class):
        console.line(f"Those are the worst {len(shown)} classes. --json lists all {len(report.by_class):,}.")


def _accuracy(share: float | None) -> str:
    return "–" if share is None else percent(share)


def print_marks_report(model: PixelModel) -> None:
    report = model.report
    console.line(f"It maps by {model.method}.")
    if report.accuracy is not None:
        console.line(
            f"Expected accuracy: {percent(report.accuracy)} of the marked pixels, from held-out {report.held_out}."
        )
    console.line()
    columns = 4 + (report.accuracy is not None) + any(each.iou is not None for each in report.by_class)
    rows = [
        (
            each.label,
            value,
            each.pixels,
            each.strokes,
            _accuracy(each.accuracy),
            "–" if each.iou is None else f"{each.iou:.3f}",
        )
        for each, value in zip(report.by_class, model.legend.values, strict=True)
    ]
    console.table(["class", "value", "pixels", "marks", "accuracy", "IoU"][:columns], (row[:columns] for row in rows))
    for note in report.notes:
        console.line(f"{note[0].upper()}{note[1:]}.")


def print_inspector_report(inspector: Inspector) -> None:
    report = inspector.report
    if not report.bad_images:  # With those, a note gives the rate.
        console.line(f"Its threshold is set to call about {100 * inspector.false_alarms:g}% of good images defective.")
    for note in report.notes:
        console.line(note)
    if report.suspects:
        console.line()
        console.table(["looks flawed, and was not learnt"], zip(report.suspects[: 2 * _SHOWN]))
        if len(report.suspects) > 2 * _SHOWN:
            console.line(f"… and {len(report.suspects) - 2 * _SHOWN} more, which --json lists")
