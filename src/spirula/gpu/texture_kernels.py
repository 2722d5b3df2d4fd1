"""The CUDA kernels of `texture`. Each thread takes a pixel, and bins it with the same functions as the CPU.

Those functions loop over a row of pixels. Here they get tuples and local arrays of one value, so the loops compile
away. Images are flat, and `pitch` is the length of their rows. Indices are unsigned, so that Numba does not check
each one for a negative value.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numba import cuda

from spirula.descriptors.texture_codes import REACH, RINGS, SPIRAL_ARMS, spiral_coder
from spirula.descriptors.topology import circle_coder
from spirula.gpu.arrays import DeviceArray
from spirula.gpu.filters import BLURS, sum_window
from spirula.gpu.thread_blocks import THREADS, add_tally, clear_tally, thread_columns, thread_rows
from spirula.gpu.translation import as_row, cuda_kernel
from spirula.kernels.differences import TIE, difference_at
from spirula.kernels.lbp import Coder
from spirula.kernels.texture import (
    BRIGHTNESS,
    COMPLETED,
    ENERGIES,
    PAIRS,
    PLANES,
    SIGNS,
    brightness_bins,
    chroma_bins,
    completed_bins,
    energy_bins,
    magnitude_threshold,
    pair_bins,
)

# The planes that are averaged around each pixel: one for the energy of each ring, then the grey level, then the mask.
LEVEL, COVERED, AVERAGED = range(BLURS, BLURS + 3)
SPIRALS = PLANES  # their histogram follows those of the rings
BINS = (PLANES + 1) * 256


def _write_differences(coders: Sequence[Coder]) -> Callable[..., Any]:
    """Generate a function that gives the eight differences of any arm of the `coders`, with the taps as constants."""
    pixels = np.concatenate([each.taps[0] for each in coders], axis=1).transpose(1, 2, 0).reshape(-1, 8, 4, 2).tolist()
    weights = np.concatenate([each.taps[1] for each in coders]).reshape(-1, 8, 4).tolist()
    lines = ["def differences(image, centre, pitch, arm):", "    x, tie = uintp(0), float32(TIE)"]
    for arm, samples in enumerate(pixels):
        names = {pixel: f"p{n}" for n, pixel in enumerate({(y, x) for sample in samples for y, x in sample})}
        lines.append(f"    if {f'arm == {arm}' if arm + 1 < len(pixels) else True}:")
        lines += (f"        {name} = uintp(centre + {y} * pitch + {x})" for (y, x), name in names.items())
        calls = []
        for sample, shares in zip(samples, weights[arm], strict=True):
            indices, factors = ", ".join(names[y, x] for y, x in sample), ", ".join(f"float32({w!r})" for w in shares)
            calls.append(f"difference_at(image, (uintp(centre), ({indices}), ({factors})), x, tie)")
        lines.append(f"        return {', '.join(calls)}")
    scope: dict[str, Any] = {"uintp": np.uintp, "float32": np.float32, "TIE": TIE, "difference_at": difference_at}
    scope["__name__"] = __name__
    exec(compile("\n".join(lines), __file__, "exec"), scope)
    written: Callable[..., Any] = scope["differences"]
    return written


ring_differences = _write_differences([circle_coder(8, radius, REACH) for radius, _ in RINGS])
_arm_differences = _write_differences([spiral_coder()])


def _energy(differences: Any) -> Any:
    total = np.float32(0)
    for point in range(8):
        total += abs(differences[point])
    return total * np.float32(0.125)


def _sign_code(differences: Any) -> Any:
    code = 0
    for point in range(8):
        code |= 1 << point if differences[point] >= 0 else 0
    return np.uint8(code)


def _magnitude_code(differences: Any, threshold: Any) -> Any:
    code = 0
    for point in range(8):
        code |= 1 << point if abs(differences[point]) >= threshold else 0
    return np.uint8(code)


def _is_covered(mask: DeviceArray, i: Any, x: Any) -> Any:
    """Return whether the mask covers a pixel. An image without a mask gets one of 1 × 1 pixels, which covers all."""
    return len(mask) == 1 or mask[i, x]


def local_means(row_sums: DeviceArray, windows: DeviceArray, i: Any, x: Any, out: DeviceArray) -> None:
    """Fill `out` with each plane's mean over the covered pixels around (i, x), from the results of `sum_rows`."""
    sum_window(row_sums, x, windows, i, out)
    for plane in range(COVERED):
        out[plane] /= out[COVERED]


@cuda_kernel
def measure_pixels(blurred: DeviceArray, pitch: int, starts: DeviceArray, mask: DeviceArray, out: DeviceArray) -> None:
    """Fill the planes that are to be averaged, with 0 outside the mask. Coded row i begins at `starts[i]`."""
    images, planes, width = blurred[cuda.blockIdx.z], out[cuda.blockIdx.z], out.shape[2] // len(starts)
    for column in thread_columns(0, width):
        for row in thread_rows(0, len(starts)):
            x, i, index = np.uint32(column), np.uint32(row), np.uintp(row * width + column)
            centre, weight = starts[i] + x, np.float32(1 if _is_covered(mask, i, x) else 0)
            planes[LEVEL, index], planes[COVERED, index] = weight * images[0, np.uintp(centre)], weight
            for ring in range(BLURS):
                planes[ring, index] = weight * _energy(ring_differences(images[ring], centre, pitch, ring))


