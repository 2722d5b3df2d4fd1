"""`spirula predict`."""

from pathlib import Path
from typing import Annotated, Any, cast

from typer import Exit, Option

import spirula
from spirula.cli import console, files, options, outputs
from spirula.wording import counted, percent


def predict(
    model: options.ModelFile,
    paths: options.ImagePaths,
    output: Annotated[Path | None, Option("--output", "-o", metavar="FILE", help="Also write a .csv file.")] = None,
    html: options.HtmlReport = None,
    sort_into: Annotated[
        Path | None, Option(metavar="FOLDER", help="Also copy the images into a sub-folder for each class.")
    ] = None,
    false_alarms: options.FalseAlarms = None,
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
      spirula predict wood.model new/ --sort-into sorted/ --html review.html
    """
    from spirula.cli.sorting import Sorter
    from spirula.images.sources import Images, all_pages, image_name, path_and_page
    from spirula.model_kinds import as_labeller

    table = outputs.optional(output, "table of predictions", (".csv",), force, model, *paths)
    report = outputs.report(html, force, model, *paths)
    loaded = as_labeller(spirula.load_model(model), model)
    given, complete = files.image_paths(paths)
    sorter = None if sort_into is None else Sorter(sort_into, paths)
    copies = set(filter(sorter.holds, given)) if sorter else set()
    if copies:
        console.say(f"Left out {counted(len(copies), 'file')} in {sort_into}, which count as sorted.")
        given = [path for path in given if path not in copies]
    pages = all_pages(given)
    run_options = options.run_options(jobs, device, scheduler)
    images = cast(Images, pages)  # The library takes `Pages` too, and then does not open each file again to count them.
    outcomes = loaded.predict_each(images, bands=bands, white=white, false_alarms=false_alarms, **run_options)
    found = files.successes(pages.images, outcomes)
    has_stack = len(pages.images) > len(given)
    records = [_record(path_and_page(image)[0], each, with_page=has_stack) for image, each in found]
    if table and found:
        with table.writing() as path:
            _write_table(path, records)
    if as_json:
        console.print_json(records)
    elif found:
        rows = ((image_name(image), *_verdict(each)) for image, each in found)
        console.table(["image", "label", "confidence", "why"], rows, optional=["why"])
    if report and found:
        from spirula.reports.predictions import write_review

        with report.writing() as path:
            write_review(path, model.name, found, jobs)
    if sorter and found:
        console.say(sorter.sort([each for _, each in found], loaded.classes))
    raise Exit(0 if complete and len(found) == len(pages.images) else 1)


def _record(path: object, found: spirula.Prediction, with_page: bool) -> dict[str, Any]:
    """Return a prediction as --json prints it."""
    return {
        "path": path,
        "label": found.label,
        "confidence": found.confidence,
        "unknown": found.unknown,
        **({"page": found.page} if with_page else {}),
        "reason": found.reason,
        "runners_up": [{"label": label, "confidence": chance} for label, chance in found.runners_up],
    }


def _write_table(path: Path, records: list[dict[str, Any]]) -> None:
    """Write the records as a CSV file, in which each runner-up has two columns."""
    names = [name for name in records[0] if name != "runners_up"]
    header = names.copy()
    for rank in range(1, len(records[0]["runners_up"]) + 1):
        header += [f"runner_up_{rank}", f"runner_up_{rank}_confidence"]

    def row(record: dict[str, Any]) -> list[object]:
        cells = [record[name] for name in names]
        for runner_up in record["runners_up"]:
            cells += [runner_up["label"], runner_up["confidence"]]
        return cells

    files.write_image_table(path, header, map(row, records))


def _verdict(found: spirula.Prediction) -> tuple[str, str, str]:
    """Return the label, the confidence and the reason for being unknown, as cells of the printed table."""
    if found.explanation:
        return f"unknown (nearest: {found.label})", "", found.explanation
    return str(found.label), percent(found.confidence), ""
