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
    """The area of a raster's pixels."""

    unit: str  # of area
    pixel_area: float  # in that unit or, where `latitude` is given, in square degrees
    # For a raster in degrees, whose pixels shrink towards the poles: the coefficients that take (x, y, 1) to latitude.
    latitude: Array | None = None

    def pixel_areas(self, runs: Runs, box: Box) -> Array | float:
        """Return the area of one pixel in each of the runs that make up `box`, or one number if all are equal."""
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
    """Return the raster's scale. Areas are in pixels unless the file gives both a pixel size and its unit."""
    size, unit = raster.pixel_size, raster.pixel_unit
    if size is None or unit is None or not 0 < size[0] * size[1] < np.inf:
        return Scale(PIXELS, 1)
    transform = ground_transform(raster) if raster.stored.geotags else None
    if transform is None:
        return Scale(PIXELS, 1) if unit == "degree" else Scale(f"{unit}²", size[0] * size[1])
    area = float(abs(transform[0, 0] * transform[1, 1] - transform[0, 1] * transform[1, 0]))
    if epsg_of(raster) == _WEB_MERCATOR:
        log.warning("Web Mercator enlarges areas away from the equator: reproject the image to measure true ones")
    return Scale("m²", area, transform[1]) if unit == "degree" else Scale(f"{unit}²", area)


def ground_transform(raster: Raster) -> Array | None:
    """Return `transform_of` the raster, or None with a warning if a world file is broken, so the map is not lost."""
    try:
        return transform_of(raster)
    except ImageError as problem:
        log.warning("the map has no place on the ground, because of %s", problem)
        return None
