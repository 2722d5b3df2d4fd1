"""How an inspector reads a page. Heights and temperatures are not brightness, so they get a scale of their own."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from spirula.aliases import Array, Bands, ImageSource
from spirula.dense.pages import PageReader, first_look, glimpses
from spirula.errors import SpirulaError
from spirula.images.ranges import ValueRange, sample_values
from spirula.images.raster import Raster

# These are in median absolute deviations of a page's values.
_SPAN = 50
_NEAR_ZERO, _FAR_FROM_ZERO = 4, 1000


@dataclass(frozen=True)
class SurfaceReader(PageReader):
    span: float | None = None  # from black to white, for values whose zero means nothing

    @classmethod
    def of(cls, images: Sequence[ImageSource], bands: Bands) -> Self:
        reader, spans = cls.for_images(images, bands, always_color=True), []
        for image in first_look(images):
            with suppress(SpirulaError):  # An unreadable image is reported later, with all the others.
                spans.append(_span(reader.open(image)))
        found = [each for each in spans if each]
        return replace(reader, span=float(np.median(found))) if 2 * len(found) > len(spans) else reader

    def range_of(self, raster: Raster) -> ValueRange:
        own = super().range_of(raster)
        return own if self.span is None else own._replace(white=self.span, lowest=-own.peak)

    def dimming(self, raster: Raster) -> float:
        """How much darker a page seems only because it is bright enough to be taken for one of more bits."""
        whites = [each.white for each in self.intake.scales if each.type == raster.dtype.name]
        return max(self.range_of(raster).white / min(whites), 1) if whites and self.span is None else 1


def levelled(planes: Array) -> Array:
    """With each band's median at mid-grey."""
    return np.asarray(planes - np.median(planes[:, ::5, ::5], axis=(1, 2), keepdims=True) + np.float32(0.5))


def _span(raster: Raster) -> float | None:
    """None for brightness, which neither runs below 0 nor varies by a mere thousandth."""
    if raster.value_range.is_eight_bit and raster.value_range.lowest >= 0:
        return None
    values = np.concatenate([sample_values(*each) for each in glimpses(raster)], dtype=np.float64)
    if not len(values):
        return None
    middle, deviation = np.median(values), float(np.median(abs(values - np.median(values, axis=0))))
    is_signed = middle < _NEAR_ZERO * deviation and np.mean(values < 0) > 0.01
    return _SPAN * deviation if is_signed or middle > _FAR_FROM_ZERO * deviation else None
