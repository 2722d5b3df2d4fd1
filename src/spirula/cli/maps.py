"""`spirula map`."""

from contextlib import ExitStack
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import spirula
from spirula import defaults
from spirula.atomic import replacing
from spirula.cli import console, files, options, outputs
from spirula.errors import OptionError

_TIFF = (".tif", ".tiff")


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
    page: options.Page = None,
    bands: options.Bands = None,
    white: options.White = None,
    force: options.Force = False,
    as_json: options.Json = False,
    jobs: options.Jobs = None,
    scheduler: options.Scheduler = None,
) -> None:
    """Label every region of an image.

    Each page of a stack is mapped. Its labels go to the pages of one .tif file, and any other picture gets the page's
    number in its name, as map-0.png does.

    Examples:
      spirula map wood.model board.jpg -o map.png
      spirula map rock.model slide.tif --labels labels.tif --window 160
    """
    from spirula.images.sources import page_count
    from spirula.maps.label_tiff import label_tiff

    if output and labels and output.resolve() == labels.resolve():
        raise OptionError(f"{output} is given for both pictures: choose two names")
    count = page_count(image) if page is None else 1
    as_tiff = labels is not None and labels.suffix.lower() in _TIFF
    overlays = [
        outputs.Output(path, "overlay", (".png", ".jpg", ".jpeg"), force, model, image)
        for path in _numbered(output, count)
    ]
    label_files = [
        outputs.Output(path, "label image", (".png", *_TIFF), force, model, image)
        for path in _numbered(labels, 1 if as_tiff else count)
    ]
    maps = spirula.load_model(model).map_each(
        image, window, page=page, bands=bands, white=white, jobs=jobs, client=scheduler, progress=console.progress
    )
    results = []
    with ExitStack() as stack:
        tiff = None
        if as_tiff:
            path = stack.enter_context(label_files[0].writing())
            tiff = stack.enter_context(label_tiff(stack.enter_context(replacing(path))))
        for number, found in enumerate(maps):
            if overlays:
                with overlays[number].writing() as path:
                    files.write_picture(path, found.overlay())
            if tiff is not None:
                tiff.add(found)
            elif label_files:
                with label_files[number].writing() as path:
                    files.write_picture(path, found.label_image())
            results.append(_summary(found))
    if as_json:
        console.print_json(results if count > 1 else results[0])
    else:
        _print_tables(results)


def _numbered(path: Path | None, count: int) -> list[Path]:
    if path is None or count == 1:
        return [] if path is None else [path]
    return [path.with_stem(f"{path.stem}-{page:0{len(str(count - 1))}}") for page in range(count)]


def _summary(found: "spirula.TextureMap") -> dict[str, Any]:
    values = {label: value for value, label in enumerate(found.classes, 1)}
    summary = {"shares": found.shares, "unknown": found.unknown_share, "nodata": found.nodata_share, "values": values}
    return summary if found.page is None else {"page": found.page, **summary}


def _print_tables(results: list[dict[str, Any]]) -> None:
    for number, result in enumerate(results):
        if "page" in result:
            console.line(f"page {result['page']}", bold=True, gap=number > 0)
        rows = [(label, share, result["values"][label]) for label, share in result["shares"].items()]
        rows = sorted([*rows, ("(unknown)", result["unknown"], 0)], key=lambda row: -row[1])
        shown = ((label, f"{share:.1%}", value) for label, share, value in rows if share)
        console.table(["class", "area", "value"], shown)
        if result["nodata"]:
            console.line(f"{result['nodata']:.1%} of the image has no data, and is left out of these areas.")
