"""Write maps as the pages of a TIFF file, which keeps a GeoTIFF's place on the ground."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import BinaryIO

import numpy as np
import tifffile

from spirula.maps.texture_map import TextureMap


class LabelTiff:
    """The values are those of `TextureMap.label_image`."""

    def __init__(self, writer: tifffile.TiffWriter) -> None:
        self._writer = writer

    def add(self, found: TextureMap) -> None:
        values, stored, colormap = found.label_values(), found.raster.stored, None
        if values.dtype == np.uint8:
            colormap = np.zeros((3, 256), np.uint16)
            colormap[:, : len(found.colors)] = np.roll(found.colors, 1, axis=0).T.astype(np.uint16) * 257
        self._writer.write(
            values,
            photometric="minisblack" if colormap is None else "palette",
            colormap=colormap,
            compression="zlib",
            tile=(512, 512) if min(values.shape) > 2048 else None,
            extratags=[(*tag, True) for tag in stored.geotags if stored.orientation == 1],
            metadata=None,
        )
        if stored.geotags and found.valid is not None and found.page is None:
            # GDAL's internal mask, by which a GIS tells missing data from unknown regions.
            self._writer.write(found.valid, photometric="mask", subfiletype=4, compression="zlib", metadata=None)


@contextmanager
def label_tiff(file: BinaryIO) -> Iterator[LabelTiff]:
    with tifffile.TiffWriter(file) as writer:
        yield LabelTiff(writer)
