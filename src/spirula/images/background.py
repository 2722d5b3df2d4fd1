"""Decide which colour of a mask or label image is its background.

`colors` is always the picture's distinct colours, with a row of red, green and blue from 0 to 255 for each.
"""

from functools import cache

import numpy as np

from spirula.aliases import Array
from spirula.images.fringes import NEAR

DARK = 100  # a colour whose channels are all below this counts as dark
SURROUNDING = 0.9  # a colour surrounds the others if it has more than this fraction of the border pixels


def is_black(colors: Array) -> Array:
    return np.asarray(colors.max(axis=1) < NEAR)


def is_white(colors: Array) -> Array:
    return np.asarray(colors.min(axis=1) > 255 - NEAR)


def edge_of(picture: Array) -> Array:
    """Return the pixels along the four borders."""
    return np.concatenate([picture[0], picture[-1], picture[:, 0], picture[:, -1]])


def find_background(colors: Array, edge: Array) -> Array | None:
    """Return a boolean for each colour that says whether it is background, or None if no colour plainly is.

    The candidates are black, then the first colour of a matplotlib colour map, then white under coloured paint. `edge`
    holds the index into `colors` of each border pixel.
    """
    black, white = is_black(colors), is_white(colors)
    on_white = white.any() and (np.ptp(colors, axis=1) > NEAR).any()
    # Among other colours, black may be an outline or a class. Then white is the background if it dominates the border.
    if black.any() and not (on_white and white[edge].mean() > max(0.5, 4 * black[edge].mean())):
        return np.asarray(colors.sum(axis=1) == colors.sum(axis=1).min())
    if not black.any():
        for ends in _color_map_ends():
            start, end = ((colors == each).all(axis=1) for each in ends)
            if start.any() and end.any():
                return np.asarray(start)
    return white if on_white else None


@cache
def _color_map_ends() -> list[Array]:
    """Return the first and last colours of each colour map, in which matplotlib saves an array of zeros and ones."""
    from matplotlib import colormaps

    maps = (colormaps[name] for name in colormaps if not name.endswith("_r"))
    ends = (each(np.array([0.0, 1.0]), bytes=True)[:, :3] for each in maps)
    # People paint in pure colours, so two of those are no evidence of a colour map.
    return [each for each in ends if not np.isin(each, (0, 255)).all() and (each[0] != each[1]).any()]
