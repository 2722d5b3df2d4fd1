"""The card's loops for `texture`. A thread takes a pixel, and hands it to the processor's own binning functions."""

from typing import Any

import numpy as np
from numba import cuda

from spirula.descriptors.texture_codes import REACH
from spirula.gpu.card import CardArray
from spirula.gpu.filters import locate
from spirula.gpu.translation import card_kernel
from spirula.kernels.differences import TIE, unless_tied
from spirula.kernels.texture import (
    BRIGHTNESS,
    COMPLETED,
    ENERGIES,
    PAIRS,
    SIGNS,
    brightness_bins,
    chroma_bins,
    completed_bins,
    energy_bins,
    magnitude_threshold,
    pair_bins,
)


def difference(image: CardArray, y: int, x: int, taps: CardArray, weights: CardArray, point: int) -> Any:
    centre, total = image[y, REACH + x], np.float32(0)
    for tap in range(4):
        total += weights[point, tap] * (image[y + taps[0, point, tap], REACH + x + taps[1, point, tap]] - centre)
    return unless_tied(total, centre, np.float32(TIE))


@card_kernel
def measure_ring(
    padded: CardArray, rows: CardArray, taps: CardArray, weights: CardArray, centres: CardArray, energies: CardArray
) -> None:
    for item in range(cuda.grid(1), centres.size, cuda.gridsize(1)):
        n, i, x = locate(item, centres.shape[1], centres.shape[2])
        energy = np.float32(0)
        for point in range(8):
            energy += abs(difference(padded[n], rows[i], x, taps, weights, point))
        centres[n, i, x], energies[n, i, x] = padded[n, rows[i], REACH + x], energy / np.float32(8)


@card_kernel
def code_ring(
    padded: CardArray,
    rows: CardArray,
    taps: CardArray,
    weights: CardArray,
    ring: int,
    centres: CardArray,
    energies: CardArray,
    means: CardArray,
    usual: CardArray,
    planes: CardArray,
) -> None:
    own = cuda.local.array(3, np.uint8)  # the sign code, the magnitude code, and the sign's label
    for item in range(cuda.grid(1), centres.size, cuda.gridsize(1)):
        n, i, x = locate(item, centres.shape[1], centres.shape[2])
        own[0] = own[1] = 0
        for point in range(8):
            found = difference(padded[n], rows[i], x, taps, weights, point)
            own[0] |= int(found >= 0) << point
            own[1] |= int(abs(found) >= magnitude_threshold(usual[n, i, x])) << point
        centre, mean, bins = centres[n, i, x:], means[n, i, x:], planes[n, :, i, x : x + 1]
        bins[SIGNS + ring, 0] = own[0]
        completed_bins(own, own[1:], centre, mean, bins[COMPLETED + ring], own[2:])
        energy_bins(energies[n, i, x:], usual[n, i, x:], mean, bins[ENERGIES + ring])
        if ring:
            pair_bins(bins[SIGNS + ring - 1], own[2:], bins[PAIRS + ring - 1])
        if ring == 1:
            brightness_bins(centre, bins[BRIGHTNESS])


@card_kernel
def code_arms(padded: CardArray, rows: CardArray, taps: CardArray, weights: CardArray, out: CardArray) -> None:
    for item in range(cuda.grid(1), out.size, cuda.gridsize(1)):
        plane, i, x = locate(item, out.shape[2], out.shape[3])
        n, arm, code = plane // out.shape[1], plane % out.shape[1], 0
        for point in range(8):
            code |= int(difference(padded[n], rows[i], x, taps, weights, 8 * arm + point) >= 0) << point
        out[n, arm, i, x] = code


@card_kernel
def sum_levels(stack: CardArray, rows: CardArray, covered: CardArray, out: CardArray) -> None:
    for item in range(cuda.grid(1), len(stack) * len(rows), cuda.gridsize(1)):
        n, i, total = item // len(rows), item % len(rows), 0.0
        for x in range(stack.shape[2]):
            for channel in range(3):
                total += covered[i, x] * abs(np.float64(stack[n, rows[i], x, channel]))
        cuda.atomic.add(out, n, total)


@card_kernel
def code_chroma(stack: CardArray, rows: CardArray, sums: CardArray, share: float, out: CardArray) -> None:
    rgb = cuda.local.array(3, np.float32)
    for item in range(cuda.grid(1), out.size, cuda.gridsize(1)):
        n, i, x = locate(item, out.shape[2], out.shape[3])
        for channel in range(3):
            rgb[channel] = stack[n, rows[i], x, channel]
        chroma_bins(rgb, sums[n] * share, out[n, 0, i, x : x + 1])


@card_kernel
def cover(values: CardArray, covered: CardArray, out: CardArray) -> None:
    for item in range(cuda.grid(1), out.size, cuda.gridsize(1)):
        n, i, x = locate(item, out.shape[1], out.shape[2])
        out[n, i, x] = values[n, i, x] * covered[i, x]


@card_kernel
def divide(shares: CardArray, out: CardArray) -> None:
    for item in range(cuda.grid(1), out.size, cuda.gridsize(1)):
        n, i, x = locate(item, out.shape[1], out.shape[2])
        out[n, i, x] /= max(shares[0, i, x], np.float32(1e-6))


@card_kernel
def count_planes(planes: CardArray, covered: CardArray, out: CardArray) -> None:
    """A block takes rows of one plane."""
    plane, tally = planes[cuda.blockIdx.y], cuda.shared.array(256, np.uint32)
    for place in range(cuda.threadIdx.x, 256, cuda.blockDim.x):
        tally[place] = 0
    cuda.syncthreads()
    for y in range(cuda.blockIdx.x, plane.shape[0], cuda.gridDim.x):
        for x in range(cuda.threadIdx.x, plane.shape[1], cuda.blockDim.x):
            if covered[y, x]:
                cuda.atomic.add(tally, int(plane[y, x]), 1)
    cuda.syncthreads()
    for place in range(cuda.threadIdx.x, 256, cuda.blockDim.x):
        cuda.atomic.add(out[cuda.blockIdx.y], place, tally[place])
