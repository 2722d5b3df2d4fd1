"""The card's loops for `texture`. A thread takes a pixel, and hands it to the processor's own binning functions.

Those functions loop over rows of pixels. Given tuples and local arrays of one value, the loops compile away. Images
are flat, and `pitch` is the length of their rows. Places are unsigned, which spares each read a check of its sign.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numba import cuda

from spirula.descriptors.texture_codes import REACH, RINGS, SPIRAL_ARMS, spiral_coder
from spirula.descriptors.topology import circle_coder
from spirula.gpu.card import THREADS, CardArray, add_tally, clear_tally, own_columns, own_rows
from spirula.gpu.filters import BLURS, sum_window
from spirula.gpu.translation import as_row, card_kernel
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

# What is averaged around each pixel: the energy of each ring, then the level, then whether the mask covers it.
LEVEL, COVERED, AVERAGED = range(BLURS, BLURS + 3)
SPIRALS = PLANES  # their histogram follows those of the rings
BINS = (PLANES + 1) * 256


def _write_differences(coders: Sequence[Coder]) -> Callable[..., Any]:
    """A function that gives the eight differences of any arm of the `coders`, with its taps spelt out as constants."""
    pixels = np.concatenate([each.taps[0] for each in coders], axis=1).transpose(1, 2, 0).reshape(-1, 8, 4, 2).tolist()
    weights = np.concatenate([each.taps[1] for each in coders]).reshape(-1, 8, 4).tolist()
    lines = ["def differences(image, centre, pitch, arm):", "    x, tie = uintp(0), float32(TIE)"]
    for arm, samples in enumerate(pixels):
        names = {pixel: f"p{n}" for n, pixel in enumerate({(y, x) for sample in samples for y, x in sample})}
        lines.append(f"    if {f'arm == {arm}' if arm + 1 < len(pixels) else True}:")
        lines += (f"        {name} = uintp(centre + {y} * pitch + {x})" for (y, x), name in names.items())
        calls = []
        for sample, shares in zip(samples, weights[arm], strict=True):
            places, factors = ", ".join(names[y, x] for y, x in sample), ", ".join(f"float32({w!r})" for w in shares)
            calls.append(f"difference_at(image, (uintp(centre), ({places}), ({factors})), x, tie)")
        lines.append(f"        return {', '.join(calls)}")
    scope: dict[str, Any] = {"uintp": np.uintp, "float32": np.float32, "TIE": TIE, "difference_at": difference_at}
    exec(compile("\n".join(lines), __file__, "exec"), scope := scope | {"__name__": __name__})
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


def _is_covered(mask: CardArray, i: Any, x: Any) -> Any:
    """A mask of one pixel stands for all."""
    return len(mask) == 1 or mask[i, x]


def local_means(row_sums: CardArray, windows: CardArray, i: Any, x: Any, out: CardArray) -> None:
    """The means over the covered pixels around one that is covered, from the results of `sum_rows`."""
    sum_window(row_sums, x, windows, i, out)
    for plane in range(COVERED):
        out[plane] /= out[COVERED]


@card_kernel
def measure_pixels(blurred: CardArray, pitch: int, starts: CardArray, mask: CardArray, out: CardArray) -> None:
    """What is to be averaged, or 0 outside the mask. Coded row i begins at `starts[i]`."""
    images, planes, width = blurred[cuda.blockIdx.z], out[cuda.blockIdx.z], out.shape[2] // len(starts)
    for column in own_columns(0, width):
        for row in own_rows(0, len(starts)):
            x, i, place = np.uint32(column), np.uint32(row), np.uintp(row * width + column)
            centre, weight = starts[i] + x, np.float32(1 if _is_covered(mask, i, x) else 0)
            planes[LEVEL, place], planes[COVERED, place] = weight * images[0, np.uintp(centre)], weight
            for ring in range(BLURS):
                planes[ring, place] = weight * _energy(ring_differences(images[ring], centre, pitch, ring))


@card_kernel
def sum_rows(measured: CardArray, windows: CardArray, out: CardArray) -> None:
    planes, sums, width = measured[cuda.blockIdx.z], out[cuda.blockIdx.z], windows.shape[1]
    totals = cuda.local.array(AVERAGED, np.float32)
    for column in own_columns(0, width):
        for row in own_rows(0, out.shape[2] // width):
            x, first = np.uint32(column), np.uintp(row * width)
            sum_window(planes, first, windows, x, totals)
            for plane in range(AVERAGED):
                sums[plane, first + x] = totals[plane]


def _bin_rings(images: CardArray, centre: int, pitch: int, means: CardArray, out: CardArray, ones: CardArray) -> None:
    """A pixel's bin in each plane of `out`."""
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


@card_kernel
def count_codes(
    blurred: CardArray,
    pitch: int,
    starts: CardArray,
    mask: CardArray,
    row_sums: CardArray,
    windows: CardArray,
    has_spirals: CardArray,
    boxes: CardArray,
    level: int,
    out: CardArray,
) -> None:
    """Count each cell, whose coded rows and columns `boxes` bounds, into `out` (cells, images, levels, bins)."""
    n, tally = cuda.blockIdx.z, cuda.shared.array(BINS, np.uint32)
    images, sums, means = blurred[n], row_sums[n], cuda.local.array(AVERAGED, np.float32)
    bins, ones = cuda.local.array((PLANES, 1), np.uint8), cuda.local.array(1, np.uint8)
    for cell in range(len(boxes)):
        clear_tally(tally)
        for column in own_columns(boxes[cell, 2], boxes[cell, 3]):
            for row in own_rows(boxes[cell, 0], boxes[cell, 1]):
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


@card_kernel
def mean_levels(stack: CardArray, rows: CardArray, columns: CardArray, step: int, out: CardArray) -> None:
    """Add to `out` the mean level of every `step`th of some pixels. A block takes an image."""
    image, total = stack[cuda.blockIdx.x], 0.0
    for at in range(step * cuda.threadIdx.x, len(rows), step * THREADS):
        for channel in range(3):
            total += abs(np.float64(image[rows[at], columns[at], channel]))
    cuda.atomic.add(out, cuda.blockIdx.x, total / (3 * ((len(rows) + step - 1) // step)))


@card_kernel
def count_chroma(
    stack: CardArray,
    rows: CardArray,
    columns: CardArray,
    edges: CardArray,
    levels: CardArray,
    dark: float,
    out: CardArray,
) -> None:
    """Count some pixels into `out` (cells, images, bins). A block takes an image."""
    n, tally, found = cuda.blockIdx.x, cuda.shared.array(256, np.uint32), cuda.local.array(1, np.uint8)
    for cell in range(len(edges) - 1):
        clear_tally(tally)
        for at in range(edges[cell] + cuda.threadIdx.x, edges[cell + 1], THREADS):
            rgb = stack[n, rows[at], columns[at]]
            chroma_bins(as_row(np.float32(rgb[0]), np.float32(rgb[1]), np.float32(rgb[2])), dark * levels[n], found)
            cuda.atomic.add(tally, np.uint32(found[0]), 1)
        add_tally(tally, out[cell, n])
