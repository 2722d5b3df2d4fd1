"""LBP histograms on the card, from the very statements that the processor's loop is written with."""

from collections.abc import Callable, Iterator
from functools import cache
from typing import Any

import numpy as np

from spirula.aliases import Array
from spirula.descriptors.histograms import cell_edges
from spirula.descriptors.lbp import BinaryPattern
from spirula.descriptors.mappings import MappingName, bin_count, run_if_uniform, to_bins, uniform_codes
from spirula.gpu.card import Card, CardArray, add_tally, clear_tally, own_columns, own_rows
from spirula.gpu.translation import CardKernel, card_kernel
from spirula.kernels.counting import normalise_rows
from spirula.kernels.lbp import NAMESPACE, Coder
from spirula.kernels.patterns import run_label

_SHARED_BINS = 8192  # a block counts up to this many in its own fast memory
_TABLE_POINTS = 16
_UNROLLED_SAMPLES = 32  # a longer loop takes longer to compile, and gains little

# The statements never overflow their narrow types, so wider ones give the same codes, and suit the card's registers.
_NAMESPACE: dict[str, Any] = NAMESPACE | {"uint8": np.uint32, "int16": np.int32}
_NAMESPACE |= {each.__name__: each for each in (run_label, clear_tally, add_tally, own_columns, own_rows)}

# Unsigned places spare each read Numba's check for a negative index.
_SOURCE = """
def lbp_counts(images, mask, row_cells, column_cells, table, out):
    image, totals = images[cuda.blockIdx.z], out[cuda.blockIdx.z]
    {begin}
    for column in own_columns(0, len(column_cells)):
        for turn in own_rows(0, (len(row_cells) + {rows} - 1) // {rows}):
            x, y = uint32(column), {rows} * int64(uint32(turn))
            {pixels}
    {end}
"""
_PIXEL = """
            if y >= len(row_cells):
                break
            if {covered}:
                {rows}
                cell = {cell}
                {arms}
            y += 1
"""


def count(card: Card, descriptor: BinaryPattern, stack: CardArray, mask: Array | None) -> Callable[[], list[Array]]:
    """Start on a stack of images. The function that is returned gives their views, all at once."""
    coder, grid, bins = descriptor.coder, descriptor.grid, bin_count(descriptor.mapping, descriptor.coder.points)
    top, bottom, left, right = coder.margin
    descriptor.require_size(np.broadcast_to(0, stack.shape[1:3]), top + bottom + grid, left + right + grid)
    grey, sides = card.grey(stack), (stack.shape[1] - top - bottom, stack.shape[2] - left - right)
    covered = None if mask is None else card.put(mask[top:, left:])
    cells, table = card.remember(_cells, sides, grid, bins), card.remember(_table, descriptor.mapping, coder.points)
    counts = card.zeros((len(stack), descriptor.size), np.uint32)
    kernel = write_kernel(coder, grey.dtype.name, descriptor.mapping, grid, mask is not None)
    shape = len(stack), -(-sides[0] // _rows_at_once(coder)), sides[1]
    card.tile(kernel, shape, grey, table if covered is None else covered, *cells, table, counts)
    histograms = card.fetch(counts).reshape(-1, bins)

    def views() -> list[Array]:
        card.wait()
        normalise_rows(histograms, shares := np.empty(histograms.shape, np.float32))
        return [shares.reshape(len(stack), 1, -1)]

    return views


def _cells(card: Card, sides: tuple[int, int], grid: int, bins: int) -> tuple[CardArray, CardArray]:
    """For each coded row, and each coded column, its share of the place where its cell's histogram starts."""
    rows, columns = (np.arange(grid, dtype=np.uint32).repeat(np.diff(cell_edges(side, grid))) for side in sides)
    return card.put(rows * grid * bins), card.put(columns * bins)


@cache
def write_kernel(coder: Coder, pixel_type: str, mapping: MappingName, grid: int, masked: bool) -> CardKernel:
    arm_size = grid**2 * bin_count(mapping, coder.points)
    shared = len(coder.arms) * arm_size if len(coder.arms) * arm_size <= _SHARED_BINS else 0
    key = f"run_label(code, {coder.points})" if _by_run(mapping, coder.points) else "code"
    place = key if mapping == "none" else f"table[{key}]"
    lines: list[str] = []
    for arm in range(len(coder.arms)):
        lines += _code(coder, pixel_type, arm)
        lines.append(f"cuda.atomic.add(tally, cell + {arm * arm_size} + uint32({place}), 1)")
    pixel = _PIXEL.format(
        rows="; ".join(f"row{row} = image[y + {row}]" for row in coder.rows_read),
        covered="mask[y, x]" if masked else "True",
        cell="row_cells[y] + column_cells[x]" if grid > 1 else "0",
        arms=f"\n{' ' * 16}".join(lines),
    )
    source = _SOURCE.format(
        begin=f"tally = cuda.shared.array({shared}, uint32); clear_tally(tally)" if shared else "tally = totals",
        end="add_tally(tally, totals)" if shared else "",
        rows=_rows_at_once(coder),
        pixels=pixel * _rows_at_once(coder),
    )
    scope = {**_NAMESPACE, "__name__": __name__}
    exec(compile(source, __file__, "exec"), scope)
    return card_kernel(scope["lbp_counts"], source)


def _code(coder: Coder, pixel_type: str, arm: int) -> Iterator[str]:
    """The statements that compute ``code``. It is built inverted, because one instruction shifts a sign bit in."""
    kind = "uint32" if coder.points <= 32 else "uint64"
    yield f"code = {kind}(0)"
    for reads, values in reversed(list(coder.comparisons(pixel_type, arm))):
        yield from reads
        yield from (f"code = add(add(code, code), {kind}(not not_negative({value})))" for value in reversed(values))
    yield f"code = subtract({kind}({(1 << coder.points) - 1}), code)"


def _rows_at_once(coder: Coder) -> int:
    """How many rows a thread codes in one go. Written out one after another, they share their reads of the image."""
    return max(_UNROLLED_SAMPLES // (len(coder.arms) * max(coder.points, 8)), 1)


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
