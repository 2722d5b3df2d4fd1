"""A label for every pixel."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
from PIL import Image

from spirula.aliases import Array, Label
from spirula.images.display import for_display
from spirula.images.raster import Raster
from spirula.maps import drawing

UNKNOWN = -1
_OVERLAY_SIDE = 2400


@dataclass(frozen=True)
class TextureMap:
    raster: Raster
    labels: Array  # of the image's height and width: each pixel's place in `classes`, or −1 for unknown or no data
    classes: list[Label]
    valid: Array | None = None  # which pixels have data; None if all do
    page: int | None = None  # of a stack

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
        return 0.0 if self.valid is None else 1 - np.count_nonzero(self.valid) / self.valid.size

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
        counts = np.roll(sum(np.bincount(row + 1, minlength=len(self.classes) + 1) for row in self.labels), -1)
        if self.valid is not None:
            counts[UNKNOWN] -= self.valid.size - np.count_nonzero(self.valid)
        return np.asarray(counts / max(counts.sum(), 1))
