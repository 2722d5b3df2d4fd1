"""`texture` on the card. It codes the same pixels as the processor, and shares its last step."""

import itertools
import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from spirula.aliases import Array
from spirula.descriptors import texture_codes as codes
from spirula.descriptors import texture_color
from spirula.descriptors.cells import QUARTERS, WHOLE, Cells, Samples, scatter
from spirula.descriptors.texture import SMALLEST_SIDE, Tally, Texture, is_too_wide
from spirula.descriptors.texture_moments import COLOR_TEXTURE, STRUCTURE
from spirula.gpu import filters, moments
from spirula.gpu import texture_kernels as kernels
from spirula.gpu.card import THREADS, Card, CardArray
from spirula.images.arrays import white_level
from spirula.kernels.moments import COLOR_ROWS, ROWS
from spirula.threads import in_order

_JOINED_IMAGES = 24  # by a thread at once: enough that NumPy's loops outweigh the waits for Python's lock


class _Level(NamedTuple):
    """The tables of one scale. They depend on the size of an image and on its mask, but not on its pixels."""

    coded: tuple[int, int]  # rows and columns
    mirrored: tuple[CardArray, CardArray]  # the rows and the columns that are blurred
    pitch: int  # the width of a blurred image
    starts: CardArray  # of each coded row, in a flat blurred image
    mask: CardArray
    across: CardArray  # the window of each coded column
    down: CardArray  # and of each coded row, as places in a flat plane
    has_spirals: CardArray  # for each coded row
    boxes: CardArray  # each cell's first and last coded row, then column
    samples: Samples | None


def count(
    card: Card, descriptor: Texture, stack: CardArray, mask: Array | None, quartered: bool = False, threads: int = 1
) -> Callable[[], Iterator[Array]]:
    """Start on a stack of images. The function that is returned gives their views, and their quarters if asked.

    It gives a few images at a time, because the last step runs on the processor's `threads`.
    """
    cells = QUARTERS if quartered else WHOLE
    if mask is None and not is_too_wide(stack.shape[1:3]):
        shape, area = tuple(stack.shape[1:3]), stack.shape[1] * stack.shape[2]
        descriptor.require_size(np.broadcast_to(0, shape), SMALLEST_SIDE, SMALLEST_SIDE)
        greys, levels = _scales(card, stack, descriptor.steps(shape)), card.remember(_plan, descriptor, shape, cells)
    else:  # the processor cuts the region out or turns the image, and shrinks it with its mask
        regions = [descriptor.region(image, mask) for image in card.get(stack)]
        (image, mask, area), stack = regions[0], card.put_stack([region[0] for region in regions])
        greys, levels, steps = [], [], descriptor.steps(image.shape)
        for level, found in enumerate(zip(*(descriptor.levels_of(*each[:2], steps) for each in regions), strict=True)):
            scale, grey, covered = found[0]
            greys.append(card.put_stack([each[1] for each in found]))
            levels.append(_plan_level(card, grey.shape, covered, descriptor.cells_at(level, cells), area * scale**2))
    tally = _count_levels(card, greys, levels, cells, descriptor.has_moments)
    if stack.ndim == 4:
        chroma, colors = _count_colors(card, stack, mask, cells, area, descriptor.has_moments)
        tally = tally._replace(chroma=chroma, colors=colors)
    tally = tally.each(lambda array: array.reshape(*cells.shape, *array.shape[1:]))

    def join(first: int) -> Array:
        return descriptor.join_cells(tally.each(lambda array: array[:, :, first : first + _JOINED_IMAGES]))

    def views() -> Iterator[Array]:
        card.wait()
        return in_order(join, range(0, len(stack), _JOINED_IMAGES), threads)

    return views


def _scaled(shape: tuple[int, ...], step: int) -> tuple[int, ...]:
    return tuple(round(side * 2 ** (-step / 2)) for side in shape)


def _scales(card: Card, stack: CardArray, steps: list[int]) -> list[CardArray]:
    """`Texture.levels_of` for each image."""
    grey = card.grey(stack)
    white = 1 if grey.dtype.kind == "f" else white_level(stack.dtype) * (256 if stack.ndim == 4 else 1)
    taps = card.remember(_resizings, tuple(stack.shape[1:3]), tuple(steps), 255 / white)
    levels = {0: filters.resize(card, grey, *taps[0])}
    for step in filter(None, steps):
        levels[step] = filters.resize(card, levels[max(step - 2, 0)], *taps[step])
    return [levels[step] for step in steps]


def _resizings(
    card: Card, shape: tuple[int, int], steps: tuple[int, ...], gain: float
) -> dict[int, list[filters.Taps]]:
    taps = {0: [filters.resizing(card, shape[0], shape[0]), filters.resizing(card, shape[1], shape[1], gain)]}
    for step in filter(None, steps):
        sides = zip(_scaled(shape, max(step - 2, 0)), _scaled(shape, step), strict=True)
        taps[step] = [filters.resizing(card, *side) for side in sides]
    return taps


def _plan(card: Card, descriptor: Texture, shape: tuple[int, int], cells: Cells) -> list[_Level]:
    area, scales = math.prod(shape), {step: 2 ** (-step / 2) for step in descriptor.steps(shape)}
    return [
        _plan_level(card, _scaled(shape, step), None, descriptor.cells_at(level, cells), area * scale**2)
        for level, (step, scale) in enumerate(scales.items())
    ]


