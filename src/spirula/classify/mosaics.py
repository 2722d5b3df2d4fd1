"""Windows for a network, whose tokens tell where in a tile they lie as well as what they show.

Crops are laid side by side in tiles of several shapes, so that a model learns to ignore the place. A tile also takes
one pass for all its crops, as in a map.
"""

import itertools
from collections.abc import Sequence

import numpy as np

from spirula.aliases import Array
from spirula.descriptors.base import Descriptor
from spirula.descriptors.windows import Window
from spirula.images.eight_bit import rgb_bytes

_SHAPES = ((4, 4), (2, 3), (3, 2), (1, 2))  # in windows


def mosaic_views(crops: Sequence[Array], descriptor: Descriptor) -> list[Array]:
    """The views of each square crop, as a window among others of its side."""
    found: dict[int, Array] = {}
    for side in {len(crop) for crop in crops}:
        left = np.random.default_rng(side).permutation([n for n, crop in enumerate(crops) if len(crop) == side])
        shapes = itertools.cycle(_SHAPES)
        while len(left):
            places = np.resize(left, shape := next(shapes))
            tile = np.vstack([np.hstack([rgb_bytes(crops[number]) for number in row]) for row in places])
            windows = [Window.square(side * row, side * column, side) for row, column in np.ndindex(shape)]
            found |= zip(
                places.ravel().tolist(), descriptor.window_views(tile, windows, side, np.eye(len(windows))), strict=True
            )
            left = left[places.size :]
    return [found[number] for number in range(len(crops))]
