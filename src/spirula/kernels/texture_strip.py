"""All the codes and measures of a strip of `texture`, in one call, so that threads seldom wait for the GIL."""

from typing import Any, NamedTuple

import numpy as np

from spirula.aliases import Array
from spirula.kernels import texture as bins
from spirula.kernels.compiler import fused_kernel, helper
from spirula.kernels.moments import ONES, RING_ROWS, SURROUNDED_RING, level_measures, ring_measures
from spirula.kernels.rings import code_magnitudes, code_spiral, mark_rows, ring_shape, sample_ring
from spirula.kernels.simd import LANES, aligned, load, store
from spirula.kernels.smoothing import MARGIN, blur_rows, local_mean, pad


class Pattern(NamedTuple):
    """Where `texture` samples."""

    radii: Array
    blur_reaches: Array  # for each ring; 0 if it is not blurred
    blurs: Array  # a row of weights for each ring, from the centre outwards
    spiral_corners: Array  # (arms, samples, row or column)
    spiral_weights: Array  # (arms, samples, 4)


@fused_kernel
def code_strip(
    grey: Array,
    rows: Array,
    cut: int,
    down: int,
    covered: Array,
    samples: Array,
    spiral_step: int,
    pattern: Pattern,
    out_planes: Array,
    out_spirals: Array,
    out_measures: Array,
) -> None:
    """Code some `rows` of a float32 image, leaving out `cut` columns at each side. Output rows are whole SIMD vectors.

    Local means take `down` of those rows. `covered` marks the pixels that count in them, or is empty if all do.
    `samples` has a row for each pixel to measure: its index in `rows`, and its column.
    Spirals are coded on every `spiral_step`-th row.
    """
    shape, width = out_planes.shape[1:], grey.shape[1] - 2 * cut
    sharp = aligned(rows[-1] - rows[0] + 1 + 2 * MARGIN, shape[1] + 2 * MARGIN)
    pad(grey, rows[0] - MARGIN, cut - MARGIN, sharp)
    padded_rows, starts = np.empty(len(rows), np.int64), np.empty(len(rows), np.int64)
    for i in range(len(rows)):
        padded_rows[i] = rows[i] - rows[0] + MARGIN
        starts[i] = padded_rows[i] * sharp.shape[1] + MARGIN
    _code_spirals(sharp, starts, spiral_step, pattern, out_spirals)

    work = aligned(7 if len(covered) else 5, out_planes[0].size).reshape(-1, *shape)
    centres, means, energies, usual, scratch = work[0], work[1], work[2], work[3], work[4]
    if len(covered):
        _weigh(covered, width, down, work[5], work[6])
    blurred, needed = aligned(*sharp.shape), np.empty(len(sharp), np.bool_)
    differences = aligned(8 * shape[0], shape[1]).reshape(shape[0], 8, shape[1])
    sampled = np.empty((9, len(samples)), np.float32)
    for number in range(len(pattern.radii)):
        ring, image = ring_shape(pattern.radii[number]), sharp
        if pattern.blur_reaches[number]:
            mark_rows(padded_rows, ring, needed)
            blur_rows(sharp, pattern.blurs[number], pattern.blur_reaches[number], needed, blurred)
            image = blurred
        _sample_rows(image, starts, ring, differences, centres, out_planes[bins.SIGNS + number], energies)
        if number == 0:  # this ring is not blurred, so its centres give the local brightness
            _covered_mean(centres, work[5:], width, down, scratch, means)
        _covered_mean(energies, work[5:], width, down, scratch, usual)
        _bin_ring(differences, number, work, out_planes)
        if len(samples):
            _gather_differences(differences, samples, sampled)
            _gather(usual, samples, sampled[8])
            ring_measures(sampled, out_measures[number * RING_ROWS :])
            if number == SURROUNDED_RING:
                _gather(centres, samples, sampled[0])
                _gather(means, samples, sampled[1])
                level_measures(sampled[0], sampled[1], out_measures[ONES:])


@helper
def _code_spirals(image: Array, starts: Array, step: int, pattern: Pattern, out: Array) -> None:
    corners = np.empty(pattern.spiral_corners.shape[:2], np.int64)
    for arm in range(len(corners)):
        for point in range(corners.shape[1]):
            row, column = pattern.spiral_corners[arm, point]
            corners[arm, point] = row * image.shape[1] + column
    for i in range(out.shape[1]):
        for arm in range(len(out)):
            code_spiral(image, starts[i * step], corners[arm], pattern.spiral_weights[arm], out[arm, i])


@helper
def _sample_rows(
    image: Array,
    starts: Array,
    ring: tuple[Any, ...],
    out: Array,
    out_centres: Array,
    out_signs: Array,
    out_energies: Array,
) -> None:
    stride = out_signs.shape[1]
    for i in range(len(starts)):
        sample_ring(image, starts[i], ring, out[i], out_signs[i], out_energies[i])
        for x in range(0, stride, LANES):
            store(out_centres, i * stride + x, load(image, starts[i] + x))


@helper
def _gather_differences(differences: Array, samples: Array, out: Array) -> None:
    for n in range(len(samples)):
        row, column = np.uintp(samples[n, 0]), np.uintp(samples[n, 1])
        for point in range(8):
            out[point, n] = differences[row, point, column]


@helper
def _gather(values: Array, samples: Array, out: Array) -> None:
    for n in range(len(samples)):
        out[n] = values[np.uintp(samples[n, 0]), np.uintp(samples[n, 1])]


@helper
def _weigh(covered: Array, width: int, down: int, out_weights: Array, out_shares: Array) -> None:
    for y in range(len(out_weights)):
        for x in range(out_weights.shape[1]):
            out_weights[y, x] = x < width and covered[y, x]
    local_mean(out_weights, width, down, out_shares)


@helper
def _covered_mean(values: Array, weighing: Array, width: int, down: int, out_scratch: Array, out: Array) -> None:
    """Write the local mean of `values` within the mask. `weighing` holds the mask and its local mean, or is empty."""
    if len(weighing):
        given, weights, weighed = values.reshape(-1), weighing[0].reshape(-1), out_scratch.reshape(-1)
        for x in range(len(given)):
            weighed[x] = given[x] * weights[x]
        values = out_scratch
    local_mean(values, width, down, out)
    if len(weighing):
        means, shares = out.reshape(-1), weighing[1].reshape(-1)
        for x in range(len(means)):
            means[x] /= max(shares[x], np.float32(1e-6))


@helper
def _bin_ring(differences: Array, number: int, out_work: Array, out: Array) -> None:
    """Fill the ring's other planes. Each plane is taken as one long row, which leaves no remainders to loop over."""
    flat, planes = out_work.reshape(len(out_work), -1), out.reshape(len(out), -1)
    centres, means, energies, usual, thresholds = flat[0], flat[1], flat[2], flat[3], flat[4]
    for x in range(len(usual)):
        thresholds[x] = bins.magnitude_threshold(usual[x])
    magnitudes, ones = np.empty(out.shape[1:], np.uint8), np.empty(len(usual), np.uint8)
    for i in range(len(differences)):
        code_magnitudes(differences[i], out_work[4, i], magnitudes[i])
    signs = planes[bins.SIGNS + number]
    bins.completed_bins(signs, magnitudes.reshape(-1), centres, means, planes[bins.COMPLETED + number], ones)
    bins.energy_bins(energies, usual, means, planes[bins.ENERGIES + number])
    if number:
        bins.pair_bins(planes[bins.SIGNS + number - 1], ones, planes[bins.PAIRS + number - 1])
    if number == 1:
        bins.brightness_bins(centres, planes[bins.BRIGHTNESS])
