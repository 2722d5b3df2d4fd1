"""`spirula train`, `predict` and `map`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

import spirula
from spirula import defaults
from spirula.cli import console, files, options
from spirula.errors import OptionError

if TYPE_CHECKING:
    from spirula.classify.report import Report

_SHOWN = 10


def train(
    folder: options.Labelled,
    output: Annotated[Path, Option("--output", "-o", metavar="FILE", help="The model to write.")],
    descriptor: options.Descriptor = defaults.CLASSIFYING,
    classifier: Annotated[
        str | None, Option("--classifier", "-c", metavar="NAME", help="lrc (the default), nn, mean, svm or lda.")
    ] = None,
    false_alarms: Annotated[
        float, Option(metavar="SHARE", help="The share of known images that may be marked unknown.")
    ] = defaults.FALSE_ALARMS,
    skip_unreadable: options.SkipUnreadable = False,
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
    """
    from spirula.images.folders import SUFFIXES

    files.check_output(output, (), folder)
    if output.suffix.lower() in SUFFIXES:
        raise OptionError(f"{output} is named like an image: give the model a name such as wood.model")
    running = options.running(jobs, device, scheduler)
    model = spirula.train(
        folder, None, descriptor, classifier, false_alarms=false_alarms, skip_unreadable=skip_unreadable, **running
    )
    model.save(output)
    if as_json:
        console.print_json({"model": output, **model.summary(), "suspects": model.report.as_dict()["suspects"]})
        return
    classes, images = console.counted(len(model.classes), "class"), console.counted(model.report.images, "image")
    console.line(f"Learnt {classes} from {images}, and saved the model as {output}.")
    print_report(model.report)


def print_report(report: "Report") -> None:
    if report.accuracy is not None:
        console.line(f"Expected accuracy: {report.accuracy:.1%}, from {report.checked:,} held-out images.")
    if report.confusions:
        console.line()
        console.table(["class", "confused with", "images"], report.confusions[:_SHOWN])
    if report.suspects:
        console.line()
        rows = [(*suspect[:3], f"{suspect.confidence:.0%}") for suspect in report.suspects]
        console.table(["may be mislabelled", "label", "looks like", "confidence"], rows[: 2 * _SHOWN])
        if len(rows) > 2 * _SHOWN:
            console.line(f"… and {len(rows) - 2 * _SHOWN} more, which --json lists")


def predict(
    model: options.ModelFile,
    paths: options.ImagePaths,
    output: Annotated[Path | None, Option("--output", "-o", metavar="FILE", help="Also write a .csv file.")] = None,
    as_json: options.Json = False,
    jobs: options.Jobs = None,
    device: options.Device = "cpu",
    scheduler: options.Scheduler = None,
) -> None:
    """Label images with a model.

    Examples:
      spirula predict wood.model new/
      spirula predict wood.model a.jpg b.jpg --json
    """
    files.check_output(output, (".csv",), model, *paths)
    loaded = spirula.load_model(model)
    listed, complete = files.image_paths(paths)
    found = files.successes(listed, loaded.predict_each(listed, **options.running(jobs, device, scheduler)))
    header, rows = (
        ["path", "label", "confidence", "unknown"],
        [(path, p.label, p.confidence, p.unknown) for path, p in found],
    )
    if output and rows:
        files.write_csv(output, header, rows)
    if as_json:
        console.print_json([dict(zip(header, row, strict=True)) for row in rows])
    elif rows:
        console.table(["image", "label", "confidence"], ((path, *verdict(p)) for path, p in found))
    raise Exit(0 if complete and len(rows) == len(listed) else 1)


def verdict(prediction: "spirula.Prediction") -> tuple[str, str]:
    if prediction.unknown:
        return f"unknown (nearest: {prediction.label})", ""
    return str(prediction.label), f"{prediction.confidence:.1%}"


def map_(
    model: options.ModelFile,
    image: Annotated[Path, Argument(metavar="IMAGE", help="An image with several textures.")],
    output: Annotated[
        Path | None,
        Option("--output", "-o", metavar="FILE", help="Write the overlay with its legend, as .png or .jpg."),
    ] = None,
    labels: Annotated[
        Path | None,
        Option(metavar="FILE", help="Write the label image, as .png or .tif: 0 is unknown, and 1, 2, … the classes."),
    ] = None,
    window: Annotated[
        int,
        Option(metavar="PIXELS", help="The side of a window: smaller for small regions, larger for coarse textures."),
    ] = defaults.WINDOW,
    as_json: options.Json = False,
    jobs: options.Jobs = None,
) -> None:
    """Label every region of an image.

    Examples:
      spirula map wood.model board.jpg -o map.png
      spirula map rock.model slide.tif --labels labels.png --window 160
    """
    files.check_output(output, (".png", ".jpg", ".jpeg"), model, image)
    files.check_output(labels, (".png", ".tif", ".tiff"), model, image)
    if output and labels and output.resolve() == labels.resolve():
        raise OptionError(f"{output} is given for both pictures: choose two names")
    found = spirula.load_model(model).map(image, window, jobs=jobs, progress=console.progress)
    for path, draw in ((output, found.overlay), (labels, found.label_image)):
        if path:
            files.write_picture(path, draw())
    rows = [(value, *share) for value, share in enumerate(found.shares.items(), 1)]
    if as_json:
        values = {label: value for value, label, _ in rows}
        console.print_json({"shares": found.shares, "unknown": found.unknown_share, "values": values})
        return
    rows = sorted([*rows, (0, "(unknown)", found.unknown_share)], key=lambda row: -row[2])
    console.table(["class", "area", "value"], ((label, f"{share:.1%}", value) for value, label, share in rows if share))
