"""The TIFF tags that give a map the georeferencing and the pixel size of its image."""

from html import escape
from typing import Any

import numpy as np

from spirula.aliases import Array, Label
from spirula.images.formats.tiff_tags import COARSEST_MICRONS
from spirula.images.placement import sidecar_crs
from spirula.images.raster import Raster
from spirula.maps.scale import ground_transform

type Tag = tuple[int, int, int, Any]  # its code, type, count and value

# The codes of tags.
_PIXEL_SCALE = 33550
_TIE_POINTS = 33922
_TRANSFORMATION = 34264
_KEY_DIRECTORY = 34735
_KEY_TEXTS = 34737
_GDAL_METADATA = 42112
# The types of tags.
_TEXT, _SHORT, _DOUBLE = 2, 3, 12
# Keys of the GeoTIFF directory, and their values.
_MODEL_TYPE, _USER_DEFINED = 1024, 32767
_RASTER_TYPE, _PIXEL_IS_AREA = 1025, 1
_PROJECTED_CITATION = 3073

_MICRONS_A_CENTIMETRE = 10_000

NAN_FOR_NO_DATA: Tag = (42113, _TEXT, 0, "nan")  # as GDAL reads it


def ground_tags(raster: Raster) -> list[Tag]:
    """Return the GeoTIFF tags that place a map where its raster lies.

    The transform's tags are rebuilt rather than copied, because it may come from a world file, and the raster's pixels
    may be stored rotated.
    """
    stored = raster.stored
    transform = ground_transform(raster)
    if transform is None:
        # There may still be ground control points, which are valid only for the pixels as they are stored.
        return list(stored.geotags) if stored.orientation == 1 else []
    system = [
        (code, kind, count, _with_pixel_is_area(value) if code == _KEY_DIRECTORY else value)
        for code, kind, count, value in stored.geotags
        if code not in (_PIXEL_SCALE, _TIE_POINTS, _TRANSFORMATION)
    ]
    if (text := sidecar_crs(raster)) is not None:
        system = [*(tag for tag in system if not _KEY_DIRECTORY <= tag[0] <= _KEY_TEXTS), *_system_tags(text)]
    return [*_transform_tags(transform), *system]


def size_options(raster: Raster) -> dict[str, Any]:
    """Return the options of tifffile's `write` that record the size of a microscope's pixel."""
    size, unit = raster.pixel_size, raster.pixel_unit
    if size is None or unit is None or raster.stored.geotags or not 0 < size[0] * size[1] < np.inf:
        return {}
    if unit == "µm" and size[0] < COARSEST_MICRONS:
        return {"resolution": [_MICRONS_A_CENTIMETRE / side for side in size], "resolutionunit": "centimeter"}
    # TIFF itself knows only centimetres and inches, but ImageJ's notes can name any unit.
    name = unit.replace("µ", "u").encode("ascii", "backslashreplace").decode()
    notes = f"ImageJ=1.11a\nunit={name}\n"
    return {"resolution": [1 / side for side in size], "resolutionunit": "none", "description": notes}


def band_names(names: list[Label]) -> Tag:
    """Return the tag from which GDAL reads the bands' names. GDAL expects their text to be escaped twice."""
    items = "".join(
        f'<Item name="DESCRIPTION" sample="{band}" role="description">{escape(escape(str(name), False))}</Item>'
        for band, name in enumerate(names)
    )
    return _GDAL_METADATA, _TEXT, 0, f"<GDALMetadata>{items}</GDALMetadata>".encode(errors="backslashreplace")


def _system_tags(wkt: bytes) -> list[Tag]:
    """Return the tags of a user-defined coordinate system whose citation is `wkt`, as ArcGIS writes and GDAL reads."""
    citation = b"ESRI PE String = " + wkt + b"|"
    keys = [(_MODEL_TYPE, 0, 1, _USER_DEFINED), (_RASTER_TYPE, 0, 1, _PIXEL_IS_AREA)]
    keys.append((_PROJECTED_CITATION, _KEY_TEXTS, len(citation), 0))
    directory = [1, 1, 0, len(keys), *(number for key in keys for number in key)]
    return [(_KEY_DIRECTORY, _SHORT, len(directory), directory), (_KEY_TEXTS, _TEXT, 0, citation)]


def _transform_tags(transform: Array) -> list[Tag]:
    (x_across, x_down, east), (y_across, y_down, north) = transform.tolist()
    if x_down == y_across == 0 and x_across > 0 > y_down:  # north is up, and every program reads this form
        return [
            (_PIXEL_SCALE, _DOUBLE, 3, (x_across, -y_down, 0)),
            (_TIE_POINTS, _DOUBLE, 6, (0, 0, 0, east, north, 0)),
        ]
    matrix = (x_across, x_down, 0, east, y_across, y_down, 0, north, 0, 0, 0, 0, 0, 0, 0, 1)
    return [(_TRANSFORMATION, _DOUBLE, 16, matrix)]


def _with_pixel_is_area(directory: tuple[int, ...]) -> list[int]:
    """Return a copy of a GeoTIFF key directory which says that coordinates refer to the corners of pixels.

    The directory has a header and then its entries, each of four numbers: the key first, and its value last.
    """
    numbers = list(directory)
    for start in range(4, len(numbers) - 3, 4):
        if numbers[start] == _RASTER_TYPE:
            numbers[start + 3] = _PIXEL_IS_AREA
    return numbers
