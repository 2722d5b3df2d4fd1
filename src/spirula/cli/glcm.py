"""`spirula glcm`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import spirula
from spirula.cli import console, options, outputs
from spirula.errors import OptionError

_USUAL_PROPERTIES = "contrast,dissimilarity,homogeneity,energy,correlation,entropy"


def glcm(
    image: Annotated[Path, Argument(metavar="IMAGE", help="A picture, or a raster of any size.")],
    output: Annotated[Path, Option("--output", "-o", metavar="FILE", help="A .tif with a band for each property.")],
    properties: Annotated[str, Option(metavar="NAME,…", help="Also ASM, mean, variance and std.")] = _USUAL_PROPERTIES,
    window: Annotated[int, Option(metavar="PIXELS", help="The window's side, an odd number.")] = 15,
    levels: Annotated[int, Option(metavar="N", help="The number of grey levels.")] = 32,
    value_range: Annotated[
        str | None,
        Option(
            "--range",
            metavar="LOW,HIGH",
            help="The values to divide into those levels. Give one range to compare several images.",
            show_default="black to white for 8 bits, and otherwise the image's own",
        ),
    ] = None,
    distance: Annotated[float, Option(metavar="PIXELS", help="Between a pair's pixels.")] = 1,
    angles: Annotated[str, Option(metavar="DEGREES,…", help="The mean over these is written.")] = "0,45,90,135",
    mask: Annotated[Path | None, Option(metavar="FILE", help="Use only the pixels that this image marks.")] = None,
    page: options.Page = None,
    bands: Annotated[str | None, Option("--bands", "--band", metavar="N", help="The band, counted from 1.")] = None,
    force: options.Force = False,
    as_json: options.Json = False,
    jobs: options.Jobs = None,
    scheduler: options.Scheduler = None,
) -> None:
    """Write the co-occurrence properties of a window around every pixel.

    The result is a float TIFF with the image's place on the ground. Pixels without data are NaN.

    Examples:
      spirula glcm photo.jpg -o texture.tif
      spirula glcm scene.tif --band 4 --range 0,4000 --window 7 --properties contrast,entropy -o texture.tif
    """
    import math

    from spirula.dense.scan import Workers
    from spirula.glcm_maps.quantising import as_measured
    from spirula.glcm_maps.scanning import GlcmMapper
    from spirula.glcm_maps.writing import write_glcm_map
    from spirula.images.masks import mask_for
    from spirula.images.sources import naming
    from spirula.maps.tiff_files import TIFF_SUFFIXES

    target = outputs.Output(output, "GLCM map", TIFF_SUFFIXES, force, image, mask)
    names = [name.strip() for name in properties.split(",")]
    radians = [math.radians(angle) for angle in _numbers("--angles", angles)]
    span = "auto" if value_range in (None, "auto") else tuple(_numbers("--range", str(value_range)))
    with naming(image):
        raster = as_measured(spirula.open_image(image, page, bands))
        mapper = GlcmMapper.checked(raster, window, levels, names, distance, radians, span)  # type: ignore[arg-type]
        covered = None if mask is None else mask_for(mask, raster.level_shapes[0], raster)
        with target.writing() as path:
            write_glcm_map(path, raster, mapper, covered, Workers(jobs, scheduler, console.progress))
    if as_json:
        console.print_json({"file": output, "properties": mapper.properties, "range": mapper.span})
        return
    console.line(f"Wrote {', '.join(mapper.properties)} to {output}")
    if mapper.span is None:
        console.line(f"The image's values were taken as its {levels} levels.")
    else:
        console.line(f"The {levels} levels divide --range {mapper.span[0]:.15g},{mapper.span[1]:.15g}")


def _numbers(option: str, text: str) -> list[float]:
    try:
        return [float(item) for item in text.split(",")]
    except ValueError:
        raise OptionError(f"{option} takes numbers with commas between them, not {text!r}") from None
