"""Work out the value range of an image: above all, which value stands for white.

For uint8 it is 255, and some files declare it. Any other image is taken to have the smallest of 8, 12 and 16 bits that
holds its values, and floats may also run from 0 to 1. The few most extreme pixels are ignored, since they may be faults
of the sensor.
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
_TWELVE_BITS = 65535 / 16  # slightly above 4,095, to agree with 12-bit data that was shifted to fill 16 bits
SLACK = 1.25  # values may exceed white by this factor, since noise and sharpening overshoot a little
# The white level of an 8-bit picture that was multiplied by each of these factors.
_STRETCHED_WHITES = {4: 65535 / 64, 16: _TWELVE_BITS, 64: 65535 / 4, 256: 65535, 257: 65535}
_OUTLIERS = 1000  # one pixel in this many is ignored at each end of the range, as it may be hot or dead


class Certainty(IntEnum):
    """How sure an image's white level is, and so whether its brightness can be compared with that of others."""

    NONE = 0  # its values follow no known scale
    LIKELY = 1
    SURE = 2


class ValueRange(NamedTuple):
    """The white level of an image, and the statistics from which it was inferred."""

    white: float
    lowest: float  # the least value, leaving out outliers
    highest: float  # the greatest value, leaving out outliers
    certainty: Certainty
    is_eight_bit: bool = False  # whether it has only the levels of an 8-bit picture, whatever its dtype
    bulk: float = 0  # the 90th percentile, which a cloud or a glint does not change, or −`lowest` if that is more
    is_declared: bool = False  # whether the file or the user gave the white level

    @property
    def peak(self) -> float:
        return max(-self.lowest, self.highest)

    @property
    def is_signed(self) -> bool:
        """Whether the values go further below 0 than noise would."""
        return self.lowest < -self.white / 16


BYTES = ValueRange(255, 0, 255, Certainty.SURE, is_eight_bit=True)


def sample_values(image: Array, valid: Array | None = None) -> Array:
    """Return an evenly spread sample of the valid pixels, with shape (pixels, bands)."""
    pixels = image.reshape(image.shape[0] * image.shape[1], -1)
    indices = None if valid is None else np.flatnonzero(valid)
    count = len(pixels) if indices is None else len(indices)
    wanted = max(SAMPLED_VALUES // pixels.shape[1], 1024)
    step = count // wanted + 1
    if step > 1 and image.shape[1] % step == 0:  # such a step would sample only a few columns
        step += 1
    return pixels[::step] if indices is None else pixels[indices[::step]]


def infer_range(values: Array, declared: float | None = None) -> ValueRange:
    """Infer an image's range from a result of `sample_values`, and from its `declared` white level if it has one."""
    if values.dtype == np.uint8 and declared in (None, 255):
        return BYTES
    if not values.size:
        return ValueRange(declared or 1, 0, 0, Certainty.NONE)
    skipped = max(len(values) // _OUTLIERS, min(len(values) // 16, 2))
    lows, highs = (np.sort(each.reduce(np.ascontiguousarray(values.T))) for each in (np.minimum, np.maximum))
    lowest, highest = float(lows[skipped]), float(highs[-1 - skipped])
    peak = max(-lowest, highest)
    floats = values.dtype.kind == "f"
    usual = values[::4].ravel()
    usual = usual[(usual >= lowest) & (usual <= highest)].astype(np.float64)
    bulk = max(-lowest, float(highs[len(highs) * 9 // 10]))
    if declared is not None:
        return ValueRange(declared, lowest, highest, Certainty.SURE, _is_eight_bit(usual, declared), bulk, True)
    white: float
    if floats and peak <= 2:
        white, eight_bit, certainty = 1, _is_eight_bit(usual, 1), Certainty.SURE
    else:
        white, eight_bit, certainty = _guess_white(usual, peak)
    found = ValueRange(white, lowest, highest, certainty, eight_bit, bulk)
    if found.is_signed or (floats and peak > SLACK * 255 and (usual % 1).any()):
        return found._replace(certainty=Certainty.NONE)
    if white == 255 and values.dtype == np.uint16:  # it may be a very dark picture of more bits
        return found._replace(certainty=Certainty.LIKELY)
    return found


def _guess_white(values: Array, peak: float) -> tuple[float, bool, Certainty]:
    """Return the white level, whether the values are an 8-bit picture stretched to it, and how sure the guess is."""
    if peak > SLACK * 65535:
        if 2**30 < peak < 2**32:
            return 2.0**32 - 1, False, Certainty.SURE
        return 2.0 ** np.ceil(np.log2(peak)), False, Certainty.NONE
    # In a stretched 8-bit picture, the step between levels reveals the factor, however dark the picture is.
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
    # Data that stays in the lowest quarter may be a dim 16-bit image, a 14-bit one, or reflectance times 10,000.
    return 65535, False, Certainty.SURE if peak > SLACK * 65535 / 4 else Certainty.NONE


def _is_eight_bit(values: Array, white: float) -> bool:
    levels = values * (255 / white)
    return bool(np.abs(levels - np.rint(levels)).max(initial=0) <= 1e-3)


def to_levels(values: Array, count: int, span: tuple[float, float]) -> Array:
    """Quantise `span` into `count` equal levels, and return each value's level as a float.

    A value on the border of two levels takes the upper one, whatever rounding its dtype has caused.
    """
    shares = np.subtract(values, span[0], dtype=np.float64) / (span[1] - span[0])
    return np.asarray(np.floor((shares + 1e-6) * count).clip(0, count - 1))


def to_type_range(image: Array, value_range: ValueRange) -> Array:
    """Rescale an image so that white is the greatest value of its unsigned type, or 1 in floats."""
    white = value_range.white
    if image.dtype.kind == "u" and np.iinfo(image.dtype).max == white:
        return np.ascontiguousarray(image)
    if image.dtype.kind in "iu" and white == 255 and image.min() >= 0 and image.max() <= 255:
        return np.ascontiguousarray(image, np.uint8)
    scaled = np.multiply(image, 1 / white, dtype=np.float64 if image.dtype == np.float64 else np.float32, order="C")
    # Clip hot pixels, which would otherwise outweigh all their neighbours.
    limit = min(max(1.5 * value_range.peak / white, SLACK), 1e4)
    return np.asarray(np.clip(scaled, -limit if value_range.lowest < 0 else -0.25, limit, out=scaled))
