"""Which colour of a mask is its background. A picture is given as in `fringes`."""

from functools import cache

import numpy as np

from spirula.aliases import Array
from spirula.images.fringes import NEAR

DARK = 100  # levels of 255
SURROUNDING = 0.9  # the share of the outermost pixels that a canvas must have


def is_black(colors: Array) -> Array:
    return np.asarray(colors.max(axis=1) < NEAR)


def is_white(colors: Array) -> Array:
    return np.asarray(colors.min(axis=1) > 255 - NEAR)


def edge_of(picture: Array) -> Array:
    return np.concatenate([picture[0], picture[-1], picture[:, 0], picture[:, -1]])


def find_background(colors: Array, edge: Array) -> Array | None:
    """Black; the start of a colour map; or white under coloured paint. `edge` numbers the outermost pixels."""
    black, white = is_black(colors), is_white(colors)
    on_white = white.any() and (np.ptp(colors, axis=1) > NEAR).any()
    # Beside other colours, black may be an outline or a class, and then it is the white that surrounds them.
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
    """matplotlib saves an array of zeros and ones in the first and last colours of a map."""
    from matplotlib import colormaps

    maps = (colormaps[name] for name in colormaps if not name.endswith("_r"))
    ends = (each(np.array([0.0, 1.0]), bytes=True)[:, :3] for each in maps)
    # Pure colours are what people paint in, so a map from one to another proves nothing.
    return [each for each in ends if not np.isin(each, (0, 255)).all() and (each[0] != each[1]).any()]
