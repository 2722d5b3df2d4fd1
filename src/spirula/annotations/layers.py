"""Read one image's annotation, of any kind, into a layer for each of its pages."""

import os
from collections.abc import Mapping
from typing import Any

import numpy as np

from spirula.annotations.coco import CocoImage, is_coco, read_coco, split_coco
from spirula.annotations.documents import errors_from, is_document, load_document
from spirula.annotations.geojson import is_geojson, read_geojson
from spirula.annotations.labelme import is_labelme, read_labelme
from spirula.annotations.marks import Layer
from spirula.annotations.paintings import Painting
from spirula.annotations.pairing import entry_for
from spirula.errors import SpirulaError
from spirula.images.arrays import is_path
from spirula.images.raster import Raster, as_raster
from spirula.images.sources import path_and_page

_GIS_SUFFIXES = (".shp", ".gpkg", ".kml", ".qpdata", ".qpproj", ".qgz")


def read_layers(source: Any, raster: Raster, origin: str, as_region: bool = False) -> Mapping[int, Layer]:
    """Return the layer of each page, by the page's number. `origin` names the annotation in messages if it has no path.

    With `as_region`, the annotation is only a mask: its classes are ignored, and if it has no pages, it holds for every
    page of a stack.
    """
    source = getattr(source, "__geo_interface__", source)
    origin = source.origin if isinstance(source, CocoImage) else os.fspath(path_and_page(source)[0] or origin)
    document = load_document(source) if is_document(source) else source
    with errors_from(origin):
        if is_path(source) and origin.lower().endswith(_GIS_SUFFIXES):
            raise SpirulaError("Spirula cannot read this format; export its shapes as GeoJSON")
        if not is_document(source) and not isinstance(source, dict | list | CocoImage):
            return _paintings(source, raster, origin, as_region)
        if is_geojson(document):
            drawings = read_geojson(document, raster, origin, with_classes=not as_region)
            return {raster.page or 0: drawings[0]} if as_region and list(drawings) == [0] else drawings
        if is_coco(document):
            document = entry_for(raster, split_coco(document, origin))
        if isinstance(document, CocoImage):
            return _for_one_page(read_coco(document, raster.level_shapes[0]), raster)
        if is_labelme(document):
            return _for_one_page(read_labelme(document, raster.level_shapes[0]), raster)
        raise SpirulaError("it is not GeoJSON, LabelMe or COCO; export the marks in one of those, or as a label image")


def _for_one_page(layer: Layer, raster: Raster) -> dict[int, Layer]:
    if raster.is_stack:
        raise SpirulaError(f"it marks one page, and the image has {raster.pages}; give a stack of as many")
    return {raster.page or 0: layer}


def _paintings(source: Any, raster: Raster, origin: str, as_region: bool) -> dict[int, Layer]:
    """Return the layers of a label image, or of a stack of them."""
    if isinstance(source, np.ndarray) and raster.pages > 1 and source.shape[1:3] == raster.level_shapes[0]:
        pages = [as_raster(page) for page in source]
    elif (labels := as_raster(source)).is_stack:
        pages = [labels.select(page) for page in range(labels.pages)]
    else:
        return _for_one_page(Painting(labels, raster, origin, as_region), raster)
    if len(pages) != raster.pages:
        raise SpirulaError(f"it has {len(pages)} pages, and the image has {raster.pages}; give a stack of as many")
    wanted = range(raster.pages) if raster.is_stack else [raster.page or 0]
    return {page: Painting(pages[page], raster.select(page), origin, as_region) for page in wanted}
