"""`spirula predict`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Exit, Option

import spirula
from spirula.cli import console, files, options, outputs
from spirula.reports.wording import percent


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
    from spirula.images.sources import all_pages, image_name, path_and_page
    from spirula.model_kinds import as_labeller

    table = outputs.optional(output, "table of predictions", (".csv",), force, model, *paths)
    page = outputs.optional(html, "report", (".html",), force, model, *paths)
    loaded = as_labeller(spirula.load_model(model), model)
    given, complete = files.image_paths(paths)
    sorter = None if sort_into is None else Sorter(sort_into, paths)
    if sorter and (copies := set(filter(sorter.holds, given))):
        console.say(f"Left out {console.counted(len(copies), 'file')} in {sort_into}, which count as sorted.")
        given = [path for path in given if path not in copies]
    pages, run_options = all_pages(given), options.run_options(jobs, device, scheduler)
    outcomes = loaded.predict_each(pages, bands=bands, white=white, false_alarms=false_alarms, **run_options)
    found = files.successes(pages.images, outcomes)
    # The page has a column only if there is a stack, so that the table of ordinary images stays as short as can be.
    records = [_record(path_and_page(image)[0], each, len(pages.images) > len(given)) for image, each in found]
    if table and found:
        with table.writing() as path:
            _write_table(path, records)
    if as_json:
        console.print_json(records)
    elif found:
        header = ["image", "label", "confidence", *["why"] * any(each.unknown for _, each in found)]
        console.table(header, ((image_name(image), *_verdict(each))[: len(header)] for image, each in found))
    if page and found:
        from spirula.reports.predictions import write_review

        with page.writing() as path:
            write_review(path, model.name, found, jobs)
    if sorter and found:
        console.say(sorter.sort([each for _, each in found], loaded.classes))
    raise Exit(0 if complete and len(found) == len(pages.images) else 1)


def _record(path: object, found: spirula.Prediction, with_page: bool) -> dict[str, Any]:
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
    places = range(1, len(records[0]["runners_up"]) + 1)
    header = [*list(records[0])[:-1], *(f"runner_up_{n}{tail}" for n in places for tail in ("", "_confidence"))]
    rows = (
        (*cells, *(cell for each in rivals for cell in each.values())) for *cells, rivals in map(dict.values, records)
    )
    files.write_image_table(path, header, rows)


def _verdict(found: spirula.Prediction) -> tuple[str, str, str]:
    if found.explanation:
        return f"unknown (nearest: {found.label})", "", found.explanation
    return str(found.label), percent(found.confidence), ""
