"""A label for every pixel."""

from functools import cached_property
from pathlib import Path

import numpy as np
from PIL import Image

from spirula.aliases import Array, Box, Label
from spirula.annotations.legend import Legend
from spirula.images.display import for_display
from spirula.images.raster import Raster
from spirula.maps import drawing
from spirula.maps.pieces import UNKNOWN
from spirula.maps.store import NO_DATA, SKIPPED, PieceStore

_OVERLAY_SIDE = 2400


class TextureMap:
    def __init__(self, raster: Raster, legend: Legend, store: PieceStore, page: int | None = None) -> None:
        self.raster, self.legend, self.classes, self.page = raster, legend, legend.classes, page
        self._store = store

    def read(self, box: Box | None = None) -> Array:
        """The part of `labels` within `box`, which is (left, top, right, bottom)."""
        codes = self._store.read(self.raster.check_box(box))
        return np.maximum(codes, UNKNOWN, out=codes)

    @cached_property
    def labels(self) -> Array:
        """Of the image's height and width: each pixel's place in `classes`, or −1 for unknown or not mapped."""
        return self.read()

    @cached_property
    def valid(self) -> Array | None:
        """Which pixels have data and were mapped; None if all."""
        return None if self.mapped_share == 1 else self._store.read(self.raster.check_box(None)) >= UNKNOWN

    @property
    def mapped_share(self) -> float:
        """The share of the whole image that was mapped."""
        counts = self._store.counts
        return float(1 - (counts[NO_DATA] + counts[SKIPPED]) / counts.sum())

    @property
    def path(self) -> Path | None:
        return None if self.raster.path is None else Path(self.raster.path)

    @property
    def shares(self) -> dict[Label, float]:
        """Each class's share of the area that has data. With `unknown_share`, they sum to 1."""
        return dict(zip(self.classes, self._areas[:-1].tolist(), strict=True))

    @property
    def unknown_share(self) -> float:
        return float(self._areas[UNKNOWN])

    @property
    def nodata_share(self) -> float:
        """The share of the whole image that has no data."""
        return float(self._store.counts[NO_DATA] / self._store.counts.sum())

    @cached_property
    def colors(self) -> Array:
        """An RGB row for each class, and a last one for unknown."""
        return drawing.class_colors(len(self.classes))

    def label_values(self) -> Array:
        """The values of `label_image`."""
        values = np.empty(self.labels.shape, np.uint16 if len(self.classes) > 255 else np.uint8)
        return np.asarray(np.add(self.labels, 1, out=values, casting="unsafe"))

    def label_image(self) -> Image.Image:
        """At full size: 0 for unknown or no data, and 1, 2, … for the classes. Up to 255 come with a palette."""
        picture = Image.fromarray(self.label_values())
        if len(self.classes) <= 255:
            picture.putpalette(np.roll(self.colors, 1, axis=0).tobytes())
        return picture

    def overlay(self, legend: bool = True) -> Image.Image:
        """The classes' colours over the image, with unknown regions hatched. A very large image is shrunk."""
        picture = drawing.tint(for_display(self.raster, _OVERLAY_SIDE), self.labels, self.valid, self.colors)
        names = [*map(str, self.classes), "unknown"]
        return drawing.with_legend(picture, names, self._areas, self.colors) if legend else picture

    @cached_property
    def _areas(self) -> Array:
        counts = np.delete(self._store.counts, [SKIPPED, NO_DATA])
        return np.asarray(counts / max(counts.sum(), 1))
