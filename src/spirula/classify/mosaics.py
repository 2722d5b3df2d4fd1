"""Describe training windows with a network, whose tokens depend on their position in a tile as well as its content.

Crops are laid side by side in tiles of several shapes, so that a model learns to ignore the position. As in a map, one
pass of the network then describes all the crops of a tile.
"""

import itertools
from collections.abc import Sequence

import numpy as np

from spirula.aliases import Array
from spirula.descriptors.base import Descriptor
from spirula.descriptors.windows import Window
from spirula.images.eight_bit import rgb_bytes

_SHAPES = ((4, 4), (2, 3), (3, 2), (1, 2))  # the rows and columns of crops in a tile


def mosaic_views(crops: Sequence[Array], descriptor: Descriptor) -> list[Array]:
    """Return the views of each square crop, described as a window in a tile of crops of the same side."""
    found: dict[int, Array] = {}
    for side in {len(crop) for crop in crops}:
        left = np.random.default_rng(side).permutation([n for n, crop in enumerate(crops) if len(crop) == side])
        shapes = itertools.cycle(_SHAPES)
        while len(left):
            shape = next(shapes)
            indices = np.resize(left, shape)  # crops are repeated to fill the last tile
            tile = np.vstack([np.hstack([rgb_bytes(crops[number]) for number in row]) for row in indices])
            windows = [Window.square(side * row, side * column, side) for row, column in np.ndindex(shape)]
            views = descriptor.window_views(tile, windows, side, np.eye(len(windows)))
            found.update(zip(indices.ravel().tolist(), views, strict=True))
            left = left[indices.size :]
    return [found[number] for number in range(len(crops))]
