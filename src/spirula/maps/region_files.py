"""Write the regions of maps as GeoJSON, for QuPath and QGIS, or as a table."""

import json
import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from spirula.aliases import FilePath
from spirula.atomic import replacing
from spirula.images.placement import epsg_of
from spirula.images.raster import Raster
from spirula.maps.ring_text import NEW_POLYGON, rings_as_json
from spirula.maps.scale import ground_transform
from spirula.spreadsheets import writing_csv

if TYPE_CHECKING:
    from spirula.maps.texture_map import TextureMap

log = logging.getLogger(__name__)

GEOJSON_SUFFIXES = (".geojson", ".json")
TABLE_SUFFIX = ".csv"

_COLUMNS = ("class", "area", "unit", "pixels", "left", "top", "right", "bottom", "confidence")
_LONGITUDE_AND_LATITUDE = 4326  # GeoJSON's own system, which needs no name
_FEATURE_END = "]]}}"  # closes a ring, the coordinates, the geometry and the feature
_to_json = json.JSONEncoder(separators=(",", ":"), default=str).encode


@contextmanager
def region_table(path: FilePath, with_image: bool, with_page: bool) -> Iterator[Callable[[TextureMap], None]]:
    """Open a CSV file, and yield a function that adds a row for each region of a map.

    `with_image` and `with_page` add leading columns for the map's file and its page.
    """
    source_columns = []
    if with_image:
        source_columns.append("image")
    if with_page:
        source_columns.append("page")

    def add(found: TextureMap) -> None:
        cells = {"image": str(found.path), "page": found.page}
        source = [cells[column] for column in source_columns]
        add_rows(
            (
                *source,
                each.label,
                _rounded(each.area),
                found.area_unit,
                each.pixels,
                *each.box,
                round(each.confidence, 4),
            )
            for each in found.each_region()
        )

    with writing_csv(path, [*source_columns, *_COLUMNS], with_image) as add_rows:
        yield add


def write_geojson(path: FilePath, found: TextureMap) -> None:
    """Write a polygon for each region, in the raster's coordinate system if it is georeferenced, or else in pixels."""
    transform = ground_transform(found.raster)
    heading = {"type": "FeatureCollection", **({} if transform is None else _reference_system(found.raster))}
    features = _feature_starts(found)
    with replacing(path) as file:
        # The text is written bit by bit, since even one region may have millions of corners.
        file.write(f'{_to_json(heading)[:-1]},"features":['.encode())
        for text in rings_as_json(found._regions.outlines.batches(), transform, found.raster.level_shapes[0]):
            rest, *polygons = text.split(NEW_POLYGON)
            file.write(b"".join([rest, *(next(features) + polygon for polygon in polygons)]))
        if any(found.shares.values()):
            file.write(_FEATURE_END.encode())
        file.write(b"\n]}\n")


def _feature_starts(found: TextureMap) -> Iterator[bytes]:
    """Yield the text that comes before each region's first point, including the end of the feature before it."""
    # A GIS makes columns of the first four properties, and QuPath reads the others.
    texts = {
        label: (_to_json(str(label)), _to_json({"name": str(label), "color": color}))
        for label, color in zip(found.classes, found.colors.tolist(), strict=False)
    }
    unit = _to_json(found.area_unit)
    ending = ""
    for region in found.each_region():
        name, classification = texts[region.label]
        confidence = repr(round(region.confidence, 4))
        yield (
            f'{ending}\n{{"type":"Feature","properties":{{"class":{name},"area":{_rounded(region.area)},"unit":{unit},'
            f'"confidence":{confidence},"objectType":"annotation","classification":{classification},'
            f'"measurements":{{"Confidence":{confidence}}}}},"geometry":{{"type":"Polygon","coordinates":[['
        ).encode()
        ending = _FEATURE_END + ","


def _reference_system(raster: Raster) -> dict[str, Any]:
    """Return the member `crs`, if one is needed. Only GeoJSON's first edition has it, but GDAL and QGIS read it."""
    code = epsg_of(raster)
    if code is None:
        log.warning("%s has no EPSG code: in a GIS, give the regions the image's coordinate system", raster.path)
    if code in (None, _LONGITUDE_AND_LATITUDE):
        return {}
    return {"crs": {"type": "name", "properties": {"name": f"urn:ogc:def:crs:EPSG::{code}"}}}


def _rounded(area: float) -> float:
    """Round an area to 12 significant digits, since the later ones hold only the rounding errors of sums."""
    rounded = float(f"{area:.12g}")
    return int(rounded) if rounded.is_integer() else rounded
