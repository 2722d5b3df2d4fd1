"""Recover the colours that a user painted, from a label image that was compressed or drawn with a soft brush.

JPEG and anti-aliasing surround each stroke with a *fringe* of blended colours, which must not become classes of their
own. These terms are used here:

- The *canvas* is the background colour. A transparent layer has none.
- A *paint* is a colour that the user meant.
- A pixel's *strength* is its difference from the canvas, or its opacity in a layer.
- The *core* of a stroke is its strongest pixels, where the paint is least blended.
- A *shade* is a cluster of core pixels that have nearly the same colour.
- A pixel is *flat* if its four neighbours have exactly its colour.

`without_fringes` clusters the cores into shades, and drops those that are mixtures or faded forms of others. The rest
are the paints. Each pixel then goes to the canvas or to a nearby paint, whichever is closest in colour.

A picture is passed as its distinct `colors`, and an array of `indices` into them, with one for each pixel.
"""

import itertools
from typing import NamedTuple

import cv2
import numpy as np

from spirula.aliases import Array

NEAR = 24  # two colours count as one if no channel differs by more than this, of 255
FEW_COLORS = 4  # a lossless file with no more colours than this has no fringes
_MOST_PAINTS = 64
_BESIDE = 4  # how many pixels a fringe extends from its core
_REACH = 16  # how many it may extend with a very soft brush
_FEWEST_PIXELS = 8  # a shade that is not flat needs this many core pixels
_CORE = 0.75  # a core pixel has at least this fraction of the greatest strength nearby
_CHANCE = 0.005  # up to this fraction of a colour's pixels may be flat by chance
# The kinds of core, from the least reliable. A thin one may have faded into the canvas, a wide one may have lost
# saturation in compression, and a flat one shows its paint exactly.
_THIN, _WIDE, _FLAT = range(3)
_CROSS = cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3))


class Paints(NamedTuple):
    """A picture without its fringes."""

    colors: Array  # the paints and the canvas, sorted by red, then green, then blue
    indices: Array  # each pixel's index into `colors`
    dulled: bool = False  # whether some strokes are too narrow to show their colour exactly
    ambiguity: str | None = (
        None  # an error message, if two paints cannot be told apart; the result is still a good mask
    )


class _Shade(NamedTuple):
    """A cluster of core pixels that have nearly the same colour."""

    color: Array
    kind: int  # _THIN, _WIDE or _FLAT
    cores: Array  # the indices of the pixels in the flattened picture


def has_fringes(count: int, indices: Array) -> bool:
    """Whether at least half of a picture's `count` colours occur only in the transitions between others."""
    if count <= FEW_COLORS or min(indices.shape) < 3:
        return False
    centre = indices[1:-1, 1:-1]
    is_meant = np.bincount(centre[is_flat(indices)], minlength=count) > 0
    if 2 * np.count_nonzero(is_meant) <= count:
        # A line from a hard pen may be too thin to be flat. Unlike a fringe, it has the same flat colour on both sides.
        around = indices[1:-1, :-2], indices[1:-1, 2:], indices[:-2, 1:-1], indices[2:, 1:-1]
        lowest, highest = np.minimum.reduce([centre, *around]), np.maximum.reduce([centre, *around])
        plain = np.logical_and.reduce([(each == lowest) | (each == highest) for each in (centre, *around)])
        plain &= is_meant[lowest] | is_meant[highest]
        is_meant |= np.bincount(centre[plain], minlength=count) > 2 * np.bincount(centre[~plain], minlength=count)
    return bool(2 * np.count_nonzero(is_meant) <= count)


def without_fringes(colors: Array, indices: Array, lossy: bool, opacity: Array | None = None) -> Paints:
    """Return the colours that were meant, and assign every pixel to one of them.

    For a transparent layer, pass its `opacity` as bytes. The indices of its clear pixels are then meaningless.
    """
    picture = np.broadcast_to(colors, (len(colors), 3)).astype(np.uint8).take(indices, axis=0)
    counts = np.bincount(indices.ravel(), minlength=len(colors))
    if opacity is None:
        # The canvas is the commonest colour. A mask that is blurred all over has no common one, so it is the darkest.
        has_common_color = counts.max() > 0.03 * indices.size
        canvas = _commonest(colors, counts if has_common_color else -colors.sum(axis=1))
        strength = np.abs(colors - canvas).max(axis=1).astype(np.uint8).take(indices)
    else:
        canvas = None
        strength = np.where(opacity > 0, np.maximum(opacity, 2 * NEAR + 1), 0).astype(np.uint8)
    flat = np.pad(is_flat(indices), 1) if min(indices.shape) > 2 else np.zeros(indices.shape, bool)
    if lossy and colors.shape[1] > 1:
        # Compression makes colours bleed, which leaves small flat patches of colours that nobody painted.
        flat = _local_min(flat.view(np.uint8), 5) > 0
    # A gentle gradient is flat here and there by chance.
    flat &= (np.bincount(indices[flat], minlength=len(colors)) > _CHANCE * counts).take(indices)
    shades = _without_blends(_find_shades(picture, strength, flat), canvas, indices.shape)
    paints, seeds, ambiguity = _find_paints(shades, canvas)
    found = [paint.color for paint in paints]
    if canvas is not None:
        found.append(np.broadcast_to(canvas, 3))
    if not found:  # a layer with nothing but specks
        return Paints(colors[np.bincount(indices[strength > 0]).argmax()][np.newaxis], np.zeros_like(indices))
    if colors.shape[1] == 1 and [paint.kind for paint in paints] == [_THIN]:
        found[0] = picture.reshape(-1, 3)[strength.argmax()]  # a blurred grey mask is closest to its paint at its peak
    if lossy and len(paints) > 1:
        # A weak paint beside stronger ones has few core pixels, so patches of its colour serve as seeds too.
        for number, paint in enumerate(paints):
            is_near = (np.abs(colors - paint.color).max(axis=1) < NEAR).view(np.uint8).take(indices)
            seeds[number] = np.concatenate([seeds[number], np.flatnonzero(cv2.erode(is_near, _CROSS))])
    assigned = _assign_pixels(colors, indices, found, seeds)
    meant, order = np.unique(np.array(found)[:, : colors.shape[1]], axis=0, return_inverse=True)
    return Paints(meant, order.astype(np.uint8).take(assigned), any(paint.kind != _FLAT for paint in paints), ambiguity)


