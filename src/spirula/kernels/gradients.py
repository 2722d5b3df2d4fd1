"""Histograms of gradient orientations in a grid of cells: the core of every HOG.

A vectorised pass finds each pixel's bin from a polynomial arctangent. The few pixels that lie too near an edge
for it are then binned by ``atan2`` itself, so the result is that of ``atan2`` everywhere.
"""

import math
from typing import Any

import numpy as np

from spirula.aliases import Array
from spirula.kernels.arithmetic import add
from spirula.kernels.compiler import fused_kernel, helper

# An odd polynomial for atan on [0, 1], in half turns: a least-squares fit at Chebyshev nodes.
_ATAN = (0.31826256, -0.10507567, 0.05711768, -0.0268012, 0.00649975)
_DOUBT = 1e-5  # in half turns: over twice the polynomial's error
_LANES = 2  # neighbours vote in separate tallies, so that no sum waits for the one before it


@fused_kernel
def cell_histograms(
    images: Array, mask: Array | None, rows: Array, columns: Array, edges: Array, signed: bool, zero: Any, out: Array
) -> None:
    """Sum the gradient magnitudes of `images` (n, channels, H, W) into `out` (n, cell rows, cell columns, bins).

    `rows` and `columns` are the cells' edges, from 0; `edges` are the bins', in degrees. The strongest channel
    votes. The type of `zero` is that of the arithmetic. The two conventions are:

    - unsigned: angles from 0° to 180°, with rows growing downwards; no gradient across the image's border.
    - signed: angles from −180° to 180°, with rows growing upwards; zeros outside the image.
    """
    width, bins = columns[-1], out.shape[3]
    padded = -(-images.shape[3] // 16) * 16  # whole vectors, with no scalar remainder
    work = np.zeros((5, padded), type(zero))
    across, down, other_across, other_down, strength = work[0], work[1], work[2], work[3], work[4]
    folded = np.empty(padded, np.float32)
    slots, tally_of = np.empty(padded, np.int32), np.zeros(padded, np.int32)
    for j in range(len(columns) - 1):
        for x in range(columns[j], columns[j + 1]):
            tally_of[x] = (j * _LANES + x % _LANES) * (bins + 1)
    tallies = np.empty((len(columns) - 1) * _LANES * (bins + 1))
    for n in range(len(images)):
        for i in range(len(rows) - 1):
            tallies.fill(0.0)
            for y in range(rows[i], rows[i + 1]):
                _gradient_row(images[n, 0], y, signed, across, down)
                for channel in range(1, images.shape[1]):
                    _gradient_row(images[n, channel], y, signed, other_across, other_down)
                    _keep_stronger(other_across, other_down, across, down, strength)
                _measure(across, down, strength, folded)
                if _estimate_bins(across, down, folded, bins, signed, tally_of, slots):
                    for x in range(width):
                        if slots[x] < 0:
                            slots[x] = tally_of[x] + _exact_bin(across[x], down[x], edges, signed)
                if mask is not None:
                    for x in range(width):
                        strength[x] *= mask[y, x]
                for x in range(width):
                    tallies[np.uint32(slots[x])] += strength[x]
            for j in range(len(columns) - 1):
                first = j * _LANES * (bins + 1)
                for b in range(bins):
                    total = 0.0
                    for lane in range(_LANES):
                        total += tallies[np.uint32(first + lane * (bins + 1) + b)]
                    out[n, i, j, b] = total


@helper
def _gradient_row(image: Array, y: int, signed: bool, across: Array, down: Array) -> None:
    real = across.dtype.type
    height, width = image.shape
    for x in range(width - 2):
        across[x + 1] = real(image[y, x + 2]) - real(image[y, x])
    across[0] = real(image[y, 1]) if signed and width > 1 else 0
    across[width - 1] = -real(image[y, width - 2]) if signed and width > 1 else 0
    inside = 0 < y < height - 1
    above, below = max(y - 1, 0), min(y + 1, height - 1)
    above_weight = real(inside or (signed and y > 0))
    below_weight = real(inside or (signed and y < height - 1))
    for x in range(width):
        down[x] = below_weight * real(image[below, x]) - above_weight * real(image[above, x])


@helper
def _keep_stronger(new_across: Array, new_down: Array, across: Array, down: Array, close: Array) -> None:
    """Replace each gradient by the new one if that is stronger. Near-ties, marked in `close`, are left to hypot."""
    real = across.dtype.type
    rounding = real(8) * np.finfo(across.dtype).eps
    any_close = False
    for x in range(len(across)):
        a, d, new_a, new_d = across[x], down[x], new_across[x], new_down[x]
        old, new = a * a + d * d, new_a * new_a + new_d * new_d
        stronger = new - old > rounding * old
        is_close = (abs(new - old) <= rounding * old) & ((a != new_a) | (d != new_d))
        across[x], down[x] = (new_a if stronger else a), (new_d if stronger else d)
        close[x] = is_close
        any_close |= is_close
    if any_close:
        for x in range(len(across)):
            if close[x] and math.hypot(new_across[x], new_down[x]) > math.hypot(across[x], down[x]):
                across[x], down[x] = new_across[x], new_down[x]


@helper
def _measure(across: Array, down: Array, strength: Array, folded: Array) -> None:
    """Write each gradient's magnitude to `strength`, and its angle from the nearest axis to `folded`.

    The processor pipelines these two short loops better than one long one.
    """
    tiny = np.finfo(across.dtype).tiny
    for x in range(len(across)):
        a, d = abs(across[x]), abs(down[x])
        strength[x] = math.sqrt(a * a + d * d)
        folded[x] = (a if d > a else d) / ((d if d > a else a) + tiny)
    for x in range(len(folded)):
        square = folded[x] * folded[x]
        series = np.float32(_ATAN[4])
        for coefficient in (_ATAN[3], _ATAN[2], _ATAN[1], _ATAN[0]):
            series = series * square + np.float32(coefficient)
        folded[x] *= series


@helper
def _estimate_bins(
    across: Array, down: Array, folded: Array, bins: int, signed: bool, tally_of: Array, slots: Array
) -> bool:
    """Fill `slots` with each vote's index in the tallies, or −1 if its bin is in doubt. Returns whether any is."""
    single: Any = np.float32
    scale = single(bins / 2 if signed else bins)
    doubt = single(_DOUBT) * scale
    at_end = single(bins - 1 if signed else 0)  # where 180° belongs
    quarter, half, one = single(0.25), single(0.5), single(1)
    sign_bits = np.int32(0)
    for x in range(len(slots)):
        steepness = single(abs(down[x]) - abs(across[x]))
        from_vertical = math.copysign(quarter - math.copysign(quarter - folded[x], steepness), single(across[x]))
        upwards = math.copysign(one, single(0) - single(down[x]))
        angle = one + upwards * (half - from_vertical) if signed else half + upwards * from_vertical
        position = angle * scale + doubt
        whole = np.floor(position)
        # A multiple of 45° is either on an edge or far from one.
        margin = position - whole if (folded[x] > 0) & (steepness != 0) else one
        slot = add(tally_of[x], whole if whole < single(bins) else at_end)
        slots[x] = slot if margin >= doubt + doubt else np.int32(-1)
        sign_bits = np.int32(sign_bits | slots[x])
    return bool(sign_bits < 0)


@helper
def _exact_bin(across: float, down: float, edges: Array, signed: bool) -> int:
    """Return the bin from atan2. An angle that rounds up to the last edge gets the spare bin, which is dropped."""
    if signed:
        angle = math.atan2(0.0 - np.float64(down), np.float64(across)) * (180 / math.pi) + 180
    else:
        angle = math.atan2(np.float64(down), np.float64(across)) * (180 / math.pi) % 180
    found = 0
    for edge in edges[1:]:
        found += angle >= edge
    return found
