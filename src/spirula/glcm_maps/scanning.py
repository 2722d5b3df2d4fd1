"""Compute a raster's GLCM map, tile by tile."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Unpack

import numpy as np

from spirula.aliases import Array, Bands, Box, ImageSource
from spirula.batch import RunOptions
from spirula.dense.boxes import shape_of, slices, squares
from spirula.dense.scan import Workers, scan_boxes, with_halo
from spirula.descriptors.cooccurrence import ANGLES, check_property, offset_at
from spirula.errors import ImageError, OptionError
from spirula.glcm_maps.quantising import GivenSpan, Span, as_measured, choose_span, quantise
from spirula.glcm_maps.windows import MISSING, Windows
from spirula.images.bands import MAX_BANDS_OF_AN_ARRAY
from spirula.images.conversion import Pixels
from spirula.images.masks import mask_for
from spirula.images.raster import Raster, open_image
from spirula.memory import require_bytes

TILE = 256  # pixels a side: small enough for a tile's sums to stay in the processor's cache
_WIDEST_WINDOW = 255
_MOST_LEVELS = 4096


def glcm_map(
    image: ImageSource,
    window: int = 15,
    levels: int = 32,
    properties: str | Iterable[str] = ("contrast",),
    *,
    distance: float = 1,
    angles: Iterable[float] = ANGLES,
    value_range: GivenSpan = None,
    mask: ImageSource | None = None,
    box: Box | None = None,
    page: int | None = None,
    bands: Bands = None,
    **run_options: Unpack[RunOptions],
) -> Array:
    """Compute the co-occurrence (GLCM) properties of the window centred on each pixel.

    Each value is `graycoprops` of the window's symmetric matrix, averaged over the angles. A window is cropped at the
    image's edge, and a pair is not counted if either of its pixels has no data.

    Parameters
    ----------
    image : array, file or Raster
        One band, or a colour picture, whose luma is taken. Without `value_range`, its values must already be whole
        numbers from 0 to ``levels - 1``.
    window : int
        The window's side in pixels: an odd number up to 255.
    levels : int
        The number of grey levels, up to 4,096.
    properties : list of str
        The names of any properties that `graycoprops` knows.
    distance : float
        The distance between the two pixels of a pair, in pixels.
    angles : list of float
        In radians. By default 0°, 45°, 90° and 135°.
    value_range : (low, high) or "auto", optional
        The values to divide evenly into `levels`; those beyond take the first or the last level. "auto" is from black
        to white for an 8-bit picture in any type, and otherwise the image's own 2nd to 98th percentile.
    mask : array or file, optional
        The pixels that it does not mark count as having no data.
    box : (left, top, right, bottom), optional
        The part of the map to return. The windows still read the pixels around it.
    page, bands
        Which page of a stack, counted from 0, and which band, counted from 1.
    jobs, client, progress
        As for `describe`.

    Returns
    -------
    A float64 array of shape (H, W, properties). It is NaN where a pixel has no data, or its window holds no pair.

    Examples
    --------
    >>> stripes = np.tile([0, 3], (20, 15))
    >>> glcm_map(stripes, window=5, levels=4, properties=["contrast", "mean"], angles=[0])[10, 10].tolist()
    [9.0, 1.5]
    """
    if isinstance(image, np.ndarray) and image.ndim == 3 and image.shape[2] > MAX_BANDS_OF_AN_ARRAY:
        raise ImageError(
            f"the bands come last, and the shape {image.shape} may have them first, as rasterio does: "
            "pass one band as array[0], or an image of that many bands as open_image(array)"
        )
    source = as_measured(open_image(image, page, bands))
    mapper = GlcmMapper.checked(source, window, levels, properties, distance, angles, value_range)
    covered = None if mask is None else mask_for(mask, source.level_shapes[0], source)
    return mapper.read(source, source.check_box(box), covered, Workers.on_processor(run_options, "GLCM maps are made"))


@dataclass(frozen=True)
class GlcmMapper:
    """The options of a GLCM map, once they have been checked against a raster."""

    window: int
    levels: int
    properties: tuple[str, ...]
    offsets: tuple[tuple[int, int], ...]  # the rows and columns from a pixel to its partner, for each angle
    span: Span | None

    @classmethod
    def checked(
        cls,
        raster: Raster,
        window: int,
        levels: int,
        properties: str | Iterable[str],
        distance: float,
        angles: Iterable[float],
        value_range: GivenSpan,
    ) -> GlcmMapper:
        """Check the options of `glcm_map`, and choose the range of values."""
        if not isinstance(window, Integral) or not 3 <= window <= _WIDEST_WINDOW or window % 2 == 0:
            raise OptionError(
                f"the window needs a centre: give an odd number from 3 to {_WIDEST_WINDOW}, not {window!r}"
            )
        if not isinstance(levels, Integral) or not 2 <= levels <= _MOST_LEVELS:
            raise OptionError(f"levels must be a whole number from 2 to {_MOST_LEVELS:,}, not {levels!r}")
        if not isinstance(distance, Real) or not 1 <= distance <= window - 1:
            raise OptionError(f"distance must be from 1 to {window - 1}, to fit in the window, not {distance!r}")
        names = tuple(map(check_property, [properties] if isinstance(properties, str) else properties))
        angle_list = list(angles) if np.iterable(angles) else [angles]
        if (
            not names
            or not angle_list
            or not all(isinstance(angle, Real) and np.isfinite(float(angle)) for angle in angle_list)
        ):
            raise OptionError("give at least one property, and at least one angle as a finite number")
        if raster.chosen_bands and raster.bands > 1:
            raise OptionError(f"a GLCM map is of one band, and {raster.bands} were chosen: map each by itself")
        if raster.is_stack:
            raise ImageError(f"it is a stack of {raster.pages} pages; choose one, counted from 0, with --page or page=")
        if not raster.is_picture:
            raise ImageError(f"it has {raster.bands} bands; choose one, counted from 1, with --bands or bands=")
        offsets = tuple(offset_at(float(distance), float(angle)) for angle in angle_list)
        looks_like_degrees = max(map(abs, angle_list)) > 2 * np.pi
        # Radians that were read as degrees are all so small that they give the same offset.
        looks_too_small = len(set(angle_list)) > 1 and len(set(offsets)) == 1
        if looks_like_degrees or looks_too_small:
            raise OptionError(
                "the angles seem to be in the wrong unit: give degrees to the command, and radians in Python"
            )
        return cls(int(window), int(levels), names, offsets, choose_span(raster, int(levels), value_range))

    def read(self, raster: Raster, box: Box, mask: Array | None, workers: Workers) -> Array:
        """Return the map of `box` as one array."""
        shape = (*shape_of(box), len(self.properties))
        remedy = "give a box, or write the map to a file with spirula glcm"
        require_bytes(8 * shape[0] * shape[1] * shape[2], f"the properties of {shape[1]:,}×{shape[0]:,} pixels", remedy)
        found = np.empty(shape)
        tiles = list(squares(box, TILE))
        for tile, values in zip(tiles, self.scan(raster, tiles, mask, workers), strict=True):
            found[slices(tile, box)] = values
        return found

    def scan(self, raster: Raster, tiles: Sequence[Box], mask: Array | None, workers: Workers) -> Iterator[Array]:
        """Yield the map of each tile, in order."""
        reach = self.window // 2
        boxes = [with_halo(tile, reach, raster) for tile in tiles]

        def surroundings(number: int) -> tuple[Array, Array | None]:
            """Return the padding that completes a tile's halo beyond the image's edges, and its part of the mask."""
            left, top, right, bottom = reach - np.abs(np.subtract(tiles[number], boxes[number]))
            return np.array([[top, bottom], [left, right]]), None if mask is None else mask[slices(boxes[number])]

        return scan_boxes(raster, boxes, surroundings, self._map_tile, workers, "Mapping")

    def _map_tile(self, pixels: Pixels, surroundings: tuple[Array, Array | None]) -> Array:
        padding, mask = surroundings
        reach = self.window // 2
        if mask is not None:
            pixels = pixels._replace(valid=mask if pixels.valid is None else pixels.valid & mask)
        tile = np.pad(quantise(pixels, self.levels, self.span), padding, constant_values=MISSING)
        has_data = tile[reach:-reach, reach:-reach] != MISSING
        sums = np.zeros((len(self.properties), *has_data.shape))
        angle_counts = np.zeros(has_data.shape)  # the number of angles at which each window holds a pair
        if has_data.any():
            for offset in self.offsets:
                windows = Windows(tile, self.levels, self.window, offset)
                has_pairs = has_data & (windows.pairs > 0)
                angle_counts += has_pairs
                for total, name in zip(sums, self.properties, strict=True):
                    np.add(total, windows[name], out=total, where=has_pairs)
        sums /= np.where(angle_counts > 0, angle_counts, np.nan)
        return np.moveaxis(sums, 0, 2)