@cuda_kernel
def sum_rows(measured: DeviceArray, windows: DeviceArray, out: DeviceArray) -> None:
    planes, sums, width = measured[cuda.blockIdx.z], out[cuda.blockIdx.z], windows.shape[1]
    totals = cuda.local.array(AVERAGED, np.float32)
    for column in thread_columns(0, width):
        for row in thread_rows(0, out.shape[2] // width):
            x, first = np.uint32(column), np.uintp(row * width)
            sum_window(planes, first, windows, x, totals)
            for plane in range(AVERAGED):
                sums[plane, first + x] = totals[plane]


def _bin_rings(
    images: DeviceArray, centre: int, pitch: int, means: DeviceArray, out: DeviceArray, ones: DeviceArray
) -> None:
    """Write one pixel's bin in each histogram to `out`. `ones` is working space for one byte."""
    mean = as_row(means[LEVEL])
    for ring in range(BLURS):
        found, level = ring_differences(images[ring], centre, pitch, ring), as_row(images[ring, np.uintp(centre)])
        signs, magnitudes = _sign_code(found), _magnitude_code(found, magnitude_threshold(means[ring]))
        out[SIGNS + ring, 0] = signs
        completed_bins(as_row(signs), as_row(magnitudes), level, mean, out[COMPLETED + ring], ones)
        energy_bins(as_row(_energy(found)), as_row(means[ring]), mean, out[ENERGIES + ring])
        if ring:
            pair_bins(out[SIGNS + ring - 1], ones, out[PAIRS + ring - 1])
        if ring == 1:
            brightness_bins(level, out[BRIGHTNESS])


@cuda_kernel
def count_codes(
    blurred: DeviceArray,
    pitch: int,
    starts: DeviceArray,
    mask: DeviceArray,
    row_sums: DeviceArray,
    windows: DeviceArray,
    has_spirals: DeviceArray,
    boxes: DeviceArray,
    level: int,
    out: DeviceArray,
) -> None:
    """Add each cell's histograms to `out` (cells, images, levels, bins). `boxes` bounds the cells' rows and columns."""
    n, tally = cuda.blockIdx.z, cuda.shared.array(BINS, np.uint32)
    images, sums, means = blurred[n], row_sums[n], cuda.local.array(AVERAGED, np.float32)
    bins, ones = cuda.local.array((PLANES, 1), np.uint8), cuda.local.array(1, np.uint8)
    for cell in range(len(boxes)):
        clear_tally(tally)
        for column in thread_columns(boxes[cell, 2], boxes[cell, 3]):
            for row in thread_rows(boxes[cell, 0], boxes[cell, 1]):
                x, i = np.uint32(column), np.uint32(row)
                if not _is_covered(mask, i, x):
                    continue
                centre = starts[i] + x
                local_means(sums, windows, i, x, means)
                _bin_rings(images, centre, pitch, means, bins, ones)
                for plane in range(PLANES):
                    cuda.atomic.add(tally, 256 * plane + np.uint32(bins[plane, 0]), 1)
                for arm in range(SPIRAL_ARMS if has_spirals[i] else 0):
                    code = _sign_code(_arm_differences(images[0], centre, pitch, arm))
                    cuda.atomic.add(tally, 256 * SPIRALS + np.uint32(code), 1)
        add_tally(tally, out[cell, n, level])


@cuda_kernel
def mean_levels(stack: DeviceArray, rows: DeviceArray, columns: DeviceArray, step: int, out: DeviceArray) -> None:
    """Add to `out` the mean level of every `step`-th listed pixel. Each block takes one image."""
    image, total = stack[cuda.blockIdx.x], 0.0
    for at in range(step * cuda.threadIdx.x, len(rows), step * THREADS):
        for channel in range(3):
            total += abs(np.float64(image[rows[at], columns[at], channel]))
    cuda.atomic.add(out, cuda.blockIdx.x, total / (3 * ((len(rows) + step - 1) // step)))


@cuda_kernel
def count_chroma(
    stack: DeviceArray,
    rows: DeviceArray,
    columns: DeviceArray,
    edges: DeviceArray,
    levels: DeviceArray,
    dark: float,
    out: DeviceArray,
) -> None:
    """Add the listed pixels to the chroma histograms `out` (cells, images, bins). Each block takes one image."""
    n, tally, found = cuda.blockIdx.x, cuda.shared.array(256, np.uint32), cuda.local.array(1, np.uint8)
    for cell in range(len(edges) - 1):
        clear_tally(tally)
        for at in range(edges[cell] + cuda.threadIdx.x, edges[cell + 1], THREADS):
            rgb = stack[n, rows[at], columns[at]]
            chroma_bins(as_row(np.float32(rgb[0]), np.float32(rgb[1]), np.float32(rgb[2])), dark * levels[n], found)
            cuda.atomic.add(tally, np.uint32(found[0]), 1)
        add_tally(tally, out[cell, n])
