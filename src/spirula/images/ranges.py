"""Which value of an image is white.

Bytes say so by their type, and some files declare it. Other images are taken to have the least of 8, 12 and 16 bits
that holds their values; floats may also run from 0 to 1. The few most extreme pixels have no say in this.
"""

from enum import IntEnum
from typing import NamedTuple

import numpy as np

from spirula.aliases import Array

UNKNOWN_RANGE = (
    "some images have a range that cannot be compared with the model's, and are judged without brightness; "
    "--white (in Python, white=) says which value is white"
)
SAMPLED_VALUES = 1 << 13
_TWELVE_BITS = 65535 / 16  # a hair above 4,095, so that it agrees with 12 bits shifted to fill 16
SLACK = 1.25  # noise and sharpening overshoot white a little
_STRETCHED_WHITES = {4: 65535 / 64, 16: _TWELVE_BITS, 64: 65535 / 4, 256: 65535, 257: 65535}
_OUTLIERS = 1000  # one pixel in so many, at each end, may be hot or dead


class Certainty(IntEnum):
    """How far an image's brightness can be compared with that of others."""

    NONE = 0  # its values follow no known scale
    LIKELY = 1
    SURE = 2


class ValueRange(NamedTuple):
    white: float
    lowest: float  # of the values, without the outliers
    highest: float
    certainty: Certainty
    is_eight_bit: bool = False  # it has the levels of an 8-bit picture, in whatever type
    bulk: float = 0  # nine pixels in ten lie below this, which a cloud or a glint does not change
    is_declared: bool = False  # by the file or the user

    @property
    def peak(self) -> float:
        return max(-self.lowest, self.highest)

    @property
    def is_signed(self) -> bool:
        """Whether it runs further below 0 than noise would."""
        return self.lowest < -self.white / 16


BYTES = ValueRange(255, 0, 255, Certainty.SURE, is_eight_bit=True)


def sample_values(image: Array, valid: Array | None = None) -> Array:
    """An even spread of the valid pixels, with shape (pixels, bands)."""
    pixels = image.reshape(image.shape[0] * image.shape[1], -1)
    places = None if valid is None else np.flatnonzero(valid)
    count = len(pixels) if places is None else len(places)
    wanted = max(SAMPLED_VALUES // pixels.shape[1], 1024)
    step = count // wanted + 1
    step += step > 1 and image.shape[1] % step == 0  # or only a few columns would be seen
    return pixels[::step] if places is None else pixels[places[::step]]


def settle_range(values: Array, declared: float | None = None) -> ValueRange:
    """From `sample_values`, and the white level that the file declares, if it does."""
    if values.dtype == np.uint8 and declared in (None, 255):
        return BYTES
    if not values.size:
        return ValueRange(declared or 1, 0, 0, Certainty.NONE)
    skipped = max(len(values) // _OUTLIERS, min(len(values) // 16, 2))
    lows, highs = (np.sort(each.reduce(np.ascontiguousarray(values.T))) for each in (np.minimum, np.maximum))
    lowest, highest = float(lows[skipped]), float(highs[-1 - skipped])
    peak, floats = max(-lowest, highest), values.dtype.kind == "f"
    usual = values[::4].ravel()
    usual = usual[(usual >= lowest) & (usual <= highest)].astype(np.float64)
    bulk = max(-lowest, float(highs[len(highs) * 9 // 10]))
    if declared is not None:
        return ValueRange(declared, lowest, highest, Certainty.SURE, _is_eight_bit(usual, declared), bulk, True)
    white, eight_bit, certainty = (
        (1, _is_eight_bit(usual, 1), Certainty.SURE) if floats and peak <= 2 else _guess(usual, peak)
    )
    found = ValueRange(white, lowest, highest, certainty, eight_bit, bulk)
    if found.is_signed or (floats and peak > SLACK * 255 and (usual % 1).any()):
        return found._replace(certainty=Certainty.NONE)
    if white == 255 and values.dtype == np.uint16:  # it may be a very dark picture of more bits
        return found._replace(certainty=Certainty.LIKELY)
    return found


def _guess(values: Array, peak: float) -> tuple[float, bool, Certainty]:
    """The white level; whether the values are the levels of an 8-bit picture stretched to it; and how sure that is."""
    if peak > SLACK * 65535:
        is_full = 2**30 < peak < 2**32
        return (
            (2.0**32 - 1, False, Certainty.SURE) if is_full else (2.0 ** np.ceil(np.log2(peak)), False, Certainty.NONE)
        )
    # The step between the levels of such a picture gives its depth away, however dark it is.
    steps = np.diff(np.unique(values)) if peak > 255 else np.empty(0)
    has_steps = len(steps) >= 8 and not (steps % 1).any()
    stretch = int(np.gcd.reduce(steps.astype(np.int64))) if has_steps else 1
    if (white := _STRETCHED_WHITES.get(stretch)) and peak <= SLACK * white:
        return white, True, Certainty.SURE
    if peak > 255 and _is_eight_bit(values, 65535):
        return 65535, True, Certainty.SURE
    if peak <= SLACK * 255:
        return (255, True, Certainty.SURE) if _is_eight_bit(values, 255) else (255, False, Certainty.LIKELY)
    least_step = steps.min() if has_steps else 1
    if peak <= SLACK * _TWELVE_BITS:
        may_be_ten_bits = least_step == 4 and peak < 1024
        return _TWELVE_BITS, False, Certainty.NONE if may_be_ten_bits else Certainty.LIKELY
    # Below a quarter of 16 bits, 14 bits and reflectances in ten-thousandths are as likely as a dim picture.
    return 65535, False, Certainty.SURE if peak > SLACK * 65535 / 4 else Certainty.NONE


def _is_eight_bit(values: Array, white: float) -> bool:
    levels = values * (255 / white)
    return bool(np.abs(levels - np.rint(levels)).max(initial=0) <= 1e-3)


def to_levels(values: Array, count: int, span: tuple[float, float]) -> Array:
    """Divide `span` evenly into levels from 0, as floats. A value on a border takes the upper level in every type."""
    shares = np.subtract(values, span[0], dtype=np.float64) / (span[1] - span[0])
    return np.asarray(np.floor((shares + 1e-6) * count).clip(0, count - 1))


def to_type_range(image: Array, value_range: ValueRange) -> Array:
    """The image on the scale that its type implies: integers up to their greatest value, or floats up to 1."""
    white = value_range.white
    if image.dtype.kind == "u" and np.iinfo(image.dtype).max == white:
        return np.ascontiguousarray(image)
    if image.dtype.kind in "iu" and white == 255 and image.min() >= 0 and image.max() <= 255:
        return np.ascontiguousarray(image, np.uint8)
    scaled = np.multiply(image, 1 / white, dtype=np.float64 if image.dtype == np.float64 else np.float32, order="C")
    # A hot pixel becomes a saturated one, and no longer outweighs all its neighbours.
    limit = min(max(1.5 * value_range.peak / white, SLACK), 1e4)
    return np.asarray(np.clip(scaled, -limit if value_range.lowest < 0 else -0.25, limit, out=scaled))
