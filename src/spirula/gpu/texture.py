"""`texture` on the card. It codes the same pixels as the processor, and shares its last step."""

import itertools
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from spirula.aliases import Array
from spirula.descriptors import texture_codes as codes
from spirula.descriptors import texture_color
from spirula.descriptors.cells import QUARTERS, WHOLE, Cells, in_cells
from spirula.descriptors.texture import SMALLEST_SIDE, Tally, Texture
from spirula.descriptors.texture_moments import COLOR_TEXTURE, ROWS, STRUCTURE
from spirula.descriptors.topology import circle_coder
from spirula.gpu import filters, moments
from spirula.gpu import texture_kernels as kernels
from spirula.gpu.card import BLOCKS, THREADS, Card, CardArray
from spirula.images.arrays import white_level
from spirula.images.regions import cut_out
from spirula.kernels.lbp import Coder
from spirula.kernels.moments import COLOR_ROWS
from spirula.kernels.texture import PLANES


class _Pending(NamedTuple):
    """Results that are still on the card."""

    counts: list[list[CardArray]]  # for each kind of plane and each cell, of shape (images, planes, 256)
    sums: list[CardArray]  # pieces of shape (images, cells, …), or none


def count(
    card: Card, descriptor: Texture, stack: CardArray, mask: Array | None, quartered: bool = False
) -> Callable[[], list[Array]]:
    """Start on a stack of images. The function that is returned gives their views, and their quarters if asked."""
    if mask is None:
        shape, area = stack.shape[1:3], stack.shape[1] * stack.shape[2]
        levels = _levels(card, stack, descriptor.steps(shape))
    else:  # the processor cuts the region out, and shrinks it with its mask
        image, mask = cut_out(card.get(stack)[0], mask)
        shape, stack = image.shape[:2], card.put(image[np.newaxis])
        area = shape[0] * shape[1] if mask is None else int(np.count_nonzero(mask))
        found = descriptor.levels_of(image, mask, descriptor.steps(shape))
        levels = ((scale, card.put(grey[np.newaxis]), covered) for scale, grey, covered in found)
    descriptor.require_size(np.broadcast_to(0, shape), SMALLEST_SIDE, SMALLEST_SIDE)
    cells = QUARTERS if quartered else WHOLE
    pending = [
        _count_level(card, grey, covered, descriptor.cells_at(level, cells), area * scale**2, descriptor.has_moments)
        for level, (scale, grey, covered) in enumerate(levels)
    ]
    colors = _count_colors(card, stack, mask, cells, area, descriptor.has_moments) if stack.ndim == 4 else None

    def fetch(found: _Pending) -> list[Array]:
        """The counts, and then the sums, each with the axes (cell rows, cell columns, images, …)."""
        arrays = [np.stack([card.get(cell) for cell in kind]) for kind in found.counts]
        sums = [np.zeros((len(stack), len(arrays[0]), 0), np.float32), *map(card.get, found.sums)]
        arrays.append(np.concatenate(sums, axis=2).swapaxes(0, 1))
        side = round(len(arrays[0]) ** 0.5)
        return [in_cells(each.reshape(side, side, *each.shape[1:]), cells) for each in arrays]

    def views() -> list[Array]:
        rings, spirals, sums = (np.stack(each, axis=3) for each in zip(*map(fetch, pending), strict=True))
        tally = Tally(rings, spirals.sum(axis=4, dtype=np.uint32), sums)
        if colors is not None:
            chroma, sums = fetch(colors)
            tally = tally._replace(chroma=chroma[:, :, :, 0], colors=sums if descriptor.has_moments else None)
        return list(descriptor.join_cells(tally))

    return views


def _levels(card: Card, stack: CardArray, steps: list[int]) -> Iterator[tuple[float, CardArray, Array | None]]:
    grey, (height, width) = card.grey(stack), stack.shape[1:3]
    white = 1 if grey.dtype.kind == "f" else white_level(stack.dtype) * (256 if stack.ndim == 4 else 1)
    scaling = filters.smoothing(height, np.ones(1)), filters.smoothing(width, np.array([255 / white]))
    levels = {0: filters.apply(card, grey, *scaling)}
    for step in steps:
        scale, source = 2 ** (-step / 2), levels[max(step - 2, 0)]
        if step:
            taps = map(filters.resizing, source.shape[1:], (round(height * scale), round(width * scale)))
            levels[step] = filters.apply(card, source, *taps)
        yield scale, levels[step], None


