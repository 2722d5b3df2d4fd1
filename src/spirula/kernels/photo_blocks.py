"""The blocks of the `photo` vector. They take only two calls, since many short ones would keep threads at the GIL.

Block n of the vector runs from `edges[n]` to the next edge. `descriptors.photo` lists them in this order.
"""

import math

import numpy as np

from spirula.aliases import Array
from spirula.kernels import photo
from spirula.kernels.compiler import helper, kernel
from spirula.kernels.dbc import fill_directional_codes
from spirula.kernels.patterns import ones_label

COLORS, COLORED_EDGES, CHANGES, FINE_U2, FINE_RIU2, FINE_PAIRS, COARSE_U2, COARSE_PAIRS = range(8)
FINE_STRENGTHS, COARSE_STRENGTHS, DBC, FINE_HOG, MIDDLE_HOG, FINE_SIGNED, COARSE_HOG, EDGE_PAIRS, POSITIONS = range(
    8, 17
)


@kernel
def count_blocks(
    fine: Array,
    middle: Array,
    coarse: Array,
    fine_covered: Array,
    middle_covered: Array,
    coarse_covered: Array,
    hsv: Array,
    ycrcb: Array,
    fine_codes: Array,
    coarse_codes: Array,
    edges: Array,
    u2: Array,
    out: Array,
) -> None:
    """Fill every block but those of HOG. The codes are the LBPs at radii 1 and 2, and `u2` gives each one's bin."""
    counts = np.zeros(len(out), np.uint32)
    fine_strength, middle_strength, coarse_strength = _strength(fine, 1), _strength(middle, 1), _strength(coarse, 1)
    changes = _strength(ycrcb.reshape(len(ycrcb), -1), 3).reshape(ycrcb.shape)
    colors, positions = counts[edges[COLORS] :][:256].reshape(16, 4, 4), counts[edges[POSITIONS] :].reshape(4, 4, 4)
    joint = counts[edges[CHANGES] :][:100].reshape(5, 5, 4)
    photo.count_colors(hsv, changes, fine_strength, middle_covered, colors, joint, positions)

    by_code = np.zeros((2, 256, 6), np.uint32)
    photo.count_patterns(fine_codes, fine_strength, fine_covered, by_code[0], counts[edges[FINE_PAIRS] :])
    photo.count_patterns(coarse_codes, coarse_strength, coarse_covered, by_code[1], counts[edges[COARSE_PAIRS] :])
    for code in range(256):
        for band in range(6):
            counts[edges[FINE_U2] + u2[code]] += by_code[0, code, band]
            counts[edges[FINE_RIU2] + 6 * ones_label(np.uint8(code), 8) + band] += by_code[0, code, band]
            counts[edges[COARSE_U2] + 3 * u2[code] + band // 2] += by_code[1, code, band]
    strengths = counts[edges[FINE_STRENGTHS] : edges[DBC]].reshape(2, 6, 6)
    photo.count_strengths(fine_strength, middle_strength, middle_covered, strengths[0])
    photo.count_strengths(middle_strength, coarse_strength, coarse_covered, strengths[1])

    height, width = middle.shape
    codes, bits = np.empty((4, height - 4, width), np.uint16), counts[edges[DBC] :][:128].reshape(4, 32)
    fill_directional_codes(middle.reshape(-1), width, 1, codes.reshape(4, -1))
    photo.count_leading_bits(codes, middle_covered, bits)

    for index in range(len(out)):
        out[index] = counts[index]
    sizes, sixteenths = np.empty(middle.shape, np.float32), np.empty(middle.shape, np.uint8)
    photo.measure_edges(middle, sizes, sixteenths)
    colored, pairs = out[edges[COLORED_EDGES] :][:144].reshape(36, 4), out[edges[EDGE_PAIRS] :][:128].reshape(2, 8, 8)
    photo.weigh_edges(hsv, sizes, sixteenths, middle_covered, colored, pairs)


@helper
def _strength(plane: Array, step: int) -> Array:
    strength = np.empty(plane.shape, np.uint8)
    photo.measure_strength(plane, step, strength)
    return strength


@kernel
def join_blocks(
    fine: Array, middle: Array, coarse: Array, edges: Array, shares: Array, out_counts: Array, out: Array
) -> None:
    """Add the flat cells of the three HOGs to the counts. Scale each block to sum to its share, and take roots."""
    total = 0.0
    for value in fine:
        total += value
    for cell in range(16):
        signed, energy = fine[36 * cell : 36 * cell + 36], 0.0
        for value in signed:
            energy += value
        for angle in range(36):
            # Half the mean cell's energy keeps a blank cell from counting as much as the others.
            out_counts[edges[FINE_HOG] + 9 * cell + angle % 18 // 2] += signed[angle] / (energy + total / 32 + 1e-20)
            out_counts[edges[FINE_SIGNED] + angle] += signed[angle]
    for index in range(len(middle)):
        out_counts[edges[MIDDLE_HOG] + index] = middle[index]
    for index in range(len(coarse)):
        out_counts[edges[COARSE_HOG] + index] = coarse[index]
    for block in range(len(shares)):
        total = 0.0
        for index in range(edges[block], edges[block + 1]):
            total += out_counts[index]
        scale = shares[block] / max(total, 1e-20)
        for index in range(edges[block], edges[block + 1]):
            out[index] = math.sqrt(out_counts[index] * scale)