def _plan_level(card: Card, shape: tuple[int, ...], mask: Array | None, cells: Cells, area: float) -> _Level:
    plan = codes.Plan(shape, area)
    strips, columns = list(map(plan.rows, plan.strips)), slice(plan.cut, plan.cut + plan.width)
    rows, firsts = np.concatenate(strips), np.cumsum([0, *map(len, strips[:-1])])
    padding, (across, down) = codes.REACH - plan.cut, plan.neighbourhood
    pitch = shape[1] + 2 * padding
    # As on the processor, a window is mirrored at the ends of its strip.
    windows = np.hstack([filters.windows(len(each), down) + first for each, first in zip(strips, firsts, strict=True)])
    edges = map(itertools.pairwise, cells.edges(shape, rows, plan.cut, plan.width))
    scattered = [plan.samples(each, cells, None if mask is None else mask[each, columns]) for each in strips]
    return _Level(
        coded=(len(rows), plan.width),
        mirrored=(filters.mirroring(card, shape[0], padding), filters.mirroring(card, shape[1], padding)),
        pitch=pitch,
        starts=card.put((rows + padding) * pitch + codes.REACH),
        mask=card.put(np.ones((1, 1), bool) if mask is None else mask[rows, columns]),
        across=card.put(filters.windows(plan.width, across).astype(np.uint32)),
        down=card.put((windows * plan.width).astype(np.uint32)),
        has_spirals=card.put(np.isin(rows, np.concatenate([each[:: plan.spiral_step] for each in strips]))),
        boxes=card.put(np.reshape(list(itertools.product(*edges)), (-1, 4))),
        samples=moments.put_samples(card, moments.joined(scattered, firsts)),
    )


def _count_levels(card: Card, greys: list[CardArray], levels: list[_Level], cells: Cells, with_moments: bool) -> Tally:
    """Its arrays have one axis for the cells, and are still on their way to the host."""
    regions = math.prod(cells.shape), len(greys[0]), len(levels)
    counts = card.zeros((*regions, kernels.BINS), np.uint32)
    sums = card.zeros((*regions, STRUCTURE.size), np.float32) if with_moments else None
    for number, (grey, level) in enumerate(zip(greys, levels, strict=True)):
        with card.scratch():
            _count_level(card, grey, level, number, counts, sums)
    planes = card.fetch(counts).reshape(*regions, -1, 256)
    pooled = np.zeros((*regions, 0), np.float32) if sums is None else card.fetch(sums)
    return Tally(planes[..., : kernels.SPIRALS, :], planes[..., kernels.SPIRALS, :], pooled)


def _count_level(
    card: Card, grey: CardArray, level: _Level, number: int, counts: CardArray, sums: CardArray | None
) -> None:
    shape, image = (len(grey), *level.coded), (filters.blur(card, grey, *level.mirrored), level.pitch, level.starts)
    measured, row_sums = (card.empty((len(grey), kernels.AVERAGED, math.prod(level.coded)), np.float32) for _ in "ab")
    card.tile(kernels.measure_pixels, shape, *image, level.mask, measured)
    card.tile(kernels.sum_rows, shape, measured, level.across, row_sums)
    means = row_sums, level.down
    card.tile(kernels.count_codes, shape, *image, level.mask, *means, level.has_spirals, level.boxes, number, counts)
    if sums is not None and level.samples is not None:
        rows, columns, edges = level.samples
        measures = card.empty((len(grey), ROWS, len(rows)), np.float32)
        card.spread(moments.measure_rings, len(grey) * len(rows), *image, *means, rows, columns, measures)
        moments.pool(card, STRUCTURE, measures, edges, number, sums)


def _plan_colors(
    card: Card, shape: tuple[int, ...], mask: Array | None, cells: Cells, area: float
) -> tuple[Samples | None, Samples | None]:
    """The pixels whose chroma is counted, and those whose moments are taken."""
    rows = texture_color.chroma_rows(shape[0], area)
    rows = rows if mask is None or mask[rows].any() else np.arange(shape[0])
    counted = scatter(*cells.edges(shape, rows, 0, shape[1]), 1, None if mask is None else mask[rows])
    sampled = texture_color.color_samples(shape, mask, cells, area)
    return moments.put_samples(card, counted._replace(rows=rows[counted.rows])), moments.put_samples(card, sampled)


def _count_colors(
    card: Card, stack: CardArray, mask: Array | None, cells: Cells, area: float, with_moments: bool
) -> tuple[Array, Array | None]:
    def mean_levels(pixels: Samples, step: int) -> CardArray:
        levels = card.zeros((len(stack),), np.float64)
        card.launch(kernels.mean_levels, len(stack), THREADS, stack, pixels.rows, pixels.columns, step, levels)
        return levels

    planning, regions = (tuple(stack.shape[1:3]), mask, cells, area), (math.prod(cells.shape), len(stack))
    counted, sampled = card.remember(_plan_colors, *planning) if mask is None else _plan_colors(card, *planning)
    chroma, dark = card.zeros((*regions, 256), np.uint32), texture_color.DARK
    if counted is not None:
        card.launch(kernels.count_chroma, len(stack), THREADS, stack, *counted, mean_levels(counted, 1), dark, chroma)
    if not with_moments:
        return card.fetch(chroma), None
    sums = card.zeros((*regions, 1, COLOR_TEXTURE.size), np.float32)
    if sampled is not None:
        (rows, columns, edges), levels = sampled, mean_levels(sampled, texture_color.LEVEL_STEP)
        measures = card.empty((len(stack), COLOR_ROWS, len(rows)), np.float32)
        card.spread(moments.measure_colors, len(stack) * len(rows), stack, rows, columns, levels, dark, measures)
        moments.pool(card, COLOR_TEXTURE, measures, edges, 0, sums)
    return card.fetch(chroma), card.fetch(sums)[:, :, 0]