def _count_level(
    card: Card, grey: CardArray, mask: Array | None, cells: Cells, area: float, with_moments: bool
) -> _Pending:
    plan = codes.Plan(grey.shape[1:], area)
    strips = list(map(plan.rows, plan.strips))
    rows, some = np.concatenate(strips), np.concatenate([each[plan.spiral_rows] for each in strips])
    shape, padding = (len(grey), len(rows), plan.width), codes.REACH - plan.cut
    covered = card.put(_covered(mask, rows, plan.cut, plan.width))
    scattered = [plan.samples(each, cells, _covered(mask, each, plan.cut, plan.width).view(bool)) for each in strips]
    samples = moments.joined(scattered, np.cumsum([0, *map(len, strips[:-1])]))
    is_sampled = with_moments and len(samples.rows) > 0
    measures = card.empty((len(grey), ROWS, max(len(samples.rows), 1)), np.float32)
    window = [_box(strips, plan.neighbourhood[1]), _box([np.arange(plan.width)], plan.neighbourhood[0])]
    shares = None if mask is None else filters.apply(card, covered.reshape(1, *shape[1:]), *window)

    def local_mean(values: CardArray) -> CardArray:
        if shares is None:
            return filters.apply(card, values, *window)
        card.spread(kernels.cover, values.size, values, covered, weighted := card.empty(shape, np.float32))
        card.spread(kernels.divide, values.size, shares, means := filters.apply(card, weighted, *window))
        return means

    planes, places = card.empty((shape[0], PLANES, *shape[1:]), np.uint8), card.put(rows + padding)
    for ring, (radius, sigma) in enumerate(codes.RINGS):
        blur = codes.gaussian(sigma) if sigma else np.ones(1)
        padded = filters.apply(card, grey, *(filters.smoothing(side, blur, padding) for side in grey.shape[1:]))
        centres, energies, taps = (
            card.empty(shape, np.float32),
            card.empty(shape, np.float32),
            _taps(card, circle_coder(8, radius, codes.REACH)),
        )
        card.spread(kernels.measure_ring, centres.size, padded, places, *taps, centres, energies)
        if ring == 0:
            means, arms = (
                local_mean(centres),
                card.empty((shape[0], codes.SPIRAL_ARMS, len(some), plan.width), np.uint8),
            )
            card.spread(
                kernels.code_arms, arms.size, padded, card.put(some + padding), *_taps(card, codes.spiral_coder()), arms
            )
        usual = local_mean(energies)
        card.spread(
            kernels.code_ring, centres.size, padded, places, *taps, ring, centres, energies, means, usual, planes
        )
        if is_sampled:
            where, total = map(card.put, samples[:2]), len(grey) * len(samples.rows)
            card.spread(
                moments.measure_rings, total, padded, places, *taps, ring, *where, centres, means, usual, measures
            )
    counts = [
        _count_cells(
            card, coded, _covered(mask, each, plan.cut, plan.width), cells.edges(plan.shape, each, plan.cut, plan.width)
        )
        for coded, each in ((planes, rows), (arms, some))
    ]
    return _Pending(counts, moments.pool(card, STRUCTURE, measures, samples.edges) if with_moments else [])


def _count_colors(
    card: Card, stack: CardArray, mask: Array | None, cells: Cells, area: float, with_moments: bool
) -> _Pending:
    shape, rows = stack.shape[1:3], texture_color.chroma_rows(stack.shape[1], area)
    rows = rows if mask is None or mask[rows].any() else np.arange(shape[0])
    covered, places = _covered(mask, rows, 0, shape[1]), card.put(rows)
    share = texture_color.DARK / 3 / np.count_nonzero(covered)
    levels, planes = card.zeros((len(stack),), np.float64), card.empty((len(stack), 1, *covered.shape), np.uint8)
    card.spread(kernels.sum_levels, len(stack) * len(rows), stack, places, card.put(covered), levels)
    card.spread(kernels.code_chroma, planes.size, stack, places, levels, share, planes)
    counts = [_count_cells(card, planes, covered, cells.edges(shape, rows, 0, shape[1]))]
    if not with_moments:
        return _Pending(counts, [])
    samples = texture_color.color_samples(shape, mask, cells, area)
    measures = card.empty((len(stack), COLOR_ROWS, max(len(samples.rows), 1)), np.float32)
    if total := len(stack) * len(samples.rows):
        card.spread(moments.measure_colors, total, stack, *map(card.put, samples[:2]), levels, share, measures)
    return _Pending(counts, moments.pool(card, COLOR_TEXTURE, measures, samples.edges))


def _count_cells(card: Card, planes: CardArray, covered: Array, edges: tuple[Array, Array]) -> list[CardArray]:
    counts = []
    for down, across in itertools.product(*map(itertools.pairwise, edges)):
        inside, cell = np.zeros_like(covered), (slice(*down), slice(*across))
        inside[cell] = covered[cell]
        counts.append(_count(card, planes, card.put(inside)))
    return counts


def _count(card: Card, planes: CardArray, covered: CardArray) -> CardArray:
    counts, count = card.zeros((*planes.shape[:2], 256), np.uint32), planes.shape[0] * planes.shape[1]
    blocks = int(np.clip(BLOCKS // count, 1, planes.shape[2])), count
    card.launch(
        kernels.count_planes,
        blocks,
        THREADS,
        planes.reshape(count, *covered.shape),
        covered,
        counts.reshape(count, 256),
    )
    return counts


def _covered(mask: Array | None, rows: Array, left: int, width: int) -> Array:
    return np.ones((len(rows), width), np.uint8) if mask is None else mask[rows, left : left + width].view(np.uint8)


def _box(strips: list[Array], side: int) -> filters.Taps:
    """A mean over `side` neighbours, mirrored at the ends of each strip as on the processor."""
    each = [filters.smoothing(len(strip), np.full(side, 1 / side), repeat_edge=True) for strip in strips]
    starts = np.cumsum([0, *map(len, strips[:-1])])
    places = np.hstack([taps.places + start for taps, start in zip(each, starts, strict=True)])
    return filters.Taps(places, np.hstack([taps.weights for taps in each]))


def _taps(card: Card, coder: Coder) -> tuple[CardArray, CardArray]:
    return card.put(coder.taps[0].astype(np.int32)), card.put(coder.taps[1].astype(np.float32))
