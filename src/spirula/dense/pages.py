"""How a model that looks at every pixel reads a page, and knows one that it has seen."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from spirula.aliases import Bands, ImageSource
from spirula.dense.channels import Channels
from spirula.descriptors.base import Descriptor
from spirula.descriptors.intake import Intake
from spirula.descriptors.preparation import open_for
from spirula.descriptors.texture import Texture
from spirula.fitting import adapted, with_bands, with_white
from spirula.images.bands import PICTURES
from spirula.images.conversion import Pixels
from spirula.images.gaps import zero_gaps
from spirula.images.ranges import ValueRange
from spirula.images.raster import Raster
from spirula.images.sources import naming

_GLIMPSES, _GLIMPSE_SIDE = 3, 256  # along each side of a huge page
_WHOLE_PIXELS = 1 << 24
_FIRST_LOOK = 9


@dataclass(frozen=True)
class PageReader:
    intake: Intake
    channels: Channels

    @classmethod
    def for_images(cls, images: Sequence[ImageSource], bands: Bands, always_color: bool = False) -> Self:
        intake = adapted(Texture(), images, bands).intake
        if intake.band_counts != PICTURES or intake.bands:
            return cls(intake, Channels(len(intake.bands or ()) or intake.band_counts[0], is_picture=False))
        if always_color:
            return cls(intake, Channels(3, is_picture=True))
        # Grey pictures are often saved as RGB, and must give the same model.
        reader = cls(intake, Channels(1, is_picture=True))
        return cls(intake, Channels(3 if any(map(reader._has_color, first_look(images))) else 1, is_picture=True))

    def open(self, image: ImageSource, bands: Bands = None, white: float | None = None) -> Raster:
        return open_for(self._descriptor(bands, white), image)

    def choosing(self, bands: Bands) -> Self:
        return replace(self, intake=self.intake.choosing(bands))

    def range_of(self, raster: Raster) -> ValueRange:
        return self.intake.rescale(raster.value_range, raster.dtype, raster)

    def fingerprint(self, raster: Raster) -> int:
        """The same for any lossless copy of a page, whatever its name, format or depth."""
        digest = hashlib.sha1(str(raster.level_shapes[0]).encode(), usedforsecurity=False)
        for glimpse in glimpses(raster):
            planes = self.channels.planes(Pixels(zero_gaps(*glimpse), None), self.range_of(raster), 1)
            digest.update(np.rint(planes.values * 4096).astype(np.int32).tobytes())
        return int.from_bytes(digest.digest()[:8])

    def _descriptor(self, bands: Bands, white: float | None) -> Descriptor:
        return with_white(with_bands(Texture(intake=self.intake), bands), white)

    def _has_color(self, image: ImageSource) -> bool:
        with naming(image):
            raster = self.open(image)
            some = (zero_gaps(*each) for each in glimpses(raster)) if raster.bands > 1 else ()
            return any((each != each[..., :1]).any() for each in some)


def first_look(images: Sequence[ImageSource]) -> Sequence[ImageSource]:
    """A few pages, which tell what a set is like."""
    return images[:: -(-len(images) // _FIRST_LOOK)]


def glimpses(raster: Raster) -> list[Pixels]:
    """An even spread of a page's pixels or, of a huge page, a few squares."""
    height, width = raster.level_shapes[0]
    if height * width <= _WHOLE_PIXELS:
        step = -(-max(height, width) // _GLIMPSE_SIDE) | 1
        values, valid = raster.pixels()
        return [Pixels(values[::step, ::step], None if valid is None else valid[::step, ::step])]
    tops, lefts = (np.arange(1, _GLIMPSES + 1) * side // (_GLIMPSES + 1) for side in (height, width))
    boxes = [
        (left, top, min(left + _GLIMPSE_SIDE, width), min(top + _GLIMPSE_SIDE, height))
        for top in tops.tolist()
        for left in lefts.tolist()
    ]
    return [raster.pixels(box) for box in boxes]
