"""How much of the specimen, or of the ground, a pixel covers."""

import logging
from dataclasses import dataclass

import numpy as np

from spirula.aliases import Array, Box
from spirula.errors import ImageError
from spirula.images.placement import epsg_of, transform_of
from spirula.images.raster import Raster
from spirula.maps.runs import Runs

log = logging.getLogger(__name__)

PIXELS = "pixels"
_EQUATOR_RADIUS, _ECCENTRICITY_SQUARED = 6_378_137.0, 0.00669437999014  # of WGS 84, in metres
_WEB_MERCATOR = 3857


@dataclass(frozen=True)
class Scale:
    unit: str  # of area
    pixel_area: float  # in that unit or, where `latitude` is given, in square degrees
    latitude: Array | None = (
        None  # takes (x, y, 1) to degrees north, for a raster whose pixels shrink towards the poles
    )

    def pixel_areas(self, runs: Runs, box: Box) -> Array | float:
        """The area of one pixel of each of the runs that make up `box`."""
        if self.latitude is None:
            return self.pixel_area
        rows, columns = np.divmod(runs.starts, box[2] - box[0])
        per_column, per_row, at_origin = np.radians(self.latitude)
        latitude = per_column * (box[0] + columns + runs.lengths / 2) + per_row * (box[1] + rows + 0.5) + at_origin
        # The product of the ellipsoid's two radii of curvature there.
        radii = (
            _EQUATOR_RADIUS**2 * (1 - _ECCENTRICITY_SQUARED) / (1 - _ECCENTRICITY_SQUARED * np.sin(latitude) ** 2) ** 2
        )
        return np.asarray(radii * np.abs(np.cos(latitude)) * self.pixel_area * np.radians(1) ** 2)


def scale_of(raster: Raster) -> Scale:
    """In pixels, unless the file gives both their size and its unit."""
    size, unit = raster.pixel_size, raster.pixel_unit
    if size is None or unit is None or not 0 < size[0] * size[1] < np.inf:
        return Scale(PIXELS, 1)
    transform = place_of(raster) if raster.stored.geotags else None
    if transform is None:
        return Scale(PIXELS, 1) if unit == "degree" else Scale(f"{unit}²", size[0] * size[1])
    area = float(abs(transform[0, 0] * transform[1, 1] - transform[0, 1] * transform[1, 0]))
    if epsg_of(raster) == _WEB_MERCATOR:
        log.warning("Web Mercator enlarges areas away from the equator: reproject the image to measure true ones")
    return Scale("m²", area, transform[1]) if unit == "degree" else Scale(f"{unit}²", area)


def place_of(raster: Raster) -> Array | None:
    """`transform_of`, but a broken world file costs only the place, and not the finished map."""
    try:
        return transform_of(raster)
    except ImageError as problem:
        log.warning("the map has no place on the ground, because of %s", problem)
        return None
