"""Find the class of each GeoJSON feature among its properties, as QuPath and GIS programs write them."""

import logging
import re
from typing import Any

from spirula.annotations.legend import Color
from spirula.annotations.tags import UNNAMED, Tag, tag_of
from spirula.errors import SpirulaError

log = logging.getLogger(__name__)

type Feature = dict[str, Any]

# In order of preference, without the spaces, dashes and underscores that the names may have.
_NUMBER_FIELDS = ("classid", "classvalue", "classcode", "labelid", "value", "code", "cid", "dn", "gridcode")
_CLASS_FIELDS = (
    *("classification", "classname", "class", "label", "labelname", "category", "landcover", "cname"),
    *(*_NUMBER_FIELDS, "type", "name"),
)
_OTHER_FIELDS = re.compile(
    r"(f|object|ogcf|uu|g)?id|(shape)?(area|length?|perimeter)|layer|path|notes?|comments?|description|colou?r"
)
_BOUNDARY = "Region*"  # QuPath's class for an area to work in, which its own classifiers do not learn


def is_from_qupath(features: list[Feature]) -> bool:
    return any(
        _object_type(feature) or isinstance(_properties(feature).get("classification"), dict) for feature in features
    )


def tagged_features(features: list[Feature], origin: str) -> list[tuple[Feature, Tag]]:
    """Return the features that are marks, each with its tag. `origin` names the file in warnings."""
    return _from_qupath(features) if is_from_qupath(features) else _from_fields(features, origin)


def _properties(feature: Feature) -> dict[str, Any]:
    return feature.get("properties") or {}


def _object_type(feature: Feature) -> str:
    """Return the kind of a QuPath object, such as "annotation", or "" if it has none.

    QuPath has written it in three ways: as objectType, as object_type, and as an id such as PathAnnotationObject.
    """
    properties = _properties(feature)
    if kind := properties.get("objectType") or properties.get("object_type"):
        return str(kind).lower()
    old_id = re.fullmatch(r"(?:Path)?(\w+)Object", str(feature.get("id")))
    return old_id[1].lower() if old_id else ""


def _from_qupath(features: list[Feature]) -> list[tuple[Feature, Tag]]:
    """Return QuPath's annotations. Detections are a program's output, and count only if no annotation has a class."""
    annotations: list[tuple[Feature, Tag]] = []
    detections: list[tuple[Feature, Tag]] = []
    for feature in features:
        kind = _object_type(feature)
        tag = _classification(_properties(feature).get("classification"))
        if kind in ("annotation", "") and tag.name != _BOUNDARY:
            annotations.append((feature, tag))
        elif kind in ("detection", "cell", "tile"):
            detections.append((feature, tag))
    for objects in (annotations, detections):
        if any(tag != UNNAMED for _, tag in objects):
            return objects
    # Nothing has a class, so the annotations' own names serve as classes.
    return [(feature, tag_of(_properties(feature).get("name"))) for feature, _ in annotations] or detections


def _classification(entry: Any) -> Tag:
    if not isinstance(entry, dict):
        entry = {"names": entry} if isinstance(entry, list) else {"name": entry}
    name = entry.get("name") or ": ".join(entry.get("names") or [])
    return tag_of(name, _color(entry.get("color", entry.get("colorRGB"))))


def _color(entry: Any) -> Color | None:
    """Return QuPath's colour, which is a list or, in older versions, a packed signed integer."""
    if isinstance(entry, int):
        return entry >> 16 & 255, entry >> 8 & 255, entry & 255
    return (int(entry[0]), int(entry[1]), int(entry[2])) if isinstance(entry, list) else None


def _from_fields(features: list[Feature], origin: str) -> list[tuple[Feature, Tag]]:
    """Tag each feature by its attributes. A numeric code beside a name becomes the class's value."""
    fields = {
        re.sub(r"[ _-]", "", name.lower()): name
        for feature in features
        for name, value in _properties(feature).items()
        if isinstance(value, str | int | float) and value != ""
    }
    field = _class_field(fields, features, origin)
    number_field = next((fields[name] for name in _NUMBER_FIELDS if name in fields), "")
    tagged = []
    for feature in features:
        properties = _properties(feature)
        tag = tag_of(properties.get(field)).with_value(properties.get(number_field))
        tagged.append((feature, tag))
    return tagged


def _class_field(fields: dict[str, str], features: list[Feature], origin: str) -> str:
    """Return the name of the attribute that holds the class, or "" if there is none."""
    if usual := [fields[name] for name in _CLASS_FIELDS if name in fields]:
        return usual[0]
    candidates = [name for plain, name in fields.items() if not _OTHER_FIELDS.fullmatch(plain)]
    if len(candidates) > 1:
        raise SpirulaError(f"any of its attributes {', '.join(candidates)} may hold the class; name that one class")
    if candidates:
        return candidates[0]
    if "id" not in fields:
        return ""
    # A new layer in QGIS has only an id, and people type the class there. Real ids never repeat.
    ids = [number for feature in features if (number := _properties(feature).get(fields["id"])) is not None]
    if len(set(ids)) < len(ids):
        return fields["id"]
    if len(ids) > 1:
        log.warning("%s: its shapes are taken as one class; if their id is their class, name that field class", origin)
    return ""
