"""Write the labels or the probabilities of maps as the pages of a TIFF file, tile by tile."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from spirula.aliases import Array, Box, FilePath, Label
from spirula.atomic import replacing
from spirula.dense.boxes import squares
from spirula.images.raster import Raster
from spirula.maps.tiff_tags import Tag, band_names, ground_tags, size_options

if TYPE_CHECKING:
    from spirula.maps.texture_map import TextureMap

TIFF_SUFFIXES = (".tif", ".tiff")

_TILE = 512
_MOST_UNTILED_VALUES = 2048 * 2048  # A small file has strips, since ImageJ and some others cannot read tiles.
_MOST_CLASSIC_BYTES = 4_000_000_000  # before compression; a little less than a classic TIFF can address


class Content(NamedTuple):
    """The pixels and tags of one page of a TIFF file."""

    read: Callable[[Box], Array]  # gives the pixels of a box
    options: dict[str, Any]  # for tifffile's `write`
    tags: list[Tag]
    valid: Callable[[Box], Array] | None = None  # gives the mask of a box; None if every pixel is valid
    # Gives the pixels of many boxes in turn, where that is quicker than calling `read` for each.
    read_each: Callable[[Sequence[Box]], Iterator[Array]] | None = None


def labels_of(found: TextureMap) -> Content:
    if (palette := found.palette) is None:
        return Content(found.label_values, {"photometric": "minisblack"}, [])
    return Content(found.label_values, {"photometric": "palette", "colormap": palette.T.astype(np.uint16) * 257}, [])


def probabilities_of(found: TextureMap) -> Content:
    return float_bands(found.read_probabilities, found.classes)


def float_bands(read: Callable[[Box], Array], names: list[Label]) -> Content:
    """Return the content of a page of floats, with a band for each name."""
    return Content(read, {"photometric": "minisblack", "planarconfig": "contig"}, [band_names(names)])


@contextmanager
def map_tiff(
    path: FilePath, content_of: Callable[[TextureMap], Content], pages: int = 1
) -> Iterator[Callable[[TextureMap], None]]:
    """Open a TIFF file, and yield a function that adds a page with the `content_of` a map."""
    with tiff_pages(path, pages) as add:
        yield lambda found: add(found.raster, content_of(found)._replace(valid=_valid_of(found)))


def _valid_of(found: TextureMap) -> Callable[[Box], Array] | None:
    return found.read_valid if found.mapped_share < 1 else None


@contextmanager
def tiff_pages(path: FilePath, pages: int) -> Iterator[Callable[[Raster, Content], None]]:
    """Open a TIFF file, and yield a function that adds a page with a raster's size and georeferencing.

    `pages` is the number that will be added, which decides whether the file must be a BigTIFF.
    """
    import tifffile

    writer: tifffile.TiffWriter | None = None

    def add(raster: Raster, content: Content) -> None:
        nonlocal writer
        if writer is None:
            size = pages * raster.height * raster.width * content.read((0, 0, 1, 1)).nbytes
            writer = stack.enter_context(tifffile.TiffWriter(file, bigtiff=size > _MOST_CLASSIC_BYTES))
        georeferencing = ground_tags(raster)
        tags = [(*tag, True) for tag in [*georeferencing, *content.tags]]
        _write_page(writer, raster, content, extratags=tags, **size_options(raster))
        if georeferencing and pages == 1 and content.valid:
            # GDAL's internal mask, by which a GIS tells what was not mapped from unknown regions.
            _write_page(writer, raster, Content(content.valid, {"photometric": "mask", "subfiletype": 4}, []))

    with replacing(path) as file, ExitStack() as stack:
        yield add


def _write_page(writer: Any, raster: Raster, content: Content, **options: Any) -> None:
    whole = raster.check_box(None)
    pixel = content.read((0, 0, 1, 1))  # shows the type and the number of bands
    shape = (*raster.level_shapes[0], *pixel.shape[2:])
    # With more workers, tifffile would gather hundreds of megabytes of tiles before it compressed them.
    options |= {"compression": "zlib", "compressionargs": {"level": 1}, "metadata": None, "maxworkers": 1}
    options |= {"tile": (_TILE, _TILE)} | content.options
    if math.prod(shape) <= _MOST_UNTILED_VALUES:
        writer.write(content.read(whole), **options | {"tile": None})
    else:
        boxes = list(squares(whole, options["tile"][0]))
        tiles = content.read_each(boxes) if content.read_each else map(content.read, boxes)
        writer.write(tiles, shape=shape, dtype=pixel.dtype, **options)
