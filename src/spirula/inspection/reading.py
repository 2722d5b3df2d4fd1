"""How an inspector reads an image.

Brightness has a true zero, and its ratios matter. Heights and temperatures have none, and only their differences do.
Such images are recognised from their values, and are put on a scale of their own.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from spirula.aliases import Array, Bands, ImageSource
from spirula.dense.pages import PageReader, sample_pages, sample_pixels
from spirula.errors import SpirulaError
from spirula.images.ranges import ValueRange, sample_values
from spirula.images.raster import Raster

# These are in median absolute deviations of a page's values.
_SPAN = 50  # from black to white, for values without a true zero
_NEAR_ZERO = 4  # values have no true zero if their median is below this and some are negative,
_FAR_FROM_ZERO = 1000  # or if it is above this


@dataclass(frozen=True)
class SurfaceReader(PageReader):
    span: float | None = None  # the range from black to white, if the values have no true zero

    @classmethod
    def of(cls, images: Sequence[ImageSource], bands: Bands) -> Self:
        """Return a reader that suits the training images. It has a `span` if most of the first few need one."""
        reader = cls.for_images(images, bands, always_color=True)
        spans = []
        for image in sample_pages(images):
            with suppress(SpirulaError):  # An unreadable image is reported later, with all the others.
                spans.append(_span(reader.open(image)))
        found = [each for each in spans if each]
        return replace(reader, span=float(np.median(found))) if 2 * len(found) > len(spans) else reader

    def range_of(self, raster: Raster) -> ValueRange:
        own = super().range_of(raster)
        return own if self.span is None else own._replace(white=self.span, lowest=-own.peak)

    def dimming(self, raster: Raster) -> float:
        """Return the factor by which a page is read as darker than the training images, or 1.

        The depth of a 16-bit file is guessed from its values. A brighter page may be taken for one of more bits.
        """
        whites = [each.white for each in self.intake.scales if each.type == raster.dtype.name]
        return max(self.range_of(raster).white / min(whites), 1) if whites and self.span is None else 1


def levelled(planes: Array) -> Array:
    """Return the planes, shifted so that each band's median is mid-grey."""
    return np.asarray(planes - np.median(planes[:, ::5, ::5], axis=(1, 2), keepdims=True) + np.float32(0.5))


def _span(raster: Raster) -> float | None:
    """Return the range from black to white for values without a true zero, or None for brightness.

    Brightness neither runs below 0 nor varies by as little as a thousandth of its value.
    """
    if raster.value_range.is_eight_bit and raster.value_range.lowest >= 0:
        return None
    values = np.concatenate([sample_values(*each) for each in sample_pixels(raster)], dtype=np.float64)
    if not len(values):
        return None
    middle = np.median(values)
    deviation = float(np.median(abs(values - np.median(values, axis=0))))
    is_signed = middle < _NEAR_ZERO * deviation and np.mean(values < 0) > 0.01
    return _SPAN * deviation if is_signed or middle > _FAR_FROM_ZERO * deviation else None
