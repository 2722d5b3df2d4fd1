"""`spirula show`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import spirula
from spirula.atomic import replacing
from spirula.cli import console, options, outputs


def show(
    image: Annotated[Path, Argument(metavar="IMAGE", help="The image to describe.")],
    output: Annotated[Path, Option("--output", "-o", metavar="FILE", help="The .png picture to write.")],
    descriptor: options.Descriptor = "s4lbp",
    page: options.Page = None,
    bands: options.Bands = None,
    force: options.Force = False,
) -> None:
    """Draw what a descriptor sees in an image.

    An LBP shows its samples, codes and histograms; dbc-haar-hog its DBC maps, Haar bands and HOG glyphs.

    Examples:
      spirula show bark.jpg -d s4lbp -o spirals.png
      spirula show bus.jpg -d dbc-haar-hog -o chain.png
    """
    target = outputs.Output(output, "picture of a descriptor", (".png",), force, image)
    from spirula.fitting import fitted_for_one_call
    from spirula.images.sources import naming
    from spirula.reports.anatomy import draw

    chosen = spirula.descriptor(descriptor)
    with naming(image):
        raster = spirula.open_image(image, page, bands)
        picture = draw(fitted_for_one_call(chosen, [raster]), raster)
    with target.writing(), replacing(output) as file:
        file.write(picture)
    console.say(f"Wrote {output}")