def dulled_gap(seen: Array, paint: Array) -> float:
    """Return the distance from the colour `seen` to the nearest one that JPEG could make of `paint` in a narrow stroke.

    Compression keeps such a stroke's brightness and hue, but lowers its saturation.

    >>> dulled_gap(np.array([183, 30, 30]), np.array([255, 0, 0])) < 2
    True
    """
    return float(np.abs(_dulled(paint) - seen).max(axis=-1).min())


def is_flat(plane: Array) -> Array:
    """Return whether each pixel equals its four neighbours. The result leaves out a border of one pixel."""
    centre = plane[1:-1, 1:-1]
    across = (centre == plane[1:-1, :-2]) & (centre == plane[1:-1, 2:])
    return np.asarray(across & (centre == plane[:-2, 1:-1]) & (centre == plane[2:, 1:-1]))


def _find_shades(picture: Array, strength: Array, flat: Array) -> list[_Shade]:
    """Find the cores of the strokes, and cluster them by colour. Flat shades come first, and then the commonest."""
    is_peak = (strength >= np.float32(_CORE) * _local_max(strength, 7)) & (
        strength > _local_max(strength, 2 * _REACH + 1) // 3
    )
    flat = flat & (strength > NEAR)
    core = ((is_peak & (strength > 1.5 * NEAR)) | flat).view(np.uint8)
    # A core is wide only if its sides are steep too. A blurred line may be broad, yet never reach its paint's colour.
    inner = cv2.erode(core, _CROSS)
    is_wide = (inner > 0) & (_local_min(strength, 5) < strength // 3)
    is_wide |= (cv2.erode(inner, _CROSS) > 0) & (_local_min(strength, 7) < strength // 3)
    skipped = _local_min(flat.view(np.uint8), 9)
    skipped[::4, ::4] = 0  # to save time, keep only one pixel in 16 inside a large flat patch
    cores = np.flatnonzero(core > skipped)
    kinds = np.where(flat.ravel()[cores], _FLAT, is_wide.ravel()[cores])
    # Averaging the core pixels nearby removes the noise of compression and dithering.
    sums = cv2.boxFilter(picture * core[..., np.newaxis], cv2.CV_16U, (9, 9), normalize=False).reshape(-1, 3)[cores]
    means = sums // cv2.boxFilter(core, -1, (9, 9), normalize=False).ravel()[cores, np.newaxis]
    own = picture.reshape(-1, 3)[cores]
    seen = np.where((kinds == _FLAT)[:, np.newaxis], own, means).astype(np.int16)
    # Cluster greedily in a histogram of 32 × 32 × 32 colours: take the fullest bin with all those near it, and repeat.
    cells = (seen >> 3) @ np.array([1 << 10, 1 << 5, 1])
    counts = np.bincount(cells, minlength=1 << 15)
    middles = np.indices((32, 32, 32)).reshape(3, -1).T * 8 + 4
    shades: list[_Shade] = []
    while counts.any() and len(shades) < 4 * _MOST_PAINTS:
        used = np.flatnonzero(counts)
        taken = np.zeros(len(counts), bool)
        taken[used] = np.abs(middles[used] - middles[counts.argmax()]).max(axis=1) <= NEAR
        members = np.flatnonzero(taken[cells])
        counts[taken] = 0
        # The ends and crossings of thin strokes are wider than the rest, so a few wide pixels must not decide the kind.
        kind = int(np.quantile(kinds[members], 0.85, method="lower"))
        surest = members[kinds[members] >= kind]
        surest = surest[:: len(surest) // 4096 + 1]
        if kind == _FLAT:
            shades.append(_Shade(_commonest(*np.unique(own[surest], axis=0, return_counts=True)), kind, cores[members]))
        elif len(members) >= _FEWEST_PIXELS:
            shades.append(_Shade(np.median(own[surest], axis=0).astype(int), kind, cores[members]))
    return sorted(shades, key=lambda shade: (shade.kind != _FLAT, -len(shade.cores)))


def _without_blends(shades: list[_Shade], canvas: Array | None, shape: tuple[int, ...]) -> list[_Shade]:
    """Drop the shades that are only specks or mixtures of their neighbours, as where strokes end, meet or cross."""
    kept: list[_Shade] = []
    taken = np.zeros(shape, np.uint8)
    for shade in shades:
        if shade.kind != _FLAT and kept and _local_max(taken, 2 * _BESIDE + 1).ravel()[shade.cores].mean() > 0.5:
            ends = np.array([each.color for each in kept])
            mixtures = _mixtures(ends[:, np.newaxis], ends, 0, 5)
            is_speck = 30 * len(shade.cores) < np.count_nonzero(taken)
            if is_speck or np.abs(_faded(mixtures, canvas, 0) - shade.color).max(axis=-1).min() < 2 * NEAR:
                continue
        if len(kept) < _MOST_PAINTS:
            kept.append(shade)
            taken.ravel()[shade.cores] = 1
    return kept


def _find_paints(shades: list[_Shade], canvas: Array | None) -> tuple[list[_Shade], list[Array], str | None]:
    """Choose the paints: the shades that are not a faded or dulled form of a more vivid one.

    Also return the core pixels that surely belong to each paint, and an error message if two are too alike.
    """

    def gap(shade: _Shade, paint: _Shade, thinnest: float = 0.2) -> float:
        """Return the distance from the shade to the nearest colour that `paint` could have in a core of its kind."""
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
            # Many faint lines of a colour may be a second, darker pen. In grey, they are more often thin cracks in a
            # mask that was resized.
            paint = paints[owners[0]]
            is_faint = gap(shade, paint, 0.7) > NEAR / 2 and shade.kind == _THIN
            if is_faint and np.ptp(paint.color) > NEAR and 4 * len(shade.cores) > len(paint.cores):
                alike.append((paint, shade))
    return paints, [np.concatenate(each) for each in seeds], _ambiguity_message(*alike[0]) if alike else None


def _ambiguity_message(first: _Shade, second: _Shade) -> str:
    one, other = (bytes(shade.color.tolist()).hex() for shade in (first, second))
    return (
        f"its strokes are too thin or blurred to tell whether #{one} and #{other} are one colour or two: "
        "paint with a hard, wider brush or in colours that differ more, and save as PNG"
    )


def _assign_pixels(colors: Array, indices: Array, found: list[Array], seeds: list[Array]) -> Array:
    """Return each pixel's index into `found`: the closest colour among the canvas and the paints that lie nearby.

    `seeds` holds the pixels that surely belong to each paint. The canvas, if any, is last in `found`, and has none.
    """

    def distance(cores: Array) -> Array:
        outside = np.ones(indices.shape, np.uint8)
        outside.ravel()[cores] = 0
        return np.asarray(cv2.distanceTransform(outside, cv2.DIST_L1, 3, dstType=cv2.CV_8U))

    gaps = [np.square(colors - color).sum(axis=1).astype(np.int32) for color in found]
    if len(seeds) < 2:
        return np.asarray(np.argmin(gaps, axis=0).astype(np.uint8).take(indices))
    nearest = distance(np.concatenate(seeds))
    has_canvas = len(found) > len(seeds)
    limit = np.minimum(nearest, _REACH if has_canvas else 255 - _BESIDE) + _BESIDE
    assigned = np.full(indices.shape, len(found) - 1, np.uint8)
    least = gaps[-1].take(indices) if has_canvas else np.full(indices.shape, 1 << 30, np.int32)
    for number, cores in enumerate(seeds):
        gap = gaps[number].take(indices)
        is_nearer = (gap < least) & (distance(cores) <= limit)
        np.copyto(assigned, number, where=is_nearer)
        np.copyto(least, gap, where=is_nearer)
    return assigned


def _commonest(colors: Array, counts: Array) -> Array:
    return np.asarray(colors[counts.argmax()], int)


def _dulled(color: Array) -> Array:
    """Return the colour at saturations from 40% to 100%, with the same luma."""
    return _mixtures(color @ np.array([0.299, 0.587, 0.114]), color, 0.4, 13)


def _faded(colors: Array, canvas: Array | None, faintest: float) -> Array:
    """Return the colours blended into the canvas, at opacities from `faintest` to 1."""
    return colors if canvas is None else _mixtures(canvas, colors, faintest, 17)


def _mixtures(start: Array, end: Array, first: float, steps: int) -> Array:
    """Return mixtures along a new first axis, in which the fraction of `end` grows from `first` to 1."""
    return np.asarray(start + np.multiply.outer(np.linspace(first, 1, steps), end - start))


def _local_max(plane: Array, side: int) -> Array:
    return np.asarray(cv2.dilate(plane, np.ones((side, side), np.uint8)))


def _local_min(plane: Array, side: int) -> Array:
    return np.asarray(cv2.erode(plane, np.ones((side, side), np.uint8)))
