"""`spirula inspect`."""

from itertools import islice
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Exit, Option

import spirula
from spirula.cli import console, files, options
from spirula.errors import SpirulaError

FLAWED = 3  # the exit status, since 1 and 2 are those of errors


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
    namer = None if kinds is None else as_namer(spirula.load_model(kinds), kinds)
    given, complete = files.image_paths(paths)
    sources = [Source(path, page_count(path), own) for path, own in files.with_masks(given, mask)]
    # An image that nobody looked at must not pass for a good one.
    unmasked = sorted(set(given) - {source.path for source in sources})
    failures = [f"{path}: it has no mask in {mask}; add one of the same name" for path in unmasked]
    for failure in failures:
        console.say(f"error: {failure}")
    outputs = ImageOutputs(sources, len(paths) > 1 or paths[0].is_dir(), force, model, kinds)
    table = output and outputs.one("table of inspections", (".csv",), output)
    page, review = html and outputs.one("report", (".html",), html), Review()
    heat_files = HeatFiles(heat or [], sources, outputs)
    pages, has_stack = all_pages([source.path for source in sources]), any(each.pages > 1 for each in sources)
    masks = mask and [sources[owner].mask for owner in pages.owners]
    settings: dict[str, Any] = {"false_alarms": false_alarms, "kinds": namer, "bands": bands, "white": white}
    settings |= {"jobs": jobs, "client": scheduler, "progress": console.progress}
    outcomes = iter(inspector.inspect_each(pages.images, masks, **settings) if sources else ())
    records = []
    for number, source in enumerate(sources):
        done = {}
        with heat_files.of_source(number) as write:
            for place, found in enumerate(islice(outcomes, source.pages)):
                try:
                    if isinstance(found, SpirulaError):
                        raise found
                    if heat or page:
                        write(place, raster := spirula.open_image(source.path, place, bands, white), found)
                    if page:
                        review.add(raster, found)
                except SpirulaError as problem:
                    failures.append(
                        str(named(problem, PageOf(source.path, place) if source.pages > 1 else source.path))
                    )
                    console.say(f"error: {failures[-1]}")
                else:
                    done[place] = as_record(source.path, found, has_stack)
        records += [record | {"files": heat_files.paths(number, place)} for place, record in done.items()]
    if table and records:
        with table.writing() as target:
            write_table(target, records)
    if page and records:
        with page.writing() as target:
            review.write(target, model.name, failures)
    if as_json:
        console.print_json(records)
    elif records:
        _print_table(records)
    is_flawed = check and any(record["defective"] for record in records)
    raise Exit(1 if failures or not complete else FLAWED if is_flawed else 0)


def as_record(path: str, found: spirula.Inspection, with_page: bool = False) -> dict[str, Any]:
    return {
        "path": path,
        **({"page": found.page} if with_page else {}),
        "defective": found.defective,
        "score": found.score,
        "threshold": found.threshold,
        "defects": [{name: getattr(each, name) for name in ("box", "area", "score", "kind")} for each in found.defects],
    }


def _print_table(records: list[dict[str, Any]]) -> None:
    defective = sum(record["defective"] for record in records)
    has_kinds = any(defect["kind"] is not None for record in records for defect in record["defects"])
    header = ["image", "verdict", "score", "threshold", *["defects", "box of the worst"] * bool(defective)]
    header += ["its kind"] * has_kinds
    console.table(header, (_row(record)[: len(header)] for record in records))
    if len(records) > 1:
        console.say(f"Defective: {defective:,} of {console.counted(len(records), 'image')}.")


def _row(record: dict[str, Any]) -> list[object]:
    name = record["path"] if record.get("page") is None else f"{record['path']}, page {record['page']}"
    cells = [
        name,
        "defective" if record["defective"] else "good",
        f"{record['score']:.2f}",
        f"{record['threshold']:.2f}",
    ]
    if not (defects := record["defects"]):
        return [*cells, "", "", ""]
    box, kind = defects[0]["box"], defects[0]["kind"]
    return [*cells, len(defects), ",".join(map(str, box)), "" if kind is None else kind]
