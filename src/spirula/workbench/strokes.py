"""What has been painted on one image: an area for each class, saved as GeoJSON that `train` and QuPath read."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

import shapely
from shapely.geometry import mapping, shape

from spirula.annotations.legend import Color
from spirula.images.names import tidy

_PRECISION = 0.125  # pixels; a power of two has a short and exact decimal form
_LEAST_AREA = 1  # square pixels; the eraser leaves smaller crumbs


class Area(NamedTuple):
    color: Color
    outline: shapely.MultiPolygon


@dataclass(frozen=True)
class Strokes:
    """The areas of the classes, by name. They never overlap, because a stroke covers whatever was there."""

    areas: dict[str, Area] = field(default_factory=dict)

    @classmethod
    def from_geojson(cls, document: dict[str, Any]) -> Self:
        areas: dict[str, Area] = {}
        for feature in document["features"]:
            classification, outline = feature["properties"]["classification"], shape(feature["geometry"])
            if not isinstance(outline, shapely.Polygon | shapely.MultiPolygon):
                raise ValueError(f"it has a {outline.geom_type}")
            name, (red, green, blue) = tidy(str(classification["name"])), bytes(classification["color"])
            outline = shapely.make_valid(outline)
            if name in areas:
                outline = shapely.union(areas[name].outline, outline)
            areas[name] = Area((red, green, blue), _polygons(outline))
        return cls({name: area for name, area in sorted(areas.items()) if not area.outline.is_empty})

    def to_geojson(self) -> dict[str, Any]:
        features = [
            {
                "type": "Feature",
                "properties": {"objectType": "annotation", "classification": {"name": name, "color": area.color}},
                "geometry": mapping(area.outline),
            }
            for name, area in self.areas.items()
        ]
        return {"type": "FeatureCollection", "features": features}

    def encode(self) -> bytes:
        return json.dumps(self.to_geojson(), separators=(",", ":")).encode()

    def erased(self, outline: shapely.Geometry) -> Self:
        areas = {
            name: area._replace(outline=_polygons(shapely.difference(area.outline, outline, grid_size=_PRECISION)))
            for name, area in self.areas.items()
        }
        return type(self)({name: area for name, area in areas.items() if not area.outline.is_empty})

    def painted(self, outline: shapely.Geometry, name: str, color: Color) -> Self:
        before = self.areas[name].outline if name in self.areas else shapely.MultiPolygon()
        others = type(self)({other: area for other, area in self.areas.items() if other != name}).erased(outline)
        joined = _polygons(shapely.union(before, _polygons(outline), grid_size=_PRECISION))
        areas = others.areas if joined.is_empty else others.areas | {name: Area(color, joined)}
        return type(self)(dict(sorted(areas.items())))

    def renamed(self, old: str, new: str, color: Color) -> Self:
        """If there is a class `new` already, the two are merged."""
        if old not in self.areas:
            return self
        others = type(self)({name: area for name, area in self.areas.items() if name != old})
        return others.painted(self.areas[old].outline, new, color)


def brush_outline(points: Sequence[tuple[float, float]], radius: float, width: int, height: int) -> shapely.Geometry:
    """What a round brush covers of an image as it passes through `points`."""
    path = shapely.LineString(points) if len(points) > 1 else shapely.Point(points[0])
    swept = path.simplify(radius / 20).buffer(radius, quad_segs=4)
    return shapely.intersection(swept, shapely.box(0, 0, width, height), grid_size=_PRECISION)


def _polygons(geometry: shapely.Geometry) -> shapely.MultiPolygon:
    """Without the lines, points and crumbs that cutting polygons can leave."""
    parts = shapely.get_parts(shapely.get_parts(geometry))
    # The normal order of rings and corners makes equal areas give equal files.
    return shapely.MultiPolygon([part for part in parts if part.area >= _LEAST_AREA]).normalize()
