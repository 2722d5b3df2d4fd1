"""Loops that rearrange or mix pixels: colour planes, grey levels and the Haar level."""

import numpy as np

from spirula.aliases import Array
from spirula.kernels.arithmetic import add, multiply
from spirula.kernels.compiler import kernel


@kernel
def split_colours(rgb: Array, out: Array) -> None:
    """From flat interleaved `rgb` to `out` (3, pixels)."""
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
    """From `planes` (n, H, W) to `out` (n, 4, rows, columns), whose size says how much of them is read."""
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
    """From flat `indexes` to flat interleaved RGB. An index past the palette's end takes its last row."""
    for x in range(len(indexes)):
        row = min(int(indexes[x]), len(palette) - 1)
        for channel in range(3):
            out[3 * x + channel] = palette[row, channel]


@kernel
def change_primaries(rgb: Array, curves: Array, matrix: Array, encoding: Array, out: Array) -> None:
    """Flat 8-bit `rgb` becomes light through `curves`, is mixed by `matrix`, and is then looked up in `encoding`.

    The light is an integer that runs to the length of `encoding`, and `matrix` is in units of 2^-14.
    """
    top = np.int32(len(encoding) - 1)
    (rr, rg, rb), (gr, gg, gb), (br, bg, bb) = matrix[0], matrix[1], matrix[2]
    for x in range(len(rgb) // 3):
        red, green, blue = curves[0, rgb[3 * x]], curves[1, rgb[3 * x + 1]], curves[2, rgb[3 * x + 2]]
        out[3 * x] = encoding[np.uint32(min(max((rr * red + rg * green + rb * blue) >> 14, 0), top))]
        out[3 * x + 1] = encoding[np.uint32(min(max((gr * red + gg * green + gb * blue) >> 14, 0), top))]
        out[3 * x + 2] = encoding[np.uint32(min(max((br * red + bg * green + bb * blue) >> 14, 0), top))]
