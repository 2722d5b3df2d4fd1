"""Write a GLCM map of any size as a TIFF file, with its image's georeferencing."""

from collections.abc import Iterator, Sequence

import numpy as np

from spirula.aliases import Array, Box, FilePath
from spirula.dense.scan import Workers
from spirula.glcm_maps.scanning import TILE, GlcmMapper
from spirula.images.raster import Raster
from spirula.maps.tiff_files import Content, float_bands, tiff_pages
from spirula.maps.tiff_tags import NAN_FOR_NO_DATA


def write_glcm_map(path: FilePath, raster: Raster, mapper: GlcmMapper, mask: Array | None, workers: Workers) -> None:
    def read(box: Box) -> Array:
        return mapper.read(raster, box, mask, workers).astype(np.float32)

    def read_each(tiles: Sequence[Box]) -> Iterator[Array]:
        return (tile.astype(np.float32, order="C") for tile in mapper.scan(raster, tiles, mask, workers))

    content = float_bands(read, list(mapper.properties))
    # These floats shrink by little, and compressing them would take longer than computing them.
    options = content.options | {"compression": None, "compressionargs": None, "tile": (TILE, TILE)}
    with tiff_pages(path, 1) as add:
        add(raster, Content(read, options, [*content.tags, NAN_FOR_NO_DATA], read_each=read_each))
