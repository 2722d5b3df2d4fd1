"""What lies round a box gives its pixels their context, but a microscope's data bar must not."""

import cv2
import numpy as np

from spirula.aliases import Box
from spirula.dense.boxes import overlap, slices
from spirula.images.arrays import white_level
from spirula.images.conversion import Pixels
from spirula.images.ranges import ValueRange, to_type_range


def without_captions(pixels: Pixels, value_range: ValueRange, tile: Box, frame: Box) -> Pixels:
    """The tile, with no data where it is pure black or white outside the mapped `frame`."""
    if (inside := overlap(tile, frame) or tile) == tile:
        return pixels
    levels = np.atleast_3d(to_type_range(np.nan_to_num(pixels.values), value_range))
    is_caption = (levels.max(axis=2) == 0) | (levels.min(axis=2) >= white_level(levels.dtype))
    is_caption[slices(inside, tile)] = False
    # Lettering has grey edges, which an opening of the rest takes away.
    kept = cv2.morphologyEx((~is_caption).view(np.uint8), cv2.MORPH_OPEN, np.ones((5, 5), np.uint8)).view(bool)
    kept[slices(inside, tile)] = True
    return pixels._replace(valid=kept if pixels.valid is None else kept & pixels.valid) if is_caption.any() else pixels
