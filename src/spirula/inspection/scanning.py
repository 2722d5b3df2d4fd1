"""Compute the heat of a whole image, tile by tile."""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, Self

import numpy as np

from spirula.aliases import Array, Bands, Box, ImageSource, Mask
from spirula.dense.boxes import slices, squares
from spirula.dense.channels import Channels
from spirula.dense.scan import Workers, scan_boxes, with_halo
from spirula.descriptors.preparation import no_data
from spirula.errors import TooSmallError
from spirula.images.conversion import Pixels
from spirula.images.masks import mask_for
from spirula.images.ranges import ValueRange
from spirula.images.raster import Raster
from spirula.inspection.heat import HeatModel
from spirula.inspection.reading import SurfaceReader, levelled
from spirula.inspection.tiles import CELL, MULTIPLE, Tile, cells, masked

SMALLEST_SIDE = 32


class Scan(NamedTuple):
    heat: Array  # for each cell; −∞ where there is no data, or outside the mask
    contrast: float  # the highest of any tile


class _Cutter(NamedTuple):
    """Makes tiles of a page's pixels. It holds no open file, so it can be sent to a cluster's worker."""

    channels: Channels
    value_range: ValueRange
    shape: tuple[int, int]
    is_levelled: bool  # whether the values have no true zero, so that each tile is shifted to mid-grey

    def tile(self, pixels: Pixels, box: Box, mask: Array | None) -> Tile | None:
        pixels = masked(pixels, mask)
        if pixels.valid is not None and not pixels.valid.any():
            return None
        tile = Tile.of(pixels, self.channels, self.value_range, box, self.shape)
        if not tile.usable.any():
            return None
        return tile._replace(values=levelled(tile.values)) if self.is_levelled else tile

    def scan(self, heat_model: HeatModel, pixels: Pixels, task: tuple[Box, Array | None]) -> Scan | None:
        tile = self.tile(pixels, *task)
        return None if tile is None else Scan(heat_model.heat(tile, tile.usable), tile.contrast())


@dataclass(frozen=True)
class Page:
    """An open image with its mask."""

    raster: Raster
    mask: Array | None
    _cutter: _Cutter

    @classmethod
    def open(
        cls, reader: SurfaceReader, image: ImageSource, mask: Mask, bands: Bands = None, white: float | None = None
    ) -> Self:
        raster = reader.open(image, bands, white)
        shape = raster.level_shapes[0]
        if min(shape) < SMALLEST_SIDE:
            raise TooSmallError(f"it is too small to inspect: it must be at least {SMALLEST_SIDE} pixels each way")
        cutter = _Cutter(Channels(raster.bands, is_picture=False), reader.range_of(raster), shape, bool(reader.span))
        return cls(raster, None if mask is None else mask_for(mask, shape, raster), cutter)

    def tile(self, box: Box) -> Tile | None:
        """Return the tile in a box, or None if it has no usable cell."""
        return self._cutter.tile(self.raster.pixels(box), box, self._mask_in(box))

    def scan(self, heat_model: HeatModel, workers: Workers) -> Scan:
        """Return the heat of the whole page, in float16 to save memory, and its contrast."""
        raster, shape = self.raster, self.raster.level_shapes[0]
        side, halo = heat_model.detectors.tile_side, heat_model.detectors.halo
        boxes = [(0, 0, shape[1], shape[0])]
        if max(shape) > side + 2 * halo:
            boxes = [box for box in squares(boxes[0], side) if self.mask is None or self.mask[slices(box)].any()]
        haloed = [with_halo(box, halo, raster, MULTIPLE) for box in boxes]
        work = partial(self._cutter.scan, heat_model)
        pieces = scan_boxes(
            raster, haloed, lambda n: (haloed[n], self._mask_in(haloed[n])), work, workers, "Inspecting"
        )
        heat = np.full((cells(shape[0]), cells(shape[1])), -np.inf, np.float16)
        contrast = 0.0
        for box, around, piece in zip(boxes, haloed, pieces, strict=True):
            if piece is not None:
                heat[slices(_in_cells(box))] = np.minimum(piece.heat[slices(_in_cells(box), _in_cells(around))], 1e4)
                contrast = max(contrast, piece.contrast)
        if not np.isfinite(heat).any():
            raise no_data(masked=self.mask is not None)
        return Scan(heat, contrast)

    def _mask_in(self, box: Box) -> Array | None:
        return None if self.mask is None else self.mask[slices(box)]


def _in_cells(box: Box) -> Box:
    return box[0] // CELL, box[1] // CELL, cells(box[2]), cells(box[3])
