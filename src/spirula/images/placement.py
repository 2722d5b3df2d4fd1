"""Read a raster's georeferencing, from its GeoTIFF tags or from the sidecar files beside it."""

import html
import os
import re
from pathlib import Path
from typing import Any

import numpy as np

from spirula.aliases import Array
from spirula.errors import ImageError
from spirula.images.formats.tiff_tags import KEY_DIRECTORY, PIXEL_SCALE, TIE_POINTS, TRANSFORMATION
from spirula.images.orientation import stored_box
from spirula.images.raster import Raster

_MODEL_TYPE, _RASTER_TYPE, _GEOGRAPHIC_CRS, _PROJECTED_CRS = 1024, 1025, 2048, 3072  # keys in the key directory
_GEOGRAPHIC, _PIXEL_IS_POINT, _USER_DEFINED = 2, 2, 32767  # values of those keys


def transform_of(raster: Raster) -> Array | None:
    """Return the 2 × 3 matrix from pixel (x, y, 1) to map coordinates, or None if the raster is not georeferenced.

    (0, 0) is the outer corner of the first pixel. As in GDAL, an `.aux.xml` file beside the image takes precedence,
    then the image's own tags, and then a world file.
    """
    for source in (_from_aux_file, _from_geotags, _from_world_file):
        if (transform := source(raster)) is not None:
            if not np.isfinite(transform).all() or np.linalg.det(transform[:, :2]) == 0:
                raise ImageError(f"{raster.path}: its pixels have no size on the ground; georeference it again")
            return np.asarray(transform @ _upright_to_stored(raster))
    return None


def epsg_of(raster: Raster) -> int | None:
    """The EPSG code of a GeoTIFF's coordinate reference system, or None if its tags give none."""
    keys = _geokeys(raster)
    code = keys.get(_GEOGRAPHIC_CRS if keys.get(_MODEL_TYPE) == _GEOGRAPHIC else _PROJECTED_CRS)
    return None if code in (0, _USER_DEFINED) else code


def sidecar_crs(raster: Raster) -> bytes | None:
    """Return the reference system, as WKT, from the `.aux.xml` file that GDAL writes if the tags cannot hold it."""
    found = _in_aux_file(raster, rb"<SRS[^>]*>([^<]+)<")
    return None if found is None else html.unescape(found[0].decode(errors="replace")).encode()


def _tags(raster: Raster) -> dict[int, Any]:
    return {code: value for code, _, _, value in raster.stored.geotags}


def _geokeys(raster: Raster) -> dict[int, int]:
    """Return the GeoTIFF keys whose values are stored in the key directory itself.

    The directory is a header and then the entries, each of four numbers.
    """
    numbers = _tags(raster).get(KEY_DIRECTORY, ())
    entries = (numbers[start : start + 4] for start in range(4, len(numbers) - 3, 4))
    return {int(key): int(value) for key, elsewhere, _, value in entries if not elsewhere}


def _from_geotags(raster: Raster) -> Array | None:
    tags = _tags(raster)
    if PIXEL_SCALE in tags and TIE_POINTS in tags:
        width, height = tags[PIXEL_SCALE][:2]
        column, row, _, east, north = tags[TIE_POINTS][:5]
        transform = np.array([[width, 0, east - column * width], [0, -height, north + row * height]], float)
    elif TRANSFORMATION in tags:
        transform = np.reshape(tags[TRANSFORMATION], (4, 4))[:2, [0, 1, 3]].astype(float)
    else:
        return None
    return _from_centres(transform) if _geokeys(raster).get(_RASTER_TYPE) == _PIXEL_IS_POINT else transform


def _in_aux_file(raster: Raster, pattern: bytes) -> tuple[bytes, Path] | None:
    if raster.path is None or not (path := Path(f"{os.fspath(raster.path)}.aux.xml")).is_file():
        return None
    found = re.search(pattern, path.read_bytes())
    return None if found is None else (found[1], path)


def _from_aux_file(raster: Raster) -> Array | None:
    if (found := _in_aux_file(raster, rb"<GeoTransform>([^<]*)<")) is None:
        return None
    east, x_across, x_down, north, y_across, y_down = _six_numbers(found[0].split(b","), found[1])
    return np.array([[x_across, x_down, east], [y_across, y_down, north]])


def _from_world_file(raster: Raster) -> Array | None:
    """Read the transform from a world file. That of a.png is a.pgw, a.pngw or a.wld."""
    if raster.path is None:
        return None
    image = Path(raster.path)
    suffix = image.suffix.lower()
    for ending in (f"{suffix[:2]}{suffix[-1:]}w", f"{suffix}w", ".wld"):
        for path in (image.with_name(image.stem + ending), image.with_name(image.stem + ending.upper())):
            if path.is_file():
                # Some programs write the decimal comma of their language.
                numbers = _six_numbers(path.read_bytes().replace(b",", b".").split(), path)
                return _from_centres(np.reshape(numbers, (3, 2)).T)
    return None


def _six_numbers(words: list[bytes], path: Path) -> list[float]:
    try:
        return [float(words[index]) for index in range(6)]
    except ValueError, IndexError:
        raise ImageError(f"{path}: it lacks the six numbers that place an image; export it again") from None


def _from_centres(transform: Array) -> Array:
    """Convert a transform in which (0, 0) is the first pixel's centre to one in which it is that pixel's corner."""
    return np.asarray(transform @ [[1, 0, -0.5], [0, 1, -0.5], [0, 0, 1]])


def _upright_to_stored(raster: Raster) -> Array:
    """Return the 3 × 3 matrix from upright pixels to stored ones.

    GIS programs ignore a photograph's EXIF orientation, so georeferencing refers to the stored pixels.
    """
    size, orientation = raster.stored.sizes[0], raster.stored.orientation
    corners = [stored_box((x, y, x, y), size, orientation)[:2] for x, y in [(0, 0), (1, 0), (0, 1)]]
    origin, across, down = np.array(corners)
    return np.vstack([np.column_stack([across - origin, down - origin, origin]), [0, 0, 1]])
