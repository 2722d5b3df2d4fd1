"""`spirula map`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Exit, Option

import spirula
from spirula.aliases import Box
from spirula.cli import console, files, options
from spirula.errors import OptionError, SpirulaError
from spirula.wording import percent


def map_(
    model: options.ModelFile,
    images: Annotated[
        list[Path], Argument(metavar="IMAGE...", help="Images with several textures, or folders of them.")
    ],
    output: Annotated[
        Path | None,
        Option("--output", "-o", metavar="FILE", help="Write the overlay with its legend, as .png or .jpg."),
    ] = None,
    labels: Annotated[
        Path | None,
        Option(metavar="FILE", help="Write the label image, as .tif or .png. The table shows each class's value."),
    ] = None,
    regions: Annotated[
        list[Path] | None,
        Option(metavar="FILE", help="Write the regions, as .geojson or as a .csv table. May be repeated."),
    ] = None,
    probabilities: Annotated[
        Path | None, Option(metavar="FILE", help="Write each class's probability, as the bands of a .tif file.")
    ] = None,
    mask: Annotated[
        Path | None,
        Option(metavar="FILE", help="Map only what this image or GeoJSON file marks. A folder has one for each image."),
    ] = None,
    box: Annotated[
        str | None, Option(metavar="L,T,R,B", help="Map only this box: its left, top, right and bottom, in pixels.")
    ] = None,
    window: options.Window = None,
    page: options.Page = None,
    bands: options.Bands = None,
    white: options.White = None,
    force: options.Force = False,
    as_json: options.Json = False,
    jobs: options.Jobs = None,
    scheduler: options.Scheduler = None,
) -> None:
    """Label every pixel of some images, and measure the classes.

    With several images or a folder, each file gets its image's name, as map-board.png does, but one .csv table holds
    them all. The pages of a stack go to the pages of a .tif file, and any other file gets the page's number, as
    map-0.png does. A slide's empty glass is skipped, unless a mask or a box is given.

    Examples:
      spirula map wood.model board.jpg -o map.png
      spirula map tissue.model slide.svs --labels labels.tif --regions regions.geojson
      spirula map steel.model sections/ --regions grains.csv --box 0,0,2048,1400
    """
    from spirula.cli import map_files
    from spirula.cli.image_outputs import Source
    from spirula.images.sources import named, page_count
    from spirula.maps.label_values import check_fits_png
    from spirula.model_kinds import as_labeller

    corners = None if box is None else _parse_box(box)
    paths, complete = files.image_paths(images)
    pairs = files.with_masks(paths, mask)
    sources = [Source(path, page_count(path) if page is None else 1, own) for path, own in pairs]
    is_batch = len(images) > 1 or images[0].is_dir()
    has_stack = any(source.pages > 1 for source in sources)
    given = [
        (map_files.LABELS, labels),
        (map_files.PROBABILITIES, probabilities),
        *((map_files.REGIONS, path) for path in regions or []),
        (map_files.OVERLAY, output),
    ]
    wanted = [(kind, path) for kind, path in given if path is not None]
    outputs = map_files.MapFiles(wanted, sources, is_batch, force, model)
    loaded = as_labeller(spirula.load_model(model), model)
    results = []
    with outputs.tables(with_page=has_stack or page is not None) as tables:
        for number, source in enumerate(sources):
            try:
                if labels and labels.suffix.lower() == ".png":
                    check_fits_png(loaded.legend, spirula.open_image(source.path).level_shapes[0])
                maps = loaded.map_each(
                    source.path,
                    window,
                    mask=source.mask,
                    box=corners,
                    probabilities=probabilities is not None,
                    page=page,
                    bands=bands,
                    white=white,
                    jobs=jobs,
                    client=scheduler,
                    progress=console.progress,
                )
                with outputs.of_source(number) as write:
                    for position, texture_map in enumerate(maps):
                        write(position, texture_map)
                        for add_regions in tables:
                            add_regions(texture_map)
                        results.append(_summary(texture_map, outputs.paths(number, position)))
                        if not as_json:
                            _print_table(texture_map, is_batch, is_limited=bool(mask or box), gap=len(results) > 1)
            except SpirulaError as problem:
                if not is_batch:
                    raise
                console.say(f"error: {named(problem, source.path)}")
                complete = False
        if not results:
            if as_json:
                console.print_json([])
            raise Exit(1)  # Raising within the block keeps an empty table from replacing an earlier one.
    if as_json:
        console.print_json(results if is_batch or has_stack else results[0])
    if not complete:
        raise Exit(1)


def _parse_box(text: str) -> Box:
    try:
        left, top, right, bottom = map(int, text.split(","))
        if 0 <= left < right and 0 <= top < bottom:
            return left, top, right, bottom
    except ValueError:
        pass
    raise OptionError(f"{text!r} is no box: give its left, top, right and bottom in pixels, as in 0,0,800,600")


def _summary(found: spirula.TextureMap, paths: list[Path]) -> dict[str, Any]:
    """Return a map as --json prints it. `paths` are the files that were written for it."""
    return {
        "path": found.path,
        **({} if found.page is None else {"page": found.page}),
        "shares": found.shares,
        "unknown": found.unknown_share,
        "nodata": found.nodata_share,
        "skipped": found.skipped_share,
        "values": dict(zip(found.classes, found.legend.values, strict=True)),
        "areas": found.areas,
        "unit": found.area_unit,
        "files": paths,
    }


def _print_table(found: spirula.TextureMap, with_path: bool, is_limited: bool, gap: bool) -> None:
    """Print each class's area, the largest first. `is_limited` says that a mask or a box was given."""
    from spirula.maps.scale import PIXELS

    title = [str(found.path)] if with_path else []
    if found.page is not None:
        title.append(f"page {found.page}")
    if title:
        console.line(", ".join(title), bold=True, gap=gap)
    classes = zip(found.classes, found.shares.values(), found.areas.values(), found.legend.values, strict=True)
    entries = sorted([*classes, ("(unknown)", found.unknown_share, found.unknown_area, 0)], key=lambda row: -row[1])
    has_unit = found.area_unit != PIXELS
    rows = (
        (label, percent(share), _format_area(area) if has_unit else "", value)
        for label, share, area, value in entries
        if share
    )
    console.table(["class", "area", found.area_unit, "value"], rows, optional=[found.area_unit])
    if found.nodata_share:
        console.line(f"{percent(found.nodata_share)} of the image has no data, and is left out of these areas.")
    if found.skipped_share:
        cause = "lies outside the mask or box" if is_limited else "is empty glass"
        console.line(f"{percent(found.skipped_share)} of the image {cause}, and is left out of these areas.")


def _format_area(area: float) -> str:
    return f"{area:,.0f}" if area >= 1000 else f"{area:.4g}"
