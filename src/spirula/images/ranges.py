"""Which value of an image is white.

Bytes say so by their type, and some files declare it. Other images are taken to have the least of 8, 12 and 16 bits
that holds their values; floats may also run from 0 to 1. The few most extreme pixels have no say in this.
"""

from enum import IntEnum
from typing import NamedTuple

import numpy as np

from spirula.aliases import Array

SAMPLED_VALUES = 1 << 13
_TWELVE_BITS = 65535 / 16  # a hair above 4,095, so that it agrees with 12 bits shifted to fill 16
_SLACK = 1.25  # noise and sharpening overshoot white a little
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

    @property
    def peak(self) -> float:
        return max(-self.lowest, self.highest)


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
    if declared is not None and peak <= _SLACK * declared:
        return ValueRange(declared, lowest, highest, Certainty.SURE, _is_eight_bit(usual, declared))
    if floats and peak <= 2:
        white, eight_bit = 1.0, _is_eight_bit(usual, 1)
    else:
        white, eight_bit = _white_of_counts(usual, peak)
    if lowest < -white / 16 or (peak > _SLACK * 255 and floats and (usual % 1).any()) or 65535 < white < 2**32 - 1:
        certainty = Certainty.NONE
    elif white == 255 and values.dtype == np.uint16:  # it may be a very dark picture of more bits
        certainty = Certainty.LIKELY
    elif white == 1 or eight_bit or (white >= 65535 and peak > _SLACK * white / 4):
        certainty = Certainty.SURE
    else:
        certainty = Certainty.LIKELY
    return ValueRange(white, lowest, highest, certainty, eight_bit)


def _white_of_counts(values: Array, peak: float) -> tuple[float, bool]:
    """The white level, and whether the values are the levels of an 8-bit picture stretched to it."""
    # The step between the levels of such a picture gives its depth away, however dark it is.
    step = _level_step(values) if 255 < peak <= _SLACK * 65535 else 0
    for white in (65535 / 64, _TWELVE_BITS, 65535 / 4, 65535):
        if peak <= _SLACK * white and abs(step * 255 / white - 1) < 0.02:
            return white, True
    for white in (255, _TWELVE_BITS, 65535):
        if peak <= _SLACK * white:
            stretched = peak > 255 and _is_eight_bit(values, 65535)
            return (65535, True) if stretched else (white, _is_eight_bit(values, white))
    return (2.0**32 - 1, False) if 2**28 < peak < 2**32 else (2.0 ** np.ceil(np.log2(peak)), False)


def _level_step(values: Array) -> float:
    """The step between neighbouring levels, or 0 if there are too few to tell."""
    steps = np.diff(np.unique(values))
    if len(steps) < 8:
        return 0
    common = 1 if (steps % 1).any() else int(np.gcd.reduce(steps.astype(np.int64)))
    return common if common > 1 else float(steps.min())  # levels that were rounded have uneven steps


def _is_eight_bit(values: Array, white: float) -> bool:
    levels = values * (255 / white)
    return bool(np.abs(levels - np.rint(levels)).max(initial=0) <= 1e-3)


def to_type_range(image: Array, white: float) -> Array:
    """The image on the scale that its type implies: integers up to their greatest value, or floats up to 1."""
    if image.dtype.kind == "u" and np.iinfo(image.dtype).max == white:
        return np.ascontiguousarray(image)
    if image.dtype.kind in "iu" and white == 255 and image.min() >= 0 and image.max() <= 255:
        return np.ascontiguousarray(image, np.uint8)
    scaled = np.multiply(image, 1 / white, dtype=np.float64 if image.dtype == np.float64 else np.float32, order="C")
    return np.asarray(np.clip(scaled, -1e4, 1e4, out=scaled))  # a wild pixel must not overflow a sum of squares
