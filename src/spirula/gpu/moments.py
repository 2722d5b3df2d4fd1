"""The moments of `texture` on the card. Each thread hands its own slice to the processor's functions.

Measures have the shape (images, samples, rows), so that threads which sum different products read the same memory.
"""

import numpy as np
from numba import cuda

from spirula.aliases import Array
from spirula.descriptors.cells import Samples
from spirula.descriptors.texture_moments import ONES, SURROUNDED_RING, Sums
from spirula.gpu.card import Card, CardArray
from spirula.gpu.filters import BLURS
from spirula.gpu.texture_kernels import AVERAGED, LEVEL, local_means, ring_differences
from spirula.gpu.translation import as_row, card_kernel
from spirula.kernels.moments import (
    RING_ROWS,
    WORK_ROWS,
    color_measures,
    joint_kind,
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


def put_samples(card: Card, samples: Samples) -> Samples | None:
    if not len(samples.rows):
        return None
    rows, columns = (card.put(each.astype(np.uint32)) for each in samples[:2])
    return Samples(rows, columns, card.put(samples.edges))


def pool(card: Card, sums: Sums, measures: CardArray, edges: CardArray, level: int, out: CardArray) -> None:
    """Add `sums.of` each image to `out` (cells, images, levels, sums)."""
    pairs, kinds = card.remember(_tables, sums)
    regions = len(measures) * (len(edges) - 1)
    card.spread(_sum_products, regions * ((len(pairs) + 1) // 2), measures, pairs, edges, level, out)
    samples = len(measures) * measures.shape[1]
    card.spread(_count_kinds, samples, measures, kinds, sums.base, len(pairs), edges, level, out)


def _tables(card: Card, sums: Sums) -> tuple[CardArray, CardArray]:
    return card.put(sums.pairs), card.put(sums.kinds)


@card_kernel
def measure_rings(
    blurred: CardArray,
    pitch: int,
    starts: CardArray,
    row_sums: CardArray,
    windows: CardArray,
    rows: CardArray,
    columns: CardArray,
    out: CardArray,
) -> None:
    work, means = cuda.local.array(WORK_ROWS, np.float32), cuda.local.array(AVERAGED, np.float32)
    for item in range(cuda.grid(1), len(out) * len(rows), cuda.gridsize(1)):
        n, sample = divmod(item, len(rows))
        i, x, measures = rows[sample], columns[sample], out[n, sample]
        centre = starts[i] + x
        local_means(row_sums[n], windows, i, x, means)
        for ring in range(BLURS):
            found = ring_differences(blurred[n, ring], centre, pitch, ring)
            for point in range(8):
                work[RING_ROWS + point] = found[point]
            work[RING_ROWS + 8] = means[ring]
            measure_ring(work, 0, 1)
            for row in range(RING_ROWS):
                measures[ring * RING_ROWS + row] = work[row]
        level = as_row(blurred[n, SURROUNDED_RING, centre])
        level_measures(level, as_row(means[LEVEL]), out[n, sample : sample + 1, ONES:].T)


@card_kernel
def measure_colors(
    stack: CardArray, rows: CardArray, columns: CardArray, levels: CardArray, dark: float, out: CardArray
) -> None:
    for item in range(cuda.grid(1), len(out) * len(rows), cuda.gridsize(1)):
        n, at = divmod(item, len(rows))
        color_measures(stack[n], as_row(rows[at]), as_row(columns[at]), dark * levels[n], out[n, at : at + 1].T)


@card_kernel
def _sum_products(measures: CardArray, pairs: CardArray, edges: CardArray, level: int, out: CardArray) -> None:
    cells, shares = len(edges) - 1, (len(pairs) + 1) // 2  # the processor's loop takes two pairs at once
    for item in range(cuda.grid(1), len(measures) * cells * shares, cuda.gridsize(1)):
        region, share = divmod(item, shares)
        (n, cell), own = divmod(region, cells), slice(2 * share, 2 * share + 2)
        sum_products(measures[n].T, pairs[own], edges[cell : cell + 2], out[cell : cell + 1, n, level, own])


@card_kernel
def _count_kinds(
    measures: CardArray, kinds: CardArray, base: int, first: int, edges: CardArray, level: int, out: CardArray
) -> None:
    """The histograms fill `out` from `first` on."""
    samples, bins = measures.shape[1], (out.shape[3] - first) // len(kinds)
    for item in range(cuda.grid(1), len(measures) * samples, cuda.gridsize(1)):
        (n, sample), cell = divmod(item, samples), 0
        while sample >= edges[cell + 1]:
            cell += 1
        for histogram in range(len(kinds)):
            kind = joint_kind(measures[n].T, kinds[histogram], base, sample)
            cuda.atomic.add(out[cell, n, level], first + histogram * bins + kind, 1)
