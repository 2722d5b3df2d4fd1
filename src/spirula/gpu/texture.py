"""`texture` on the GPU. It codes the same pixels as the CPU, and the CPU turns its counts into vectors."""

import itertools
import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from spirula.aliases import Array
from spirula.descriptors import texture_codes as codes
from spirula.descriptors import texture_color
from spirula.descriptors.cells import QUARTERS, WHOLE, Cells, Samples, scatter
from spirula.descriptors.texture import SMALLEST_SIDE, RawCounts, Texture, is_too_wide
from spirula.descriptors.texture_moments import COLOR_TEXTURE, STRUCTURE
from spirula.gpu import filters, moments
from spirula.gpu import texture_kernels as kernels
from spirula.gpu.arrays import DeviceArray
from spirula.gpu.stream import Stream
from spirula.gpu.thread_blocks import THREADS
from spirula.images.arrays import white_level
from spirula.kernels.moments import COLOR_ROWS, ROWS
from spirula.threads import in_order

# A CPU thread turns this many images' counts into vectors at once, so that NumPy's loops outweigh waits for the GIL.
_IMAGES_PER_JOIN = 24


class _Level(NamedTuple):
    """The tables of one scale. They depend on the size of an image and on its mask, but not on its pixels."""

    coded: tuple[int, int]  # how many rows and columns get a code
    mirrored: tuple[DeviceArray, DeviceArray]  # the rows and the columns that are blurred
    pitch: int  # the width of a blurred image
    starts: DeviceArray  # of each coded row, in a flat blurred image
    mask: DeviceArray
    across: DeviceArray  # the window of each coded column
    down: DeviceArray  # the window of each coded row, as offsets into a flat plane
    has_spirals: DeviceArray  # for each coded row
    boxes: DeviceArray  # each cell's first and last coded row, then column
    samples: Samples | None


def count(
    stream: Stream,
    descriptor: Texture,
    stack: DeviceArray,
    mask: Array | None,
    quartered: bool = False,
    threads: int = 1,
) -> Callable[[], Iterator[Array]]:
    """Queue the work on a stack. Returns a function that waits for it, and gives the images' vectors.

    With `quartered`, it gives those of each image's quarters too. It yields a few images at a time, because the last
    step runs on the CPU's `threads`.
    """
    cells = QUARTERS if quartered else WHOLE
    if mask is None and not is_too_wide(stack.shape[1:3]):
        shape = tuple(stack.shape[1:3])
        area = shape[0] * shape[1]
        descriptor.require_size(np.broadcast_to(0, shape), SMALLEST_SIDE, SMALLEST_SIDE)
        greys = _scales(stream, stack, descriptor.steps(shape))
        levels = stream.cached(_plan, descriptor, shape, cells)
    else:
        # The CPU crops to the mask or turns a wide image, and makes each scale of the image and its mask.
        regions = [descriptor.region(image, mask) for image in stream.get(stack)]
        image, mask, area = regions[0]
        stack = stream.put_stack([region[0] for region in regions])
        steps = descriptor.steps(image.shape)
        pyramids = (descriptor.levels_of(*region[:2], steps) for region in regions)
        greys, levels = [], []
        for level, scaled in enumerate(zip(*pyramids, strict=True)):
            scale, grey, covered = scaled[0]
            greys.append(stream.put_stack([each[1] for each in scaled]))
            levels.append(_plan_level(stream, grey.shape, covered, descriptor.cells_at(level, cells), area * scale**2))
    tally = _count_levels(stream, greys, levels, cells, descriptor.has_moments)
    if stack.ndim == 4:
        chroma, colors = _count_colors(stream, stack, mask, cells, area, descriptor.has_moments)
        tally = tally._replace(chroma=chroma, colors=colors)
    tally = tally.each(lambda array: array.reshape(*cells.shape, *array.shape[1:]))

    def join(first: int) -> Array:
        return descriptor.join_cells(tally.each(lambda array: array[:, :, first : first + _IMAGES_PER_JOIN]))

    def views() -> Iterator[Array]:
        stream.wait()
        return in_order(join, range(0, len(stack), _IMAGES_PER_JOIN), threads)

    return views


