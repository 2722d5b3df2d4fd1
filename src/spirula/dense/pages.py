"""Open pages for a model that looks at every pixel, and recognise those that it was trained on."""

import hashlib
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from spirula.aliases import Bands, ImageSource
from spirula.dense.channels import Channels
from spirula.descriptors.base import Descriptor
from spirula.descriptors.intake import InputSpec
from spirula.descriptors.preparation import open_for
from spirula.descriptors.texture import Texture
from spirula.fitting import adapted, with_bands, with_white
from spirula.images.bands import GREY_OR_RGB
from spirula.images.conversion import Pixels
from spirula.images.gaps import zero_gaps
from spirula.images.ranges import ValueRange
from spirula.images.raster import Raster
from spirula.images.sources import naming

_SAMPLE_SIDE = 256
_SQUARES_A_SIDE = 3  # of the grid of squares that is sampled from a huge page
_WHOLE_PIXELS = 1 << 24  # the most pixels of a page that is read whole in order to sample it
_SAMPLED_PAGES = 9


@dataclass(frozen=True)
class PageReader:
    """Opens every page with the same bands and the same range of values as the training images had."""

    intake: InputSpec
    channels: Channels

    @classmethod
    def for_images(cls, images: Sequence[ImageSource], bands: Bands, always_color: bool = False) -> Self:
        """Return the reader for some training images. Unless `always_color`, grey pictures get a single plane."""
        intake = adapted(Texture(), images, bands).intake
        # If no image can be opened, there is no count of bands. Reading them will then say why.
        if intake.bands or intake.band_counts not in (GREY_OR_RGB, ()):
            return cls(intake, Channels(len(intake.bands or ()) or intake.band_counts[0], is_picture=False))
        if always_color:
            return cls(intake, Channels(3, is_picture=True))
        # Grey pictures are often saved as RGB, and must give the same model.
        grey_reader = cls(intake, Channels(1, is_picture=True))
        if any(grey_reader._has_color(image) for image in sample_pages(images)):
            return cls(intake, Channels(3, is_picture=True))
        return grey_reader

    def open(self, image: ImageSource, bands: Bands = None, white: float | None = None) -> Raster:
        return open_for(self._descriptor(bands, white), image)

    def choosing(self, bands: Bands) -> Self:
        """Return a reader that takes these bands of each file."""
        return replace(self, intake=self.intake.choosing(bands))

    def range_of(self, raster: Raster) -> ValueRange:
        return self.intake.rescale(raster.value_range, raster.dtype, raster)

    def fingerprint(self, raster: Raster) -> int:
        """Return a 64-bit hash that is the same for any lossless copy of a page, whatever its format or depth."""
        digest = hashlib.sha1(str(raster.level_shapes[0]).encode(), usedforsecurity=False)
        for sample in sample_pixels(raster):
            planes = self.channels.planes(Pixels(zero_gaps(*sample), None), self.range_of(raster), 1)
            digest.update(np.rint(planes.values * 4096).astype(np.int32).tobytes())
        return int.from_bytes(digest.digest()[:8])

    def _descriptor(self, bands: Bands, white: float | None) -> Descriptor:
        return with_white(with_bands(Texture(intake=self.intake), bands), white)

    def _has_color(self, image: ImageSource) -> bool:
        with naming(image):
            raster = self.open(image)
            if raster.bands == 1:
                return False
            samples = (zero_gaps(*each) for each in sample_pixels(raster))
            return any((values != values[..., :1]).any() for values in samples)


def sample_pages(images: Sequence[ImageSource]) -> Sequence[ImageSource]:
    """Return a few evenly spaced pages, from which to tell what the whole set is like."""
    return images[:: math.ceil(len(images) / _SAMPLED_PAGES)]


def sample_pixels(raster: Raster) -> list[Pixels]:
    """Return a sample of a page: evenly spaced pixels or, if it is too large to read whole, a few squares."""
    height, width = raster.level_shapes[0]
    if height * width <= _WHOLE_PIXELS:
        step = math.ceil(max(height, width) / _SAMPLE_SIDE) | 1  # odd
        values, valid = raster.pixels()
        return [Pixels(values[::step, ::step], None if valid is None else valid[::step, ::step])]
    tops, lefts = (np.arange(1, _SQUARES_A_SIDE + 1) * side // (_SQUARES_A_SIDE + 1) for side in (height, width))
    boxes = [
        (left, top, min(left + _SAMPLE_SIDE, width), min(top + _SAMPLE_SIDE, height))
        for top in tops.tolist()
        for left in lefts.tolist()
    ]
    return [raster.pixels(box) for box in boxes]
