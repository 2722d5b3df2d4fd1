"""Write the regions of maps as GeoJSON, for QuPath and QGIS, or as a table."""

import json
import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import numpy as np

from spirula.aliases import Array, FilePath
from spirula.atomic import replacing
from spirula.images.placement import epsg_of
from spirula.images.raster import Raster
from spirula.maps.scale import place_of
from spirula.spreadsheets import writing_csv

if TYPE_CHECKING:
    from spirula.maps.texture_map import TextureMap

log = logging.getLogger(__name__)

GEOJSON_SUFFIXES, TABLE_SUFFIX = (".geojson", ".json"), ".csv"

_COLUMNS = ("class", "area", "unit", "pixels", "left", "top", "right", "bottom", "confidence")
_LONGITUDE_AND_LATITUDE = 4326  # GeoJSON's own system, which needs no name
_POINTS_AT_A_TIME = 1 << 16
_to_json = json.JSONEncoder(separators=(",", ":"), default=str).encode


@contextmanager
def region_table(path: FilePath, with_image: bool, with_page: bool) -> Iterator[Callable[["TextureMap"], None]]:
    """A function that adds a row for each region of a map. The columns for its image and its page are optional."""

    def add(found: "TextureMap") -> None:
        source = [str(found.path)] * with_image + [found.page] * with_page
        add_rows(
            (*source, each.label, _plain(each.area), found.area_unit, each.pixels, *each.box, round(each.confidence, 4))
            for each in found.each_region()
        )

    with writing_csv(path, [*["image"] * with_image, *["page"] * with_page, *_COLUMNS], with_image) as add_rows:
        yield add


def write_geojson(path: FilePath, found: "TextureMap") -> None:
    """A polygon for each region: on the ground if the raster has a place there, and otherwise in pixels."""
    transform = place_of(found.raster)
    heading = {"type": "FeatureCollection", **({} if transform is None else _reference_system(found.raster))}
    colors = dict(zip(found.classes, found.colors.tolist(), strict=False))
    with replacing(path) as file:
        # The text is written bit by bit, since even one region may have millions of corners.
        file.write(f'{_to_json(heading)[:-1]},"features":['.encode())
        for number, region in enumerate(found.each_region()):
            area, confidence = _plain(region.area), round(region.confidence, 4)
            properties = {
                # A GIS makes columns of these, and QuPath reads the others.
                "class": str(region.label),
                "area": area,
                "unit": found.area_unit,
                "confidence": confidence,
                "objectType": "annotation",
                "classification": {"name": str(region.label), "color": colors[region.label]},
                "measurements": {"Confidence": confidence},
            }
            start = f'{{"type":"Feature","properties":{_to_json(properties)},"geometry":{{"type":"Polygon"'
            file.write(f'{"," if number else ""}\n{start},"coordinates":['.encode())
            for place, ring in enumerate(region.rings()):
                file.write(b",[" if place else b"[")
                file.writelines(_points_as_json(ring if transform is None else _on_the_ground(ring, transform)))
                file.write(b"]")
            file.write(b"]}}")
        file.write(b"\n]}\n")


def _reference_system(raster: Raster) -> dict[str, Any]:
    """The member `crs` is from GeoJSON's first edition. GDAL, and so QGIS, still reads it."""
    code = epsg_of(raster)
    if code is None:
        log.warning("%s has no EPSG code: in a GIS, give the regions the image's coordinate system", raster.path)
    if code in (None, _LONGITUDE_AND_LATITUDE):
        return {}
    return {"crs": {"type": "name", "properties": {"name": f"urn:ogc:def:crs:EPSG::{code}"}}}


def _on_the_ground(ring: Array, transform: Array) -> Array:
    """GeoJSON's outer rings run anticlockwise, so a transform that mirrors them must reverse them too."""
    mirrors = transform[0, 0] * transform[1, 1] < transform[0, 1] * transform[1, 0]
    x, y = np.hsplit(ring[::-1] if mirrors else ring, 2)
    return np.asarray(x * transform[:, 0] + y * transform[:, 1] + transform[:, 2])


def _points_as_json(points: Array) -> Iterator[bytes]:
    for first in range(0, len(points), _POINTS_AT_A_TIME):
        text = _to_json(points[first : first + _POINTS_AT_A_TIME].tolist())[1:-1]
        yield (f",{text}" if first else text).encode()


def _plain(area: float) -> float:
    """Without the last digits, which hold only the rounding of sums."""
    rounded = float(f"{area:.12g}")
    return int(rounded) if rounded.is_integer() else rounded