def _scaled(shape: tuple[int, ...], step: int) -> tuple[int, ...]:
    """Return the shape after shrinking by `step` half-octaves."""
    return tuple(round(side * 2 ** (-step / 2)) for side in shape)


def _scales(stream: Stream, stack: DeviceArray, steps: list[int]) -> list[DeviceArray]:
    """Return a stack of grey images at each scale, as `Texture.levels_of` makes them on the CPU."""
    grey = stream.grey(stack)
    white = 1 if grey.dtype.kind == "f" else white_level(stack.dtype) * (256 if stack.ndim == 4 else 1)
    taps = stream.cached(_resize_tables, tuple(stack.shape[1:3]), tuple(steps), 255 / white)
    levels = {0: filters.resize(stream, grey, *taps[0])}
    for step in filter(None, steps):
        levels[step] = filters.resize(stream, levels[max(step - 2, 0)], *taps[step])
    return [levels[step] for step in steps]


def _resize_tables(
    stream: Stream, shape: tuple[int, int], steps: tuple[int, ...], gain: float
) -> dict[int, list[filters.Taps]]:
    taps = {0: [filters.resize_taps(stream, shape[0], shape[0]), filters.resize_taps(stream, shape[1], shape[1], gain)]}
    for step in filter(None, steps):
        sides = zip(_scaled(shape, max(step - 2, 0)), _scaled(shape, step), strict=True)
        taps[step] = [filters.resize_taps(stream, *side) for side in sides]
    return taps


def _plan(stream: Stream, descriptor: Texture, shape: tuple[int, int], cells: Cells) -> list[_Level]:
    """Return the tables of every scale, for images of this shape that have no mask."""
    area = math.prod(shape)
    scales = {step: 2 ** (-step / 2) for step in descriptor.steps(shape)}
    return [
        _plan_level(stream, _scaled(shape, step), None, descriptor.cells_at(level, cells), area * scale**2)
        for level, (step, scale) in enumerate(scales.items())
    ]


def _plan_level(stream: Stream, shape: tuple[int, ...], mask: Array | None, cells: Cells, area: float) -> _Level:
    plan = codes.Plan(shape, area)
    strips = list(map(plan.rows, plan.strips))
    columns = slice(plan.cut, plan.cut + plan.width)
    rows = np.concatenate(strips)
    firsts = np.cumsum([0, *map(len, strips[:-1])])  # where each strip starts in `rows`
    across, down = plan.neighbourhood
    padding = codes.REACH - plan.cut
    pitch = shape[1] + 2 * padding
    # As on the CPU, a window is mirrored at the ends of its strip.
    windows = np.hstack([filters.windows(len(each), down) + first for each, first in zip(strips, firsts, strict=True)])
    edges = map(itertools.pairwise, cells.edges(shape, rows, plan.cut, plan.width))
    scattered = [plan.samples(each, cells, None if mask is None else mask[each, columns]) for each in strips]
    return _Level(
        coded=(len(rows), plan.width),
        mirrored=(
            filters.mirrored_indices(stream, shape[0], padding),
            filters.mirrored_indices(stream, shape[1], padding),
        ),
        pitch=pitch,
        starts=stream.put((rows + padding) * pitch + codes.REACH),
        mask=stream.put(np.ones((1, 1), bool) if mask is None else mask[rows, columns]),
        across=stream.put(filters.windows(plan.width, across).astype(np.uint32)),
        down=stream.put((windows * plan.width).astype(np.uint32)),
        has_spirals=stream.put(np.isin(rows, np.concatenate([each[:: plan.spiral_step] for each in strips]))),
        boxes=stream.put(np.reshape(list(itertools.product(*edges)), (-1, 4))),
        samples=moments.put_samples(stream, moments.joined(scattered, firsts)),
    )


