"""LBP histograms on the card, from the very statements that the processor's loop is written with."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from spirula.aliases import Array
from spirula.descriptors.histograms import cell_edges
from spirula.descriptors.lbp import BinaryPattern
from spirula.descriptors.mappings import MappingName, bin_count, run_if_uniform, to_bins, uniform_codes
from spirula.gpu.card import BLOCKS, THREADS, Card, CardArray
from spirula.gpu.translation import card_kernel
from spirula.kernels.lbp import NAMESPACE, Coder
from spirula.kernels.patterns import run_label

_SHARED_BINS = 8192  # a block counts up to this many in its own fast memory
_TABLE_POINTS = 16

# A block takes rows of one image, and its threads take columns.
_SOURCE = """
def lbp_counts(images, mask, row_cells, column_cells, table, out):
    image, totals = images[cuda.blockIdx.y], out[cuda.blockIdx.y]
    tally = {tally}
    for place in range(cuda.threadIdx.x, {shared}, cuda.blockDim.x):
        tally[place] = 0
    cuda.syncthreads()
    for y in range(cuda.blockIdx.x, len(row_cells), cuda.gridDim.x):
        {rows}
        for x in range(cuda.threadIdx.x, len(column_cells), cuda.blockDim.x):
            if {covered}:
                cell = {cell}
                {arms}
    cuda.syncthreads()
    for place in range(cuda.threadIdx.x, {shared}, cuda.blockDim.x):
        if tally[place]:
            cuda.atomic.add(totals, place, tally[place])
"""


def count(card: Card, descriptor: BinaryPattern, stack: CardArray, mask: Array | None) -> Callable[[], Array]:
    """Start on a stack of images. The function that is returned gives their views."""
    coder, grid, bins = descriptor.coder, descriptor.grid, bin_count(descriptor.mapping, descriptor.coder.points)
    top, bottom, left, right = coder.margin
    descriptor.require_size(np.broadcast_to(0, stack.shape[1:3]), top + bottom + grid, left + right + grid)
    grey, sides = card.grey(stack), (stack.shape[1] - top - bottom, stack.shape[2] - left - right)
    rows, columns = (np.arange(grid, dtype=np.int32).repeat(np.diff(cell_edges(side, grid))) for side in sides)
    covered = np.ones((1, 1), bool) if mask is None else mask[top:, left:]
    counts = card.zeros((len(stack), descriptor.size), np.uint32)
    kernel = write_kernel(coder, grey.dtype.name, descriptor.mapping, grid, mask is not None)
    tables = card.put(covered), card.put(rows * grid * bins), card.put(columns * bins)
    blocks = int(np.clip(BLOCKS // len(stack), 1, len(rows))), len(stack)
    card.launch(kernel, blocks, THREADS, grey, *tables, card.remember(_table, descriptor.mapping, coder.points), counts)

    def views() -> Array:
        histograms = card.get(counts).reshape(len(stack), -1, bins)
        shares = histograms * (1 / np.maximum(histograms.sum(axis=2, keepdims=True), 1))
        return np.asarray(shares, np.float32).reshape(len(stack), 1, -1)

    return views


@cache
def write_kernel(coder: Coder, pixel_type: str, mapping: MappingName, grid: int, masked: bool) -> Any:
    arm_size = grid**2 * bin_count(mapping, coder.points)
    shared = len(coder.arms) * arm_size if len(coder.arms) * arm_size <= _SHARED_BINS else 0
    key = f"run_label(code, {coder.points})" if _by_run(mapping, coder.points) else "code"
    place = key if mapping == "none" else f"table[{key}]"
    lines: list[str] = []
    for arm in range(len(coder.arms)):
        lines += (line for statements in coder.statements(pixel_type, arm, "code") for line in statements)
        lines.append(f"cuda.atomic.add(tally, cell + {arm * arm_size} + int32({place}), 1)")
    source = _SOURCE.format(
        tally=f"cuda.shared.array({shared}, uint32)" if shared else "totals",
        shared=shared,
        rows="; ".join(f"row{row} = image[y + {row}]" for row in coder.rows_read),
        covered="mask[y, x]" if masked else "True",
        cell="row_cells[y] + column_cells[x]" if grid > 1 else "0",
        arms=f"\n{' ' * 16}".join(lines),
    )
    scope = {**NAMESPACE, "run_label": run_label, "__name__": __name__}
    exec(compile(source, __file__, "exec"), scope)
    return card_kernel(scope["lbp_counts"])


def _by_run(mapping: MappingName, points: int) -> bool:
    """Whether a code finds its bin through its `run_label`, because a table of every code would be too long."""
    return points > _TABLE_POINTS and mapping in ("u2", "riu2")


def _table(card: Card, mapping: MappingName, points: int) -> CardArray:
    kind = np.min_scalar_type((1 << points) - 1)
    if _by_run(mapping, points):
        table, uniform = np.full(bin_count("u2", points), bin_count(mapping, points) - 1), uniform_codes(points)
        table[run_if_uniform(uniform, points)] = to_bins(uniform, mapping, points)
    else:
        table = to_bins(np.arange(1 if mapping == "none" else 1 << points, dtype=kind), mapping, points)
    return card.put(table.astype(np.int32))
