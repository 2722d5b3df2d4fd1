"""`spirula inspect`."""

from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Exit, Option

import spirula
from spirula.cli import console, files, options
from spirula.errors import SpirulaError
from spirula.wording import counted

FLAWED = 3  # the exit status of --check, since 1 and 2 mean errors


def inspect_(
    model: Annotated[Path, Argument(metavar="MODEL", help="A file made by spirula train --inspector.")],
    paths: options.ImagePaths,
    output: Annotated[Path | None, Option("--output", "-o", metavar="FILE", help="Also write a .csv file.")] = None,
    heat: Annotated[
        list[Path] | None,
        Option(metavar="FILE", help="Write the heat map: over the image as .png or .jpg, or as floats in a .tif file."),
    ] = None,
    html: options.HtmlReport = None,
    mask: options.InspectionMask = None,
    kinds: Annotated[
        Path | None, Option(metavar="MODEL", help="Name each defect with this model of the kinds of flaw.")
    ] = None,
    false_alarms: options.InspectionAlarms = None,
    check: Annotated[bool, Option("--check", help=f"Exit with {FLAWED} if any image is defective.")] = False,
    bands: options.Bands = None,
    white: options.White = None,
    force: options.Force = False,
    as_json: options.Json = False,
    jobs: options.Jobs = None,
    scheduler: options.Scheduler = None,
) -> None:
    """Find the flaws in images of a surface.

    Each page of a stack gets a verdict of its own. With several images or a folder, each heat map gets its image's
    name, as heat-roll7.png does. If an image cannot be inspected, the others still are, and the exit status is 1.

    Examples:
      spirula inspect cloth.model today/ --html review.html
      spirula inspect cloth.model roll7.tif --heat heat.png --heat heat.tif
      spirula inspect cloth.model frame.png --check --json
    """
    from spirula.cli.image_outputs import ImageOutputs, Source
    from spirula.cli.inspection_files import HeatFiles, write_table
    from spirula.images.raster import PageOf
    from spirula.images.sources import all_pages, named, page_count
    from spirula.model_kinds import as_inspector, as_namer
    from spirula.reports.inspections import Review

    inspector = as_inspector(spirula.load_model(model), model)
    kinds_model = None if kinds is None else as_namer(spirula.load_model(kinds), kinds)
    given, complete = files.image_paths(paths)
    sources = [Source(path, page_count(path), own) for path, own in files.with_masks(given, mask)]
    # An image without a mask is not inspected. That is an error, so that it cannot be taken for a good one.
    unmasked = sorted(set(given) - {source.path for source in sources})
    failures = [f"{path}: it has no mask in {mask}; add one of the same name" for path in unmasked]
    for failure in failures:
        console.say(f"error: {failure}")
    outputs = ImageOutputs(sources, len(paths) > 1 or paths[0].is_dir(), force, model, kinds)
    table = None if output is None else outputs.one("table of inspections", (".csv",), output)
    report = None if html is None else outputs.one("report", (".html",), html)
    heat_files = HeatFiles(heat or [], sources, outputs)

    pages = all_pages([source.path for source in sources])
    outcomes: Iterator[spirula.Inspection | SpirulaError] = iter(())
    if sources:
        outcomes = inspector.inspect_each(
            pages.images,
            None if mask is None else [sources[owner].mask for owner in pages.owners],
            false_alarms=false_alarms,
            kinds=kinds_model,
            bands=bands,
            white=white,
            jobs=jobs,
            client=scheduler,
            progress=console.progress,
        )
    has_stack = any(source.pages > 1 for source in sources)
    review = Review()
    records = []
    for number, source in enumerate(sources):
        page_records = {}
        with heat_files.of_source(number) as write_heat:
            for page, outcome in enumerate(islice(outcomes, source.pages)):
                try:
                    if isinstance(outcome, SpirulaError):
                        raise outcome
                    if heat or report:
                        raster = spirula.open_image(source.path, page, bands, white)
                        write_heat(page, raster, outcome)
                        if report:
                            review.add(raster, outcome)
                except SpirulaError as problem:
                    image = PageOf(source.path, page) if source.pages > 1 else source.path
                    failures.append(str(named(problem, image)))
                    console.say(f"error: {failures[-1]}")
                else:
                    page_records[page] = as_record(source.path, outcome, has_stack)
        # Only now is it known whether a TIFF file got all its pages, and so was kept.
        records += [record | {"files": heat_files.paths(number, page)} for page, record in page_records.items()]

    if table and records:
        with table.writing() as target:
            write_table(target, records)
    if report and records:
        with report.writing() as target:
            review.write(target, model.name, failures)
    if as_json:
        console.print_json(records)
    elif records:
        _print_table(records)
    if failures or not complete:
        raise Exit(1)
    if check and any(record["defective"] for record in records):
        raise Exit(FLAWED)


def as_record(path: str, inspection: spirula.Inspection, with_page: bool = False) -> dict[str, Any]:
    """Return an inspection as --json prints it."""
    return {
        "path": path,
        **({"page": inspection.page} if with_page else {}),
        "defective": inspection.defective,
        "score": inspection.score,
        "threshold": inspection.threshold,
        "defects": [
            {"box": each.box, "area": each.area, "score": each.score, "kind": each.kind} for each in inspection.defects
        ],
    }


def _print_table(records: list[dict[str, Any]]) -> None:
    defect_columns = ["defects", "box of the worst", "its kind"]
    header = ["image", "verdict", "score", "threshold", *defect_columns]
    console.table(header, map(_row, records), optional=defect_columns)
    if len(records) > 1:
        defective = sum(record["defective"] for record in records)
        console.say(f"Defective: {defective:,} of {counted(len(records), 'image')}.")


def _row(record: dict[str, Any]) -> list[object]:
    name = record["path"] if record.get("page") is None else f"{record['path']}, page {record['page']}"
    verdict = "defective" if record["defective"] else "good"
    cells = [name, verdict, f"{record['score']:.2f}", f"{record['threshold']:.2f}"]
    defects = record["defects"]
    if not defects:
        return [*cells, "", "", ""]
    worst = defects[0]
    return [*cells, len(defects), ",".join(map(str, worst["box"])), "" if worst["kind"] is None else worst["kind"]]
