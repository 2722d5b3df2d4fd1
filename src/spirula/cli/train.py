"""`spirula train`."""

from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

import spirula
from spirula import defaults
from spirula.cli import console, options, outputs
from spirula.errors import OptionError

if TYPE_CHECKING:
    from spirula.classify.report import Report

_SHOWN = 10
_ALL_CLASSES = 40  # up to this many are all listed


def train(
    folder: options.Labelled,
    output: Annotated[Path, Option("--output", "-o", metavar="FILE", help="The model to write.")],
    add_to: Annotated[
        Path | None,
        Option(metavar="MODEL", help="Start from this model, and add these images or correct their labels."),
    ] = None,
    descriptor: options.OptionalDescriptor = None,
    classifier: Annotated[
        str | None, Option("--classifier", "-c", metavar="NAME", help="lrc (the default), nn, mean, svm or lda.")
    ] = None,
    false_alarms: options.FalseAlarms = None,
    bands: options.Bands = None,
    skip_unreadable: options.SkipUnreadable = False,
    force: options.Force = False,
    as_json: options.Json = False,
    jobs: options.Jobs = None,
    device: options.Device = "cpu",
    scheduler: options.Scheduler = None,
) -> None:
    """Learn textures from examples.

    A sub-folder within a class holds the images of one specimen, which are never used to check each other.

    Examples:
      spirula train samples/ -o wood.model
      spirula train labels.csv -o wood.model -d s4lbp -c lrc:alpha=0
      spirula train corrections/ --add-to wood.model -o wood.model
    """
    from spirula.images.folders import SUFFIXES

    if output.suffix.lower() in SUFFIXES:
        raise OptionError(f"{output} is named like an image: give the model a name such as wood.model")
    target = outputs.Output(output, outputs.MODEL, (), force, folder)
    running = options.running(jobs, device, scheduler)
    if add_to is None:
        rate = defaults.FALSE_ALARMS if false_alarms is None else false_alarms
        methods = descriptor or defaults.CLASSIFYING, classifier
        model = spirula.train(
            folder, None, *methods, bands=bands, false_alarms=rate, skip_unreadable=skip_unreadable, **running
        )
    elif descriptor or classifier:
        raise OptionError("--add-to keeps the model's descriptor and classifier: leave out -d and -c, or train anew")
    else:
        first = spirula.load_model(add_to)
        model = first.add(folder, bands=bands, false_alarms=false_alarms, skip_unreadable=skip_unreadable, **running)
    with target.writing():
        model.save(output)
    if as_json:
        console.print_json({"model": output, **model.summary(), "suspects": model.report.as_dict()["suspects"]})
        return
    classes, images = console.counted(len(model.classes), "class"), console.counted(model.report.images, "image")
    console.line(f"Learnt {classes} from {images}, and saved the model as {output}.")
    if add_to is not None:
        console.line(_changes(first.report, model.report))
    print_report(model.report)


def _changes(before: "Report", after: "Report") -> str:
    """So that the user can see whether a correction has taken."""
    gains = Counter({each.label: each.images for each in after.by_class})
    gains.subtract({each.label: each.images for each in before.by_class})
    changed = [f"{label} {gain:+,}" for label, gain in gains.items() if gain]
    more = [f"and {len(changed) - _ALL_CLASSES:,} more"] * (len(changed) > _ALL_CLASSES)
    return f"Images gained and lost: {', '.join(changed[:_ALL_CLASSES] + more) or 'none in any class'}."


def print_report(report: "Report") -> None:
    if report.accuracy is not None:
        subject = " of a new specimen" * any(each.specimens for each in report.by_class)
        console.line(f"Expected accuracy{subject}: {report.accuracy:.1%}, from {report.checked:,} held-out images.")
        console.line()
        _print_classes(report)
    if report.confusions:
        console.line()
        console.table(["class", "confused with", "images"], report.confusions[:_SHOWN])
    if report.suspects:
        console.line()
        rows = [(*suspect[:3], f"{suspect.confidence:.0%}") for suspect in report.suspects]
        console.table(["may be mislabelled", "label", "looks like", "confidence"], rows[: 2 * _SHOWN])
        if len(rows) > 2 * _SHOWN:
            console.line(f"… and {len(rows) - 2 * _SHOWN} more, which --json lists")


def _print_classes(report: "Report") -> None:
    shown, columns = report.by_class, 3 + any(each.specimens for each in report.by_class)
    if len(shown) > _ALL_CLASSES:
        shown = sorted(shown, key=lambda each: each.accuracy or 0)[: 2 * _SHOWN]
    rows: list[tuple[object, ...]] = [
        (each.label, each.images, "–" if each.accuracy is None else f"{each.accuracy:.1%}", each.specimens or "")
        for each in shown
    ]
    rows.append(("mean of the classes", "", f"{report.mean_accuracy:.1%}", ""))
    console.table(["class", "images", "accuracy", "specimens"][:columns], (row[:columns] for row in rows))
    if len(shown) < len(report.by_class):
        console.line(f"Those are the worst {len(shown)} classes. --json lists all {len(report.by_class):,}.")
