"""What a model or an index expects of the images that it is given: their bands, and the scale of their values."""

from dataclasses import asdict, dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from spirula.errors import ImageError, OptionError
from spirula.images.bands import PICTURES, parse_bands, spell_count
from spirula.images.ranges import SLACK, Certainty, ValueRange
from spirula.images.raster import Raster, open_image


class Scale(NamedTuple):
    """The range that the training images of one type shared. A dim one alone might seem to have fewer bits."""

    type: str
    white: float
    least_peak: float  # an image that never reaches this is on another scale, and not merely dim
    dimmest_peak: float  # of the training images
    is_eight_bit: bool
    is_signed: bool

    def fits(self, own: ValueRange, kind: str) -> bool:
        """Whether an image is on this scale. The same numbers may well come in another type."""
        if own.bulk > SLACK * self.white or own.peak < self.least_peak or own.is_signed > self.is_signed:
            return False
        if own.white == self.white:
            return True
        if kind == self.type:
            return not (own.is_eight_bit and self.is_eight_bit)
        return not own.is_eight_bit and own.peak >= self.dimmest_peak / 2


@dataclass(frozen=True)
class Intake:
    bands: tuple[int, ...] | None = None  # those that are described, counted from 1; None for all
    band_counts: tuple[int, ...] = ()  # that an image may have; empty for any
    scales: tuple[Scale, ...] = ()
    certainty: Certainty = Certainty.SURE  # of the training images' own range
    white: float | None = None  # that the user gives for the images of one call
    by_type: bool = False  # in a file of format 1, an integer's type alone gave its range

    @classmethod
    def from_dict(cls, values: dict[str, Any]) -> Self:
        found = cls(**values)
        scales, counts = tuple(Scale(*each) for each in found.scales), tuple(map(int, found.band_counts))
        return cls(parse_bands(found.bands), counts, scales, Certainty(found.certainty), None, bool(found.by_type))

    def as_dict(self) -> dict[str, Any]:
        return asdict(self)

    @property
    def needs(self) -> str:
        """The images that it takes, in a user's words."""
        counts = "grey or RGB" if self.band_counts == PICTURES else " or ".join(map(spell_count, self.band_counts))
        return (counts or "any bands") + (f", of which it uses {','.join(map(str, self.bands))}" if self.bands else "")

    @property
    def changes_images(self) -> bool:
        return self.bands is not None or self.white is not None

    def choosing(self, bands: Any) -> Self:
        """For images of any layout, whose `bands` stand for the ones that were described in training."""
        if (chosen := parse_bands(bands)) is None:
            return self
        if not self._accepts_described(len(chosen)):
            raise OptionError(f"{spell_count(len(chosen))} were chosen, and the model needs {self.needs}")
        return replace(self, bands=chosen, band_counts=())

    def accepts(self, count: int) -> bool:
        is_just_those = self.bands == tuple(range(1, count + 1))
        return not self.band_counts or count in self.band_counts or is_just_those

    def select(self, raster: Raster) -> Raster:
        """The raster with the bands to describe. One whose bands its owner has chosen keeps those."""
        raster = raster if self.white is None else open_image(raster, white=self.white)
        if raster.chosen_bands is not None and self._accepts_described(raster.bands):
            return raster
        if self.band_counts and not self.accepts(raster.bands):
            remedy = "give it such images, or choose the matching bands with --bands (in Python, bands=)"
            remedy = "in an array, put the bands last" if raster.path is None and raster.bands == 1 else remedy
            raise ImageError(f"it has {spell_count(raster.bands)}, and the model needs {self.needs}; {remedy}")
        return raster if self.bands is None else raster.select(bands=self.bands)

    def rescale(self, own: ValueRange, kind: np.dtype[Any], raster: Raster | None) -> ValueRange:
        """An image's range, with the white and the certainty under which it compares with the training images."""
        if self.by_type and kind.kind in "iu" and not (raster and raster.given_white):
            if kind.kind == "u" and kind.itemsize <= 4:
                return own._replace(white=float(np.iinfo(kind).max), certainty=Certainty.SURE)
            return own._replace(white=65535) if 255 < own.white < 65535 else own
        # Bytes have one scale, and so has a file that declares its own.
        scales = () if kind == np.uint8 or (raster and raster.declared_white) else self.scales
        for scale in sorted(scales, key=lambda scale: scale.type != kind.name):
            if scale.fits(own, kind.name):
                certainty = Certainty.SURE if own.white == scale.white else Certainty.LIKELY
                return own._replace(white=scale.white, certainty=certainty)
        return own if own.certainty <= self.certainty else own._replace(certainty=self.certainty)

    def _accepts_described(self, count: int) -> bool:
        return not self.band_counts or count in ((len(self.bands),) if self.bands else self.band_counts)
