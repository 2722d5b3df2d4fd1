"""`texture` on the card. It codes the same pixels as the processor, and shares its last step."""

from collections.abc import Callable, Iterator

import numpy as np

from spirula.aliases import Array
from spirula.descriptors import texture_codes as codes
from spirula.descriptors.texture import SMALLEST_SIDE, Texture
from spirula.descriptors.topology import circle_coder
from spirula.gpu import filters
from spirula.gpu import texture_kernels as kernels
from spirula.gpu.card import BLOCKS, THREADS, Card, CardArray
from spirula.images.arrays import white_level
from spirula.images.regions import cut_out
from spirula.kernels.lbp import Coder
from spirula.kernels.texture import PLANES


def count(card: Card, descriptor: Texture, stack: CardArray, mask: Array | None) -> Callable[[], Array]:
    """Start on a stack of images. The function that is returned gives their views."""
    chroma: CardArray | None = None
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
    counts = [_count_level(card, grey, covered, area * scale**2) for scale, grey, covered in levels]
    if stack.ndim == 4:
        chroma = _count_chroma(card, stack, mask, area)

    def views() -> Array:
        rings, spirals = (np.stack([card.get(each) for each in part], axis=1) for part in zip(*counts, strict=True))
        return descriptor.join(rings, spirals.sum(axis=2), None if chroma is None else card.get(chroma)[:, 0])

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


def _count_level(card: Card, grey: CardArray, mask: Array | None, area: float) -> tuple[CardArray, CardArray]:
    plan = codes.Plan(grey.shape[1:], area)
    strips = list(map(plan.rows, plan.strips))
    rows, some = np.concatenate(strips), np.concatenate([each[plan.spiral_rows] for each in strips])
    shape, padding = (len(grey), len(rows), plan.width), codes.REACH - plan.cut
    covered, fewer = (_covered(card, mask, each, plan.cut, plan.width) for each in (rows, some))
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
        card.spread(
            kernels.code_ring,
            centres.size,
            padded,
            places,
            *taps,
            ring,
            centres,
            energies,
            means,
            local_mean(energies),
            planes,
        )
    return _count(card, planes, covered), _count(card, arms, fewer)


def _count_chroma(card: Card, stack: CardArray, mask: Array | None, area: float) -> CardArray:
    rows = codes.chroma_rows(stack.shape[1], area)
    rows = rows if mask is None or mask[rows].any() else np.arange(stack.shape[1])
    covered, places = _covered(card, mask, rows, 0, stack.shape[2]), card.put(rows)
    share = codes.DARK / 3 / (len(rows) * stack.shape[2] if mask is None else np.count_nonzero(mask[rows]))
    sums, planes = card.zeros((len(stack),), np.float64), card.empty((len(stack), 1, *covered.shape), np.uint8)
    card.spread(kernels.sum_levels, len(stack) * len(rows), stack, places, covered, sums)
    card.spread(kernels.code_chroma, planes.size, stack, places, sums, share, planes)
    return _count(card, planes, covered)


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


def _covered(card: Card, mask: Array | None, rows: Array, left: int, width: int) -> CardArray:
    return card.put(
        np.ones((len(rows), width), np.uint8) if mask is None else mask[rows, left : left + width].view(np.uint8)
    )


def _box(strips: list[Array], side: int) -> filters.Taps:
    """A mean over `side` neighbours, mirrored at the ends of each strip as on the processor."""
    each = [filters.smoothing(len(strip), np.full(side, 1 / side), repeat_edge=True) for strip in strips]
    starts = np.cumsum([0, *map(len, strips[:-1])])
    places = np.hstack([taps.places + start for taps, start in zip(each, starts, strict=True)])
    return filters.Taps(places, np.hstack([taps.weights for taps in each]))


def _taps(card: Card, coder: Coder) -> tuple[CardArray, CardArray]:
    return card.put(coder.taps[0].astype(np.int32)), card.put(coder.taps[1].astype(np.float32))
