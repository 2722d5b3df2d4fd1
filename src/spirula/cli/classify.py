"""`spirula train` and `predict`."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Exit, Option

import spirula
from spirula import defaults
from spirula.cli import console, files, options, outputs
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
    """
    from spirula.images.folders import SUFFIXES

    if output.suffix.lower() in SUFFIXES:
        raise OptionError(f"{output} is named like an image: give the model a name such as wood.model")
    target = outputs.Output(output, outputs.MODEL, (), force, folder)
    running = options.running(jobs, device, scheduler)
    model = spirula.train(
        folder,
        None,
        descriptor,
        classifier,
        bands=bands,
        false_alarms=false_alarms,
        skip_unreadable=skip_unreadable,
        **running,
    )
    with target.writing():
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
    bands: options.Bands = None,
    white: options.White = None,
    force: options.Force = False,
    as_json: options.Json = False,
    jobs: options.Jobs = None,
    device: options.Device = "cpu",
    scheduler: options.Scheduler = None,
) -> None:
    """Label images with a model.

    Each page of a stack gets a label of its own.

    Examples:
      spirula predict wood.model new/
      spirula predict wood.model a.jpg b.jpg --json
    """
    from spirula.images.sources import all_pages, image_name, path_and_page

    target = outputs.optional(output, "table of predictions", (".csv",), force, model, *paths)
    loaded = spirula.load_model(model)
    given, complete = files.image_paths(paths)
    pages = all_pages(given)
    outcomes = loaded.predict_each(pages, bands=bands, white=white, **options.running(jobs, device, scheduler))
    found = files.successes(pages.images, outcomes)
    # The page has a column only if there is a stack, so that the table of ordinary images stays as short as can be.
    header = ["path", "label", "confidence", "unknown", *["page"] * (len(pages.images) > len(given))]
    rows: list[tuple[Any, ...]] = [
        (path_and_page(image)[0], p.label, p.confidence, p.unknown, p.page)[: len(header)] for image, p in found
    ]
    if target and rows:
        with target.writing() as path:
            # A table's paths start at its own folder, so that it can be corrected and then learnt from.
            is_here = path.parent.samefile(".")
            files.write_csv(path, header, ((name if is_here else os.path.abspath(name), *rest) for name, *rest in rows))
    if as_json:
        console.print_json([dict(zip(header, row, strict=True)) for row in rows])
    elif rows:
        console.table(["image", "label", "confidence"], ((image_name(image), *verdict(p)) for image, p in found))
    raise Exit(0 if complete and len(rows) == len(pages.images) else 1)


def verdict(prediction: "spirula.Prediction") -> tuple[str, str]:
    if prediction.unknown:
        return f"unknown (nearest: {prediction.label})", ""
    return str(prediction.label), f"{prediction.confidence:.1%}"
