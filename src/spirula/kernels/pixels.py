"""Loops that rearrange or mix pixels: colour planes, grey levels and the Haar level."""

import numpy as np

from spirula.aliases import Array
from spirula.kernels.arithmetic import add, multiply
from spirula.kernels.compiler import kernel


@kernel
def split_colours(rgb: Array, out: Array) -> None:
    """Split flat interleaved `rgb` into the planes `out` (3, pixels)."""
    for x in range(out.shape[1]):
        for channel in range(3):
            out[channel, x] = rgb[3 * x + channel]


@kernel
def mix_colours(rgb: Array, weights: Array, out: Array) -> None:
    """The weighted sum of each pixel of flat interleaved `rgb`, in the type of `weights`."""
    red, green, blue = weights[0], weights[1], weights[2]
    for x in range(len(out)):
        out[x] = add(add(multiply(red, rgb[3 * x]), multiply(green, rgb[3 * x + 1])), multiply(blue, rgb[3 * x + 2]))


@kernel
def haar_level(planes: Array, out: Array) -> None:
    """Write the four Haar bands of `planes` (n, H, W) to `out` (n, 4, rows, columns). Any further pixels are unread."""
    real = out.dtype.type
    half = real(0.5)
    for n in range(out.shape[0]):
        for y in range(out.shape[2]):
            for x in range(out.shape[3]):
                a, b = real(planes[n, 2 * y, 2 * x]), real(planes[n, 2 * y, 2 * x + 1])
                c, d = real(planes[n, 2 * y + 1, 2 * x]), real(planes[n, 2 * y + 1, 2 * x + 1])
                out[n, 0, y, x] = ((a + b) + (c + d)) * half
                out[n, 1, y, x] = ((a + b) - (c + d)) * half
                out[n, 2, y, x] = ((a - b) + (c - d)) * half
                out[n, 3, y, x] = ((a - b) - (c - d)) * half


@kernel
def look_up_colours(indexes: Array, palette: Array, out: Array) -> None:
    """Turn flat `indexes` into flat interleaved RGB. An index past the palette's end takes its last row."""
    for x in range(len(indexes)):
        row = min(int(indexes[x]), len(palette) - 1)
        for channel in range(3):
            out[3 * x + channel] = palette[row, channel]


@kernel
def change_primaries(rgb: Array, curves: Array, matrix: Array, encoding: Array, out: Array) -> None:
    """Convert flat 8-bit `rgb` to another colour space: linearise by `curves`, mix by `matrix`, look up in `encoding`.

    Linear light is an integer below the length of `encoding`, and `matrix` is in units of 2^-14.
    """
    top, block = np.int32(len(encoding) - 1), 1024
    light, mixed = np.empty((3, block), np.int32), np.empty((3, block), np.uint16)
    # Tables are read one value at a time, so the arithmetic has a loop of its own, which vectorises.
    for first in range(0, len(rgb), 3 * block):
        source, target = rgb[first : first + 3 * block], out[first : first + 3 * block]
        for x in range(len(source) // 3):
            for channel in range(3):
                light[channel, x] = curves[channel, source[3 * x + channel]]
        for channel in range(3):
            red, green, blue = matrix[channel]
            for x in range(block):
                total = add(add(multiply(light[0, x], red), multiply(light[1, x], green)), multiply(light[2, x], blue))
                mixed[channel, x] = min(max(np.int32(total >> np.int32(14)), np.int32(0)), top)
        for x in range(len(source) // 3):
            for channel in range(3):
                target[3 * x + channel] = encoding[mixed[channel, x]]
