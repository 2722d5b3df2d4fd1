"""Convert GeoJSON's coordinates to a raster's pixels. Few files name their system, so each likely one is tried."""

import re
from typing import Any, NamedTuple

import numpy as np

from spirula.aliases import Array
from spirula.errors import SpirulaError, missing_extra
from spirula.images.placement import epsg_of, transform_of
from spirula.images.raster import Raster

_LONGITUDE_LATITUDE = "EPSG:4326"
_SPECK = 2  # If all the shapes would fit within so many pixels, their coordinates are taken to be degrees.


class Located(NamedTuple):
    points: Array
    on_ground: bool  # whether the file had geographic coordinates, in which case it may well reach beyond one image


def declared_crs(document: Any) -> str | None:
    """Return the coordinate reference system that a file names, in the form "EPSG:32633" if it has such a code."""
    entry = document.get("crs") if isinstance(document, dict) else None
    name = (entry.get("properties") or {}).get("name") if isinstance(entry, dict) else entry
    if not name:
        return None
    if name.upper().endswith("CRS84"):
        return _LONGITUDE_LATITUDE
    code = re.fullmatch(r"(?:urn:.*:)?EPSG:(?:[\d.]*:)?(\d+)", name, re.IGNORECASE)
    return f"EPSG:{code[1]}" if code else str(name)


def locate(points: Array, raster: Raster, crs: str | None, from_qupath: bool) -> Located:
    """Return the pixel coordinates of all the points of a file. It is an error if they miss the image."""
    transform, size = transform_of(raster), raster.level_shapes[0]
    pixels = _as_pixels(points, size)
    if transform is None or (from_qupath and crs is None and pixels is not None):
        if pixels is None:
            raise _outside_error(points, f"the {size[1]}×{size[0]} image, which has no place on the ground")
        return Located(pixels, on_ground=False)
    ground = _from_ground(points if crs is None else _reproject(points, crs, raster), transform)
    if crs is None and _may_be_degrees(points) and not overlaps_image(ground, size):
        ground = _from_ground(_reproject(points, _LONGITUDE_LATITUDE, raster), transform)
    if not overlaps_image(ground, size):
        if crs is None and pixels is not None:
            return Located(pixels, on_ground=False)
        raise _outside_error(points, "the place of the image on the ground")
    # By the standard, a file without a CRS is in degrees. Other numbers are ambiguous if they fit in both ways.
    is_standard = crs is not None or (_may_be_degrees(points) and epsg_of(raster) is not None)
    if not is_standard and pixels is points and _fits(points, size) and np.abs(ground - points).max() > 0.5:
        raise SpirulaError("its coordinates fit the image both as pixels and on the ground; export it with its CRS")
    return Located(ground, on_ground=True)


def _as_pixels(points: Array, size: tuple[int, int]) -> Array | None:
    """Return the points as pixel coordinates, or None if they cannot be those."""
    if 0 < np.ptp(points, axis=0).max() < _SPECK and _may_be_degrees(points):
        return None
    low, high = points[:, 1].min(), points[:, 1].max()
    # QGIS shows an image without georeferencing below the x axis, so shapes that were drawn on it have negative y.
    pixels = points * [1, -1] if -low > high else points
    return pixels if overlaps_image(pixels, size) else None


def _may_be_degrees(points: Array) -> bool:
    """Tell whether the points are in the range of degrees, and not all whole or half numbers, as pixels often are."""
    return bool((np.abs(points) <= [180, 90]).all() and (points % 0.5).any())


def overlaps_image(points: Array, size: tuple[int, int]) -> bool:
    """Tell whether the points' bounding box overlaps the image."""
    return bool(np.isfinite(points).all() and (points.max(0) >= 0).all() and (points.min(0) <= size[::-1]).all())


def _fits(points: Array, size: tuple[int, int]) -> bool:
    return bool(((points >= 0) & (points <= size[::-1])).all())


def _from_ground(points: Array, transform: Array) -> Array:
    # Without rounding, an edge that is meant to pass through pixels' centres would fall on either side of them by
    # chance.
    return np.asarray(np.linalg.solve(transform[:, :2], (points - transform[:, 2]).T).T.round(6))


def _reproject(points: Array, crs: str, raster: Raster) -> Array:
    """Return the points in the raster's own system. A raster that names no system is taken to share theirs."""
    code = epsg_of(raster)
    if crs == f"EPSG:{code}" or (code is None and not raster.stored.geotags and crs != _LONGITUDE_LATITUDE):
        return points
    try:
        import rasterio.warp
    except ImportError:
        raise missing_extra(f"to move shapes from {crs} to the image's coordinates", "geo") from None
    try:
        with rasterio.Env():
            if code is None:
                with rasterio.open(raster.path) as file:
                    target = file.crs
            else:
                target = f"EPSG:{code}"
            return np.column_stack(rasterio.warp.transform(crs, target, *points.T)) if target else points
    except Exception:  # GDAL's errors have no public base class.
        raise SpirulaError(
            f"its shapes cannot be moved from {crs} to the image; export it in the image's CRS"
        ) from None


def _outside_error(points: Array, where: str) -> SpirulaError:
    (left, top), (right, bottom) = points.min(axis=0), points.max(axis=0)
    return SpirulaError(
        f"its shapes, at x {left:.7g} to {right:.7g} and y {top:.7g} to {bottom:.7g}, lie outside {where}; "
        "export them in the image's pixels, or georeference both alike"
    )
