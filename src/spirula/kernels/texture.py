"""Join each pixel's codes and levels into the one-byte bins that `texture` counts."""

import math
from typing import Any

import numpy as np

from spirula.aliases import Array
from spirula.kernels.arithmetic import add, multiply
from spirula.kernels.compiler import helper, kernel
from spirula.kernels.differences import TIE
from spirula.kernels.patterns import ones_label

# Where the planes of each kind start: one for each ring, or for each pair of neighbouring rings.
COMPLETED, SIGNS, ENERGIES, PAIRS, BRIGHTNESS, PLANES = 0, 4, 8, 12, 15, 16

ENERGY_BINS = 10
CONTRAST_BINS = 20
BRIGHTNESS_BINS = 48
CHROMA_SIDE = 15
GREY_BIN = CHROMA_SIDE**2  # for pixels whose three channels are equal
_TINY = 1e-20


@helper
def _log_bin(value: Any, fraction_bits: int, bin_of_one: int, bins: int) -> Any:
    """Return a bin on a nearly logarithmic scale, from a float's leading bits. An octave has 2^fraction_bits bins."""
    # The factor moves the bins' edges off the powers of two, which integer grey levels often hit exactly.
    bits = np.float32(value * np.float32(1.001)).view(np.int32)
    found = np.int32(np.int32(bits >> np.int32(23 - fraction_bits)) - np.int32((127 << fraction_bits) - bin_of_one))
    return np.uint8(min(max(found, np.int32(0)), np.int32(bins - 1)))


@helper
def completed_bins(signs: Array, magnitudes: Array, centres: Array, means: Array, out: Array, out_ones: Array) -> None:
    """Write CLBP's joint bin of sign, magnitude and centre to `out`, and the sign's ``riu2`` label to `out_ones`."""
    for x in range(len(out)):
        bright = np.uint8(centres[x] >= means[x] - np.float32(TIE) * abs(means[x]))
        out_ones[x] = ones = ones_label(signs[x], 8)
        out[x] = add(add(ones, multiply(ones_label(magnitudes[x], 8), 10)), multiply(bright, 100))


@helper
def energy_bins(energies: Array, usual: Array, means: Array, out: Array) -> None:
    """Write a joint bin of two ratios: the energy to its local mean `usual`, and the energy to the local brightness."""
    tiny = np.float32(_TINY)
    for x in range(len(out)):
        relative = _log_bin(energies[x] / (usual[x] + tiny), 1, 6, ENERGY_BINS)
        contrast = _log_bin(energies[x] / (abs(means[x]) + tiny), 1, CONTRAST_BINS - 1, CONTRAST_BINS)
        out[x] = add(relative, multiply(contrast, ENERGY_BINS))


@helper
def brightness_bins(levels: Array, out: Array) -> None:
    """Write each grey level's bin, with four bins to the octave up to a level of 256."""
    for x in range(len(out)):
        out[x] = _log_bin(levels[x], 2, BRIGHTNESS_BINS - 32, BRIGHTNESS_BINS)


@helper
def magnitude_threshold(usual: Any) -> Any:
    """Return a little more than the local mean magnitude, so that rounding sets no bit in flat areas or even slopes."""
    return usual * np.float32(1 + 64 * TIE) + np.float32(1e-9)


@helper
def pair_bins(inner_signs: Array, ones: Array, out: Array) -> None:
    """Write the joint bin of the inner ring's ``riu2`` label and this ring's, which is `ones`."""
    for x in range(len(out)):
        out[x] = add(ones_label(inner_signs[x], 8), multiply(ones[x], 10))


@helper
def _chroma_bin(channel: Any, green: Any, floor: Any) -> Any:
    ratio = (channel - green) / (abs(channel) + abs(green) + floor)
    # The root gives pale colours, which most materials have, finer bins.
    steps = math.copysign(math.sqrt(abs(ratio)), ratio) * np.float32(9)
    return np.uint8(min(max(steps + np.float32(CHROMA_SIDE / 2), np.float32(0)), np.float32(CHROMA_SIDE - 1)))


@kernel
def chroma_bins(rgb: Array, floor: float, out: Array) -> None:
    """Write a joint bin of red and of blue against green, which does not change with exposure."""
    dark = np.float32(floor + _TINY)
    for x in range(len(out)):
        red, green, blue = rgb[3 * x], rgb[3 * x + 1], rgb[3 * x + 2]
        found = add(multiply(_chroma_bin(red, green, dark), CHROMA_SIDE), _chroma_bin(blue, green, dark))
        out[x] = np.uint8(GREY_BIN) if (red == green) & (blue == green) else found
