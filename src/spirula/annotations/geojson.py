"""Read GeoJSON from QuPath or a GIS."""

import logging
from collections import defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import tifffile

from spirula.aliases import Array
from spirula.annotations.attributes import Feature, is_from_qupath, tagged_features
from spirula.annotations.coordinates import declared_crs, locate, overlaps_image
from spirula.annotations.drawings import Drawing, Shape, as_points, smaller_on_top
from spirula.annotations.runs import polygon_runs, stroke_runs
from spirula.annotations.tags import UNNAMED, Tag
from spirula.errors import SpirulaError
from spirula.images.raster import Raster

log = logging.getLogger(__name__)

_GEOMETRIES = ("Point", "MultiPoint", "LineString", "MultiLineString", "Polygon", "MultiPolygon", "GeometryCollection")


class _Outline(NamedTuple):
    tag: Tag
    paths: list[Array]  # a polygon's rings, or the one path of a line or point
    is_stroke: bool
    plane: tuple[int, int]  # the slice and the time, in a stack


def is_geojson(document: Any) -> bool:
    if isinstance(document, list):
        return all(isinstance(each, dict) and is_geojson(each) for each in document)
    return isinstance(document, dict) and document.get("type") in ("FeatureCollection", "Feature", *_GEOMETRIES)


def read_geojson(document: Any, raster: Raster, origin: str, with_classes: bool = True) -> dict[int, Drawing]:
    """Return the drawing on each page that has one. `origin` names the file in warnings."""
    size = raster.level_shapes[0]
    features = list(_features(document))
    tagged = tagged_features(features, origin) if with_classes else [(feature, UNNAMED) for feature in features]
    outlines = [
        _Outline(tag, paths, is_stroke, _plane(feature["geometry"]))
        for feature, tag in tagged
        for paths, is_stroke in _parts(feature["geometry"])
        if paths
    ]
    if not outlines:
        return {0: Drawing([], size)} if raster.pages == 1 else {}
    paths = [path for outline in outlines for path in outline.paths]
    located = locate(np.concatenate(paths), raster, declared_crs(document), is_from_qupath(features))
    moved = iter(np.split(located.points, np.cumsum([len(path) for path in paths])))
    pages = {plane: _page_of(plane, raster) for plane in {outline.plane for outline in outlines}}
    shapes = defaultdict(list)
    outside = 0
    for outline in outlines:
        rings = [next(moved) for _ in outline.paths]
        runs = stroke_runs(rings[0], size) if outline.is_stroke else polygon_runs(rings, size)
        if not overlaps_image(np.concatenate(rings), size):
            outside += 1
        shapes[pages[outline.plane]].append(Shape(outline.tag, runs, outline.is_stroke))
    if outside and not located.on_ground:
        raise SpirulaError(
            f"{outside} of its {len(outlines)} shapes lie outside the {size[1]}×{size[0]} image; "
            "give the image on which they were drawn, at its full size, or delete them"
        )
    drawings = {page: Drawing(smaller_on_top(each), size) for page, each in shapes.items()}
    if outside:
        log.warning("%s: left out %d shape(s) that lie outside the image", origin, outside)
    return drawings


def _features(document: Any) -> Iterator[Feature]:
    """Yield the features that have a geometry, including the objects that QuPath nests in others."""
    if isinstance(document, list):
        for each in document:
            yield from _features(each)
    elif document.get("type") == "FeatureCollection":
        yield from _features(document["features"])
    elif document.get("type") in _GEOMETRIES:
        yield {"geometry": document}
    else:
        if document.get("geometry"):
            yield document
        yield from _features((document.get("properties") or {}).get("childObjects", []))


def _parts(geometry: dict[str, Any]) -> Iterator[tuple[list[Array], bool]]:
    """Yield the paths of each polygon, line or point of a geometry, and whether it is a stroke."""
    kind = geometry["type"]
    if kind == "GeometryCollection":
        for member in geometry["geometries"]:
            yield from _parts(member)
    elif kind not in _GEOMETRIES:
        raise SpirulaError(f"it has a geometry of the unknown type {kind!r}; export that as a polygon")
    elif kind.startswith("Multi"):
        for coordinates in geometry["coordinates"]:
            yield from _parts({"type": kind.removeprefix("Multi"), "coordinates": coordinates})
    elif len(coordinates := geometry["coordinates"]):
        paths = {"Polygon": coordinates, "LineString": [coordinates], "Point": [[coordinates]]}[kind]
        yield [as_points(path) for path in paths if len(path)], kind != "Polygon"


def _plane(geometry: dict[str, Any]) -> tuple[int, int]:
    """Return the slice and the time of a geometry. QuPath leaves them out if both are 0."""
    plane = geometry.get("plane") or {}
    return int(plane.get("z", 0)), int(plane.get("t", 0))


def _page_of(plane: tuple[int, int], raster: Raster) -> int:
    """Return the page of a slice and a time. Only a hyperstack has both, and the order of its axes decides."""
    depth, time = plane
    page = depth + time
    if page and raster.path is not None and raster.stored.scientific:
        with tifffile.TiffFile(raster.path) as tiff:
            lengths = dict(zip(tiff.series[0].axes, tiff.series[0].shape, strict=True))
        order = [axis for axis in lengths if axis in "ZT"]
        if order == ["T", "Z"]:
            page = time * lengths["Z"] + depth
        elif order == ["Z", "T"]:
            page = depth * lengths["T"] + time
    if not 0 <= page < raster.pages:
        raise SpirulaError(
            f"it marks slice {depth} at time {time}, and the image has {raster.pages} page(s); "
            "give the stack on which it was drawn"
        )
    return page
