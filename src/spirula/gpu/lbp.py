"""LBP histograms on the GPU. The kernel is generated from the same statements as the CPU's, so they agree exactly."""

from collections.abc import Callable, Iterator
from functools import cache
from typing import Any

import numpy as np

from spirula.aliases import Array
from spirula.descriptors.histograms import cell_edges
from spirula.descriptors.lbp import BinaryPattern
from spirula.descriptors.mappings import MappingName, bin_count, run_if_uniform, to_bins, uniform_codes
from spirula.gpu.arrays import DeviceArray
from spirula.gpu.stream import Stream
from spirula.gpu.thread_blocks import add_tally, clear_tally, thread_columns, thread_rows
from spirula.gpu.translation import CudaKernel, cuda_kernel
from spirula.kernels.counting import normalise_rows
from spirula.kernels.lbp import NAMESPACE, Coder
from spirula.kernels.patterns import run_label

_SHARED_BINS = 8192  # With up to this many bins, each block counts in its fast shared memory.
_TABLE_POINTS = 16  # With up to this many points, a table gives every code's bin.
_UNROLLED_SAMPLES = 32  # Unrolling more takes longer to compile, and gains little.

# The statements never overflow their narrow types, so wider ones give the same codes, and suit the GPU's registers.
_NAMESPACE: dict[str, Any] = NAMESPACE | {"uint8": np.uint32, "int16": np.int32}
_NAMESPACE |= {each.__name__: each for each in (run_label, clear_tally, add_tally, thread_columns, thread_rows)}

# The indices are unsigned, so that Numba does not check each one for a negative value.
_SOURCE = """
def lbp_counts(images, mask, row_cells, column_cells, table, out):
    image, totals = images[cuda.blockIdx.z], out[cuda.blockIdx.z]
    {begin}
    for column in thread_columns(0, len(column_cells)):
        for turn in thread_rows(0, (len(row_cells) + {rows} - 1) // {rows}):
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


def count(
    stream: Stream, descriptor: BinaryPattern, stack: DeviceArray, mask: Array | None
) -> Callable[[], list[Array]]:
    """Queue the work on a stack. Returns a function that waits for it, and gives all the vectors in one array."""
    coder, grid = descriptor.coder, descriptor.grid
    bins = bin_count(descriptor.mapping, coder.points)
    top, bottom, left, right = coder.margin
    descriptor.require_size(np.broadcast_to(0, stack.shape[1:3]), top + bottom + grid, left + right + grid)
    grey = stream.grey(stack)
    sides = stack.shape[1] - top - bottom, stack.shape[2] - left - right
    covered = None if mask is None else stream.put(mask[top:, left:])
    cells = stream.cached(_cells, sides, grid, bins)
    table = stream.cached(_table, descriptor.mapping, coder.points)
    counts = stream.zeros((len(stack), descriptor.size), np.uint32)
    kernel = write_kernel(coder, grey.dtype.name, descriptor.mapping, grid, mask is not None)
    shape = len(stack), -(-sides[0] // _rows_at_once(coder)), sides[1]
    # Without a mask the kernel never reads that argument, so any array can stand in for it.
    stream.launch_2d(kernel, shape, grey, table if covered is None else covered, *cells, table, counts)
    histograms = stream.fetch(counts).reshape(-1, bins)

    def views() -> list[Array]:
        stream.wait()
        shares = np.empty(histograms.shape, np.float32)
        normalise_rows(histograms, shares)
        return [shares.reshape(len(stack), 1, -1)]

    return views


def _cells(stream: Stream, sides: tuple[int, int], grid: int, bins: int) -> tuple[DeviceArray, DeviceArray]:
    """Return an offset for each coded row and for each coded column. Their sum is where a cell's histogram starts."""
    rows, columns = (np.arange(grid, dtype=np.uint32).repeat(np.diff(cell_edges(side, grid))) for side in sides)
    return stream.put(rows * grid * bins), stream.put(columns * bins)


@cache
def write_kernel(coder: Coder, pixel_type: str, mapping: MappingName, grid: int, masked: bool) -> CudaKernel:
    """Generate the kernel that codes each pixel and counts it in its cell's histogram."""
    arm_size = grid**2 * bin_count(mapping, coder.points)
    shared = len(coder.arms) * arm_size if len(coder.arms) * arm_size <= _SHARED_BINS else 0
    key = f"run_label(code, {coder.points})" if _by_run(mapping, coder.points) else "code"
    index = key if mapping == "none" else f"table[{key}]"
    lines: list[str] = []
    for arm in range(len(coder.arms)):
        lines += _code(coder, pixel_type, arm)
        lines.append(f"cuda.atomic.add(tally, cell + {arm * arm_size} + uint32({index}), 1)")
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
    return cuda_kernel(scope["lbp_counts"], source)


def _code(coder: Coder, pixel_type: str, arm: int) -> Iterator[str]:
    """Yield the statements that compute ``code``.

    The code is built with its bits inverted and then flipped, because one instruction can shift in a sign bit.
    """
    kind = "uint32" if coder.points <= 32 else "uint64"
    yield f"code = {kind}(0)"
    for reads, values in reversed(list(coder.comparisons(pixel_type, arm))):
        yield from reads
        yield from (f"code = add(add(code, code), {kind}(not not_negative({value})))" for value in reversed(values))
    yield f"code = subtract({kind}({(1 << coder.points) - 1}), code)"


def _rows_at_once(coder: Coder) -> int:
    """Return how many rows a thread codes in one pass. They are unrolled, so that they share reads of the image."""
    return max(_UNROLLED_SAMPLES // (len(coder.arms) * max(coder.points, 8)), 1)


def _by_run(mapping: MappingName, points: int) -> bool:
    """Whether a code finds its bin through its `run_label`, because a table of every code would be too long."""
    return points > _TABLE_POINTS and mapping in ("u2", "riu2")


def _table(stream: Stream, mapping: MappingName, points: int) -> DeviceArray:
    """Return the bin of each code or, if `_by_run` holds, of each run label."""
    kind = np.min_scalar_type((1 << points) - 1)
    if _by_run(mapping, points):
        table, uniform = np.full(bin_count("u2", points), bin_count(mapping, points) - 1), uniform_codes(points)
        table[run_if_uniform(uniform, points)] = to_bins(uniform, mapping, points)
    else:
        table = to_bins(np.arange(1 if mapping == "none" else 1 << points, dtype=kind), mapping, points)
    return stream.put(table.astype(np.int32))
