"""Lossy compression and soft brushes leave fringes in a mask. Their pixels go to the nearest solid colour.

A picture is given here as its distinct `colors`, and each pixel's place among them in `numbers`.
"""

import numpy as np

from spirula.aliases import Array

NEAR = 24  # levels of 255, within which two colours are one
FEW_COLORS = 4  # a lossless file with no more than these has no fringes
_MOST_SOLID_COLORS = 64


def without_fringes(colors: Array, numbers: Array, lossy: bool) -> tuple[Array, Array]:
    """The colours that were meant, and each pixel's place among them. A clean file is left as it is."""
    if len(colors) <= FEW_COLORS and not lossy:
        return colors, numbers
    flat = np.bincount(numbers[1:-1, 1:-1][is_flat(numbers)], minlength=len(colors))
    if not lossy and 2 * np.count_nonzero(flat) > len(colors):
        return colors, numbers
    solid = solid_colors(colors, numbers)
    # A thin stroke has no solid inside, so its colour is the one that lies farthest from the others.
    while len(solid) < 2:
        gaps = np.abs(colors[:, np.newaxis] - solid).max(axis=2).min(axis=1) if len(solid) else -colors.sum(axis=1)
        if len(solid) and gaps.max() < 2 * NEAR:
            break
        solid = np.unique(np.vstack([solid, colors[gaps.argmax()]]), axis=0)
    return solid, nearest(colors, solid)[numbers]


def solid_colors(colors: Array, numbers: Array, ignored: Array | None = None) -> Array:
    """Those that fill flat patches, in order. Of several that are nearly alike, the commonest stands for all."""
    flat = is_flat(numbers) if ignored is None else is_flat(numbers) & ~ignored[1:-1, 1:-1]
    counts = np.bincount(numbers[1:-1, 1:-1][flat], minlength=len(colors))
    kept: list[int] = []
    for number in np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]:
        if len(kept) < _MOST_SOLID_COLORS and (np.abs(colors[kept] - colors[number]).max(axis=1) > NEAR).all():
            kept.append(number)
    return colors[sorted(kept)]


def nearest(colors: Array, solid: Array) -> Array:
    distances = np.stack([np.square(colors - each).sum(axis=1) for each in solid])
    return np.asarray(distances.argmin(axis=0))


def is_flat(plane: Array) -> Array:
    """For each pixel within the border, whether its four neighbours equal it."""
    centre = plane[1:-1, 1:-1]
    across = (centre == plane[1:-1, :-2]) & (centre == plane[1:-1, 2:])
    return np.asarray(across & (centre == plane[:-2, 1:-1]) & (centre == plane[2:, 1:-1]))
