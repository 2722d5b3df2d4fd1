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
from spirula.maps.scale import place_of
from spirula.spreadsheets import writing_csv

if TYPE_CHECKING:
    from spirula.maps.texture_map import TextureMap

log = logging.getLogger(__name__)

GEOJSON_SUFFIXES, TABLE_SUFFIX = (".geojson", ".json"), ".csv"

_COLUMNS = ("class", "area", "unit", "pixels", "left", "top", "right", "bottom", "confidence")
_LONGITUDE_AND_LATITUDE = 4326  # GeoJSON's own system, which needs no name
_to_json = json.JSONEncoder(separators=(",", ":"), default=str).encode


@contextmanager
def region_table(path: FilePath, with_image: bool, with_page: bool) -> Iterator[Callable[[TextureMap], None]]:
    """A function that adds a row for each region of a map. The columns for its image and its page are optional."""

    def add(found: TextureMap) -> None:
        source = [str(found.path)] * with_image + [found.page] * with_page
        add_rows(
            (*source, each.label, _plain(each.area), found.area_unit, each.pixels, *each.box, round(each.confidence, 4))
            for each in found.each_region()
        )

    with writing_csv(path, [*["image"] * with_image, *["page"] * with_page, *_COLUMNS], with_image) as add_rows:
        yield add


def write_geojson(path: FilePath, found: TextureMap) -> None:
    """A polygon for each region: on the ground if the raster has a place there, and otherwise in pixels."""
    transform = place_of(found.raster)
    heading = {"type": "FeatureCollection", **({} if transform is None else _reference_system(found.raster))}
    features = _feature_starts(found)
    with replacing(path) as file:
        # The text is written bit by bit, since even one region may have millions of corners.
        file.write(f'{_to_json(heading)[:-1]},"features":['.encode())
        for text in rings_as_json(found._regions.outlines.batches(), transform, found.raster.level_shapes[0]):
            rest, *polygons = text.split(NEW_POLYGON)
            file.write(b"".join([rest, *(next(features) + polygon for polygon in polygons)]))
        file.write(b"]]}}" * any(found.shares.values()) + b"\n]}\n")


def _feature_starts(found: TextureMap) -> Iterator[bytes]:
    """The text before each region's first point, with the end of the region before it."""
    # A GIS makes columns of the first four properties, and QuPath reads the others.
    texts = {
        label: (_to_json(str(label)), _to_json({"name": str(label), "color": color}))
        for label, color in zip(found.classes, found.colors.tolist(), strict=False)
    }
    unit, ending = _to_json(found.area_unit), ""
    for region in found.each_region():
        (name, classification), confidence = texts[region.label], repr(round(region.confidence, 4))
        yield (
            f'{ending}\n{{"type":"Feature","properties":{{"class":{name},"area":{_plain(region.area)},"unit":{unit},'
            f'"confidence":{confidence},"objectType":"annotation","classification":{classification},'
            f'"measurements":{{"Confidence":{confidence}}}}},"geometry":{{"type":"Polygon","coordinates":[['
        ).encode()
        ending = "]]}},"


def _reference_system(raster: Raster) -> dict[str, Any]:
    """The member `crs` is from GeoJSON's first edition. GDAL, and so QGIS, still reads it."""
    code = epsg_of(raster)
    if code is None:
        log.warning("%s has no EPSG code: in a GIS, give the regions the image's coordinate system", raster.path)
    if code in (None, _LONGITUDE_AND_LATITUDE):
        return {}
    return {"crs": {"type": "name", "properties": {"name": f"urn:ogc:def:crs:EPSG::{code}"}}}


def _plain(area: float) -> float:
    """Without the last digits, which hold only the rounding of sums."""
    rounded = float(f"{area:.12g}")
    return int(rounded) if rounded.is_integer() else rounded
