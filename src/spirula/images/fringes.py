"""Lossy compression and soft brushes leave fringes in a mask. Each of their pixels goes to a paint that lies beside it.

A picture is given here as its distinct `colors`, and each pixel's place among them in `numbers`. The paints are
found in the cores of the marks, where the picture differs most from its canvas.
"""

import itertools
from typing import NamedTuple

import cv2
import numpy as np

from spirula.aliases import Array

NEAR = 24  # levels of 255, within which two colours are one
FEW_COLORS = 4  # a lossless file with no more than these has no fringes
_MOST_PAINTS = 64
_BESIDE, _REACH = 4, 16  # pixels from a core: to the end of its fringe, and to that of a very soft brush
_FEWEST_PIXELS = 8  # in the cores of a paint that is nowhere flat
_CORE = 0.75  # of the greatest strength nearby
_CHANCE = 0.005  # the share of a colour's pixels that may be flat without its being a paint
_THIN, _WIDE, _FLAT = range(3)  # How well a core shows its paint: perhaps faded, perhaps dulled, or exactly.
_CROSS = cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3))


class Paints(NamedTuple):
    colors: Array  # in the order of their red, green and blue
    numbers: Array
    dulled: bool = False  # whether some marks are too narrow to show their colour exactly
    doubt: str | None = None  # why the paints cannot be told apart, though it is plain what is painted


class _Shade(NamedTuple):
    """The cores that have nearly one colour."""

    color: Array
    kind: int
    cores: Array  # their places in the flattened picture


def has_fringes(count: int, numbers: Array) -> bool:
    """Whether most of a picture's `count` colours are found only between others."""
    if count <= FEW_COLORS or min(numbers.shape) < 3:
        return False
    centre = numbers[1:-1, 1:-1]
    is_meant = np.bincount(centre[is_flat(numbers)], minlength=count) > 0
    if 2 * np.count_nonzero(is_meant) <= count:
        # A hard pen may be too thin to be flat, but it has one flat colour on both sides.
        around = numbers[1:-1, :-2], numbers[1:-1, 2:], numbers[:-2, 1:-1], numbers[2:, 1:-1]
        lowest, highest = np.minimum.reduce([centre, *around]), np.maximum.reduce([centre, *around])
        plain = np.logical_and.reduce([(each == lowest) | (each == highest) for each in (centre, *around)])
        plain &= is_meant[lowest] | is_meant[highest]
        is_meant |= np.bincount(centre[plain], minlength=count) > 2 * np.bincount(centre[~plain], minlength=count)
    return bool(2 * np.count_nonzero(is_meant) <= count)


def without_fringes(colors: Array, numbers: Array, lossy: bool, opacity: Array | None = None) -> Paints:
    """The colours that were meant, and each pixel's place among them.

    A layer has no canvas. Its `opacity` is in bytes, and the places of its clear pixels mean nothing.
    """
    picture = np.broadcast_to(colors, (len(colors), 3)).astype(np.uint8).take(numbers, axis=0)
    counts = np.bincount(numbers.ravel(), minlength=len(colors))
    if opacity is None:
        # A mask that is soft throughout has no common colour, and rises from its darkest.
        canvas = _commonest(colors, counts if counts.max() > 0.03 * numbers.size else -colors.sum(axis=1))
        strength = np.abs(colors - canvas).max(axis=1).astype(np.uint8).take(numbers)
    else:
        canvas, strength = None, np.where(opacity > 0, np.maximum(opacity, 2 * NEAR + 1), 0).astype(np.uint8)
    flat = np.pad(is_flat(numbers), 1) if min(numbers.shape) > 2 else np.zeros(numbers.shape, bool)
    if lossy and colors.shape[1] > 1:  # Colours bleed in compression, which leaves small flat patches of any.
        flat = _least(flat.view(np.uint8), 5) > 0
    # A gentle slope is flat here and there by chance.
    flat &= (np.bincount(numbers[flat], minlength=len(colors)) > _CHANCE * counts).take(numbers)
    shades = _without_blends(_shades(picture, strength, flat), canvas, numbers.shape)
    paints, seeds, doubt = _paints(shades, canvas)
    found = [paint.color for paint in paints] + ([] if canvas is None else [np.broadcast_to(canvas, 3)])
    if not found:  # The layer has only specks.
        return Paints(colors[np.bincount(numbers[strength > 0]).argmax()][np.newaxis], np.zeros_like(numbers))
    if colors.shape[1] == 1 and [paint.kind for paint in paints] == [_THIN]:
        found[0] = picture.reshape(-1, 3)[strength.argmax()]  # A soft mask comes nearest to its paint at its peak.
    if lossy and len(paints) > 1:  # A weak paint has few cores among stronger ones, but it has patches.
        for number, paint in enumerate(paints):
            is_near = (np.abs(colors - paint.color).max(axis=1) < NEAR).view(np.uint8).take(numbers)
            seeds[number] = np.concatenate([seeds[number], np.flatnonzero(cv2.erode(is_near, _CROSS))])
    places = _spread(colors, numbers, found, seeds)
    meant, order = np.unique(np.array(found)[:, : colors.shape[1]], axis=0, return_inverse=True)
    return Paints(meant, order.astype(np.uint8).take(places), any(paint.kind != _FLAT for paint in paints), doubt)


