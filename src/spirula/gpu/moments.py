"""The moments of `texture` on the card. Each thread hands its own slice to the processor's functions."""

import numpy as np
from numba import cuda

from spirula.aliases import Array
from spirula.descriptors.cells import Samples
from spirula.descriptors.texture_moments import ONES, SURROUNDED_RING, Sums
from spirula.gpu.card import Card, CardArray
from spirula.gpu.filters import locate
from spirula.gpu.texture_kernels import difference
from spirula.gpu.translation import card_kernel
from spirula.kernels.moments import (
    RING_ROWS,
    WORK_ROWS,
    color_measures,
    count_kinds,
    level_measures,
    measure_ring,
    sum_products,
)


def joined(strips: list[Samples], first_rows: Array) -> Samples:
    """The samples of several strips, as those of one."""
    cells = np.concatenate([np.repeat(np.arange(len(each.edges) - 1), np.diff(each.edges)) for each in strips])
    rows = np.concatenate([each.rows + first for each, first in zip(strips, first_rows, strict=True)])
    columns, order = np.concatenate([each.columns for each in strips]), np.argsort(cells, kind="stable")
    return Samples(rows[order], columns[order], np.sum([each.edges for each in strips], axis=0))


def pool(card: Card, sums: Sums, measures: CardArray, edges: Array) -> list[CardArray]:
    """`sums.of` for each image: its products and its histograms, each with the shape (images, cells, …)."""
    regions, places = (len(measures), len(edges) - 1), card.put(edges)
    products, counts = (card.zeros((*regions, *tail), np.float32) for tail in ([len(sums.pairs)], sums.bins))
    card.spread(_sum_products, products.size, measures, card.put(sums.pairs), places, products)
    card.spread(_count_kinds, regions[0] * regions[1], measures, card.put(sums.kinds), sums.base, places, counts)
    return [products, counts.reshape(*regions, sums.bins[0] * sums.bins[1])]


@card_kernel
def measure_rings(
    padded: CardArray,
    coded_rows: CardArray,
    taps: CardArray,
    weights: CardArray,
    ring: int,
    rows: CardArray,
    columns: CardArray,
    centres: CardArray,
    means: CardArray,
    usual: CardArray,
    out: CardArray,
) -> None:
    work = cuda.local.array(WORK_ROWS, np.float32)
    for item in range(cuda.grid(1), len(out) * len(rows), cuda.gridsize(1)):
        n, sample = item // len(rows), item % len(rows)
        i, x = rows[sample], columns[sample]
        for point in range(8):
            work[RING_ROWS + point] = difference(padded[n], coded_rows[i], x, taps, weights, point)
        work[RING_ROWS + 8] = usual[n, i, x]
        measure_ring(work, 0, 1)
        for row in range(RING_ROWS):
            out[n, ring * RING_ROWS + row, sample] = work[row]
        if ring == SURROUNDED_RING:
            level_measures(centres[n, i, x : x + 1], means[n, i, x : x + 1], out[n, ONES:, sample : sample + 1])


@card_kernel
def measure_colors(
    stack: CardArray, rows: CardArray, columns: CardArray, levels: CardArray, share: float, out: CardArray
) -> None:
    for item in range(cuda.grid(1), len(out) * len(rows), cuda.gridsize(1)):
        n, at = item // len(rows), item % len(rows)
        color_measures(stack[n], rows[at : at + 1], columns[at : at + 1], levels[n] * share, out[n, :, at : at + 1])


@card_kernel
def _sum_products(measures: CardArray, pairs: CardArray, edges: CardArray, out: CardArray) -> None:
    for item in range(cuda.grid(1), out.size, cuda.gridsize(1)):
        n, cell, p = locate(item, out.shape[1], out.shape[2])
        sum_products(measures[n], pairs[p : p + 1], edges[cell : cell + 2], out[n, cell : cell + 1, p : p + 1])


@card_kernel
def _count_kinds(measures: CardArray, kinds: CardArray, base: int, edges: CardArray, out: CardArray) -> None:
    for item in range(cuda.grid(1), out.shape[0] * out.shape[1], cuda.gridsize(1)):
        n, cell = item // out.shape[1], item % out.shape[1]
        count_kinds(measures[n], kinds, base, edges[cell : cell + 2], out[n, cell : cell + 1])
