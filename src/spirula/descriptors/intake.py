"""What a model or an index expects of the images that it is given: their bands, and the scale of their values."""

from dataclasses import asdict, dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from spirula.aliases import Bands
from spirula.errors import ImageError, OptionError
from spirula.images.bands import GREY_OR_RGB, parse_bands, spell_count
from spirula.images.ranges import SLACK, Certainty, ValueRange
from spirula.images.raster import Raster, open_image


class Scale(NamedTuple):
    """The value range that all the training images of one dtype share.

    It is stored with the model, because a dim image, judged alone, might seem to have fewer bits than it has.
    """

    type: str  # the name of the dtype
    white: float
    least_peak: float  # an image whose peak is below this is on another scale, and is not merely dim
    dimmest_peak: float  # the lowest peak among the training images
    is_eight_bit: bool
    is_signed: bool

    def fits(self, own: ValueRange, kind: str) -> bool:
        """Whether an image with the range `own` and the dtype named `kind` is on this scale.

        The dtypes need not match, since users often convert the same numbers to another type.
        """
        if own.bulk > SLACK * self.white or own.peak < self.least_peak:
            return False
        if own.is_signed and not self.is_signed:
            return False
        if own.white == self.white:
            return True
        if kind == self.type:
            return not (own.is_eight_bit and self.is_eight_bit)
        return not own.is_eight_bit and own.peak >= self.dimmest_peak / 2


@dataclass(frozen=True)
class InputSpec:
    """How a descriptor reads its input: which bands it takes, and how it scales their values.

    Training fills this in, and it is stored with the model or index. The default accepts any image.
    """

    bands: tuple[int, ...] | None = None  # the bands to describe, counted from 1, or None for all
    band_counts: tuple[int, ...] = ()  # the numbers of bands that an image may have, or empty for any
    scales: tuple[Scale, ...] = ()
    certainty: Certainty = Certainty.SURE  # how well the range of the training images was known
    white: float | None = None  # a white level that the user gave for one call; it is not loaded from a file
    by_type: bool = False  # for files of format 1, in which the dtype alone gave the range of an integer image

    @classmethod
    def from_dict(cls, values: dict[str, Any]) -> Self:
        stored = cls(**values)
        return cls(
            bands=parse_bands(stored.bands),
            band_counts=tuple(map(int, stored.band_counts)),
            scales=tuple(Scale(*each) for each in stored.scales),
            certainty=Certainty(stored.certainty),
            by_type=bool(stored.by_type),
        )

    def as_dict(self) -> dict[str, Any]:
        return asdict(self)

    @property
    def needs(self) -> str:
        """A phrase for messages that says which images are accepted, such as "6 bands, of which it uses 5,1"."""
        if self.band_counts == GREY_OR_RGB:
            phrase = "grey or RGB"
        else:
            phrase = " or ".join(map(spell_count, self.band_counts)) or "any bands"
        if self.bands:
            phrase += f", of which it uses {','.join(map(str, self.bands))}"
        return phrase

    @property
    def changes_images(self) -> bool:
        return self.bands is not None or self.white is not None

    def choosing(self, bands: Bands) -> Self:
        """Return a copy for images with another layout, whose `bands` correspond to the ones used in training."""
        if (chosen := parse_bands(bands)) is None:
            return self
        if not self._accepts_described(len(chosen)):
            raise OptionError(f"{spell_count(len(chosen))} were chosen, and the model needs {self.needs}")
        return replace(self, bands=chosen, band_counts=())

    def accepts(self, count: int) -> bool:
        """Whether an image may have `count` bands. If training used only bands 1 to `count`, those alone will do."""
        has_just_the_used_bands = self.bands == tuple(range(1, count + 1))
        return not self.band_counts or count in self.band_counts or has_just_the_used_bands

    def select(self, raster: Raster) -> Raster:
        """Return the raster with the bands to describe. Bands that the user has chosen are kept, if they fit."""
        raster = raster if self.white is None else open_image(raster, white=self.white)
        if raster.chosen_bands is not None and self._accepts_described(raster.bands):
            return raster
        if self.band_counts and not self.accepts(raster.bands):
            if raster.path is None and raster.bands == 1:
                remedy = "in an array, put the bands last"
            else:
                remedy = "give it such images, or choose the matching bands with --bands (in Python, bands=)"
            raise ImageError(f"it has {spell_count(raster.bands)}, and the model needs {self.needs}; {remedy}")
        return raster if self.bands is None else raster.select(bands=self.bands)

    def rescale(self, own: ValueRange, kind: np.dtype[Any], raster: Raster | None) -> ValueRange:
        """Adjust an image's `own` range, so that its brightness compares with that of the training images.

        If it fits one of the stored `scales`, it takes that white level. Otherwise it keeps its own, and is no more
        certain than the training images were. `kind` is the image's dtype.
        """
        if self.by_type and kind.kind in "iu" and not (raster and raster.given_white):
            if kind.kind == "u" and kind.itemsize <= 4:
                return own._replace(white=float(np.iinfo(kind).max), certainty=Certainty.SURE)
            return own._replace(white=65535) if 255 < own.white < 65535 else own
        # Nothing needs guessing for uint8, or for a file that declares its white level.
        scales = () if kind == np.uint8 or (raster and raster.declared_white) else self.scales
        for scale in sorted(scales, key=lambda scale: scale.type != kind.name):
            if scale.fits(own, kind.name):
                certainty = Certainty.SURE if own.white == scale.white else Certainty.LIKELY
                return own._replace(white=scale.white, certainty=certainty)
        return own if own.certainty <= self.certainty else own._replace(certainty=self.certainty)

    def _accepts_described(self, count: int) -> bool:
        """Whether `count` bands, already chosen from an image, are as many as the descriptor was trained on."""
        if not self.band_counts:
            return True
        return count == len(self.bands) if self.bands else count in self.band_counts