def dulled_gap(seen: Array, paint: Array) -> float:
    """How far a colour is from any that JPEG makes of `paint` in a narrow stroke, which keeps its brightness and hue.

    >>> dulled_gap(np.array([183, 30, 30]), np.array([255, 0, 0])) < 2
    True
    """
    return float(np.abs(_dulled(paint) - seen).max(axis=-1).min())


def is_flat(plane: Array) -> Array:
    """For each pixel within the border, whether its four neighbours equal it."""
    centre = plane[1:-1, 1:-1]
    across = (centre == plane[1:-1, :-2]) & (centre == plane[1:-1, 2:])
    return np.asarray(across & (centre == plane[:-2, 1:-1]) & (centre == plane[2:, 1:-1]))


def _shades(picture: Array, strength: Array, flat: Array) -> list[_Shade]:
    """The colours of the cores, with the commonest first."""
    is_peak = (strength >= np.float32(_CORE) * _most(strength, 7)) & (strength > _most(strength, 2 * _REACH + 1) // 3)
    flat = flat & (strength > NEAR)
    core = ((is_peak & (strength > 1.5 * NEAR)) | flat).view(np.uint8)
    # A blurred line never reaches its paint's colour, and its sides are gentle for its width.
    inner = cv2.erode(core, _CROSS)
    is_wide = (inner > 0) & (_least(strength, 5) < strength // 3)
    is_wide |= (cv2.erode(inner, _CROSS) > 0) & (_least(strength, 7) < strength // 3)
    skipped = _least(flat.view(np.uint8), 9)
    skipped[::4, ::4] = 0  # A few pixels can stand for the inside of a large patch.
    cores = np.flatnonzero(core > skipped)
    kinds = np.where(flat.ravel()[cores], _FLAT, is_wide.ravel()[cores])
    # The mean of the cores nearby is free of the noise of compression and dithering.
    sums = cv2.boxFilter(picture * core[..., np.newaxis], cv2.CV_16U, (9, 9), normalize=False).reshape(-1, 3)[cores]
    means = sums // cv2.boxFilter(core, -1, (9, 9), normalize=False).ravel()[cores, np.newaxis]
    own = picture.reshape(-1, 3)[cores]
    seen = np.where((kinds == _FLAT)[:, np.newaxis], own, means).astype(np.int16)
    cells = (seen >> 3) @ np.array([1 << 10, 1 << 5, 1])
    counts = np.bincount(cells, minlength=1 << 15)
    middles = np.indices((32, 32, 32)).reshape(3, -1).T * 8 + 4
    shades: list[_Shade] = []
    while counts.any() and len(shades) < 4 * _MOST_PAINTS:
        used = np.flatnonzero(counts)
        taken = np.zeros(len(counts), bool)
        taken[used] = np.abs(middles[used] - middles[counts.argmax()]).max(axis=1) <= NEAR
        members, counts[taken] = np.flatnonzero(taken[cells]), 0
        # The ends and crossings of thin strokes are wider than the rest, and prove nothing.
        kind = int(np.quantile(kinds[members], 0.85, method="lower"))
        surest = members[kinds[members] >= kind]
        surest = surest[:: len(surest) // 4096 + 1]
        if kind == _FLAT:
            shades.append(_Shade(_commonest(*np.unique(own[surest], axis=0, return_counts=True)), kind, cores[members]))
        elif len(members) >= _FEWEST_PIXELS:
            shades.append(_Shade(np.median(own[surest], axis=0).astype(int), kind, cores[members]))
    return sorted(shades, key=lambda shade: (shade.kind != _FLAT, -len(shade.cores)))


def _without_blends(shades: list[_Shade], canvas: Array | None, shape: tuple[int, ...]) -> list[_Shade]:
    """Where strokes end, meet or cross, there are mixtures of the commoner shades that lie beside them."""
    kept: list[_Shade] = []
    taken = np.zeros(shape, np.uint8)
    for shade in shades:
        if shade.kind != _FLAT and kept and _most(taken, 2 * _BESIDE + 1).ravel()[shade.cores].mean() > 0.5:
            ends = np.array([each.color for each in kept])
            mixtures = _between(ends[:, np.newaxis], ends, 0, 5)
            is_speck = 30 * len(shade.cores) < np.count_nonzero(taken)
            if is_speck or np.abs(_faded(mixtures, canvas, 0) - shade.color).max(axis=-1).min() < 2 * NEAR:
                continue
        if len(kept) < _MOST_PAINTS:
            kept.append(shade)
            taken.ravel()[shade.cores] = 1
    return kept


def _paints(shades: list[_Shade], canvas: Array | None) -> tuple[list[_Shade], list[Array], str | None]:
    """The shades that are no weaker form of another, the cores that surely belong to each, and any doubt."""

    def gap(shade: _Shade, paint: _Shade, thinnest: float = 0.2) -> float:
        forms = paint.color if shade.kind == _FLAT else _dulled(paint.color)
        faintest = thinnest if shade.kind == _THIN else 1
        return float(np.abs(_faded(forms, canvas, faintest) - shade.color).max(axis=-1).min())

    def vividness(shade: _Shade) -> float:
        return float(np.ptp(shade.color) + (0 if canvas is None else np.linalg.norm(shade.color - canvas)))

    paints: list[_Shade] = []
    for shade in sorted(shades, key=lambda shade: (shade.kind != _FLAT, -vividness(shade))):
        if all(gap(shade, paint) > NEAR for paint in paints):
            paints.append(shade)
    seeds = [[paint.cores] for paint in paints]
    alike = [
        (first, second)
        for first, second in itertools.combinations(paints, 2)
        if second.kind != _FLAT and dulled_gap(second.color, first.color) < 1.5 * NEAR
    ]
    for shade in shades:
        owners = [number for number, paint in enumerate(paints) if gap(shade, paint) <= NEAR]
        if len(owners) == 1:
            seeds[owners[0]].append(shade.cores)
            # Many faint lines may be a darker pen. In a grey mask they are more often cracks that were resized.
            paint = paints[owners[0]]
            is_faint = gap(shade, paint, 0.7) > NEAR / 2 and shade.kind == _THIN
            if is_faint and np.ptp(paint.color) > NEAR and 4 * len(shade.cores) > len(paint.cores):
                alike.append((paint, shade))
    return paints, [np.concatenate(each) for each in seeds], _doubt(*alike[0]) if alike else None


def _doubt(first: _Shade, second: _Shade) -> str:
    one, other = (bytes(shade.color.tolist()).hex() for shade in (first, second))
    return (
        f"its strokes are too thin or blurred to tell whether #{one} and #{other} are one colour or two: "
        "paint with a hard, wider brush or in colours that differ more, and save as PNG"
    )


def _spread(colors: Array, numbers: Array, found: list[Array], seeds: list[Array]) -> Array:
    """Each pixel's nearest colour among the paints that lie beside it, and the canvas, which has no seeds."""

    def distance(cores: Array) -> Array:
        outside = np.ones(numbers.shape, np.uint8)
        outside.ravel()[cores] = 0
        return np.asarray(cv2.distanceTransform(outside, cv2.DIST_L1, 3, dstType=cv2.CV_8U))

    gaps = [np.square(colors - color).sum(axis=1).astype(np.int32) for color in found]
    if len(seeds) < 2:
        return np.asarray(np.argmin(gaps, axis=0).astype(np.uint8).take(numbers))
    nearest, has_canvas = distance(np.concatenate(seeds)), len(found) > len(seeds)
    limit = np.minimum(nearest, _REACH if has_canvas else 255 - _BESIDE) + _BESIDE
    places = np.full(numbers.shape, len(found) - 1, np.uint8)
    least = gaps[-1].take(numbers) if has_canvas else np.full(numbers.shape, 1 << 30, np.int32)
    for number, cores in enumerate(seeds):
        gap = gaps[number].take(numbers)
        is_nearer = (gap < least) & (distance(cores) <= limit)
        np.copyto(places, number, where=is_nearer)
        np.copyto(least, gap, where=is_nearer)
    return places


def _commonest(colors: Array, counts: Array) -> Array:
    return np.asarray(colors[counts.argmax()], int)


def _dulled(color: Array) -> Array:
    return _between(color @ np.array([0.299, 0.587, 0.114]), color, 0.4, 13)


def _faded(colors: Array, canvas: Array | None, faintest: float) -> Array:
    return colors if canvas is None else _between(canvas, colors, faintest, 17)


def _between(start: Array, end: Array, first: float, steps: int) -> Array:
    """Mixtures along a new first axis, in which the share of `end` grows from `first` to 1."""
    return np.asarray(start + np.multiply.outer(np.linspace(first, 1, steps), end - start))


def _most(plane: Array, side: int) -> Array:
    return np.asarray(cv2.dilate(plane, np.ones((side, side), np.uint8)))


def _least(plane: Array, side: int) -> Array:
    return np.asarray(cv2.erode(plane, np.ones((side, side), np.uint8)))