def _count_levels(
    stream: Stream, greys: list[DeviceArray], levels: list[_Level], cells: Cells, with_moments: bool
) -> RawCounts:
    """Queue the counting at every scale. The result has one axis for the cells, and is valid after `stream.wait`."""
    regions = math.prod(cells.shape), len(greys[0]), len(levels)
    counts = stream.zeros((*regions, kernels.BINS), np.uint32)
    sums = stream.zeros((*regions, STRUCTURE.size), np.float32) if with_moments else None
    for number, (grey, level) in enumerate(zip(greys, levels, strict=True)):
        with stream.scratch():
            _count_level(stream, grey, level, number, counts, sums)
    planes = stream.fetch(counts).reshape(*regions, -1, 256)
    pooled = np.zeros((*regions, 0), np.float32) if sums is None else stream.fetch(sums)
    return RawCounts(planes[..., : kernels.SPIRALS, :], planes[..., kernels.SPIRALS, :], pooled)


def _count_level(
    stream: Stream, grey: DeviceArray, level: _Level, number: int, counts: DeviceArray, sums: DeviceArray | None
) -> None:
    shape = len(grey), *level.coded
    image = filters.blur(stream, grey, *level.mirrored), level.pitch, level.starts
    planes_shape = len(grey), kernels.AVERAGED, math.prod(level.coded)
    measured = stream.empty(planes_shape, np.float32)
    row_sums = stream.empty(planes_shape, np.float32)
    stream.launch_2d(kernels.measure_pixels, shape, *image, level.mask, measured)
    stream.launch_2d(kernels.sum_rows, shape, measured, level.across, row_sums)
    means = row_sums, level.down
    stream.launch_2d(
        kernels.count_codes, shape, *image, level.mask, *means, level.has_spirals, level.boxes, number, counts
    )
    if sums is not None and level.samples is not None:
        rows, columns, edges = level.samples
        measures = stream.empty((len(grey), ROWS, len(rows)), np.float32)
        stream.launch_1d(moments.measure_rings, len(grey) * len(rows), *image, *means, rows, columns, measures)
        moments.pool(stream, STRUCTURE, measures, edges, number, sums)


def _plan_colors(
    stream: Stream, shape: tuple[int, ...], mask: Array | None, cells: Cells, area: float
) -> tuple[Samples | None, Samples | None]:
    """Return the pixels whose chroma is counted, and those whose colour moments are taken."""
    rows = texture_color.chroma_rows(shape[0], area)
    rows = rows if mask is None or mask[rows].any() else np.arange(shape[0])
    counted = scatter(*cells.edges(shape, rows, 0, shape[1]), 1, None if mask is None else mask[rows])
    sampled = texture_color.color_samples(shape, mask, cells, area)
    return moments.put_samples(stream, counted._replace(rows=rows[counted.rows])), moments.put_samples(stream, sampled)


def _count_colors(
    stream: Stream, stack: DeviceArray, mask: Array | None, cells: Cells, area: float, with_moments: bool
) -> tuple[Array, Array | None]:
    """Queue the chroma histograms and the sums for the colour moments. Both are valid after `stream.wait`."""

    def mean_levels(pixels: Samples, step: int) -> DeviceArray:
        levels = stream.zeros((len(stack),), np.float64)
        stream.launch(kernels.mean_levels, len(stack), THREADS, stack, pixels.rows, pixels.columns, step, levels)
        return levels

    planning = tuple(stack.shape[1:3]), mask, cells, area
    regions = math.prod(cells.shape), len(stack)
    counted, sampled = stream.cached(_plan_colors, *planning) if mask is None else _plan_colors(stream, *planning)
    chroma = stream.zeros((*regions, 256), np.uint32)
    dark = texture_color.DARK
    if counted is not None:
        stream.launch(kernels.count_chroma, len(stack), THREADS, stack, *counted, mean_levels(counted, 1), dark, chroma)
    if not with_moments:
        return stream.fetch(chroma), None
    sums = stream.zeros((*regions, 1, COLOR_TEXTURE.size), np.float32)
    if sampled is not None:
        rows, columns, edges = sampled
        levels = mean_levels(sampled, texture_color.LEVEL_STEP)
        measures = stream.empty((len(stack), COLOR_ROWS, len(rows)), np.float32)
        stream.launch_1d(moments.measure_colors, len(stack) * len(rows), stack, rows, columns, levels, dark, measures)
        moments.pool(stream, COLOR_TEXTURE, measures, edges, 0, sums)
    return stream.fetch(chroma), stream.fetch(sums)[:, :, 0]
