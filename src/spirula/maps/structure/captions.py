"""Hide a microscope's data bar. The pixels around a mapped box give it context, but a caption there must not."""

import cv2
import numpy as np

from spirula.aliases import Box
from spirula.dense.boxes import overlap, slices
from spirula.images.arrays import white_level
from spirula.images.conversion import Pixels
from spirula.images.ranges import ValueRange, to_type_range


def without_captions(pixels: Pixels, value_range: ValueRange, tile: Box, frame: Box) -> Pixels:
    """Return the tile's pixels, with no data wherever they are pure black or white outside the mapped `frame`."""
    inside = overlap(tile, frame)
    if inside is None or inside == tile:
        return pixels
    levels = np.atleast_3d(to_type_range(np.nan_to_num(pixels.values), value_range))
    is_caption = (levels.max(axis=2) == 0) | (levels.min(axis=2) >= white_level(levels.dtype))
    is_caption[slices(inside, tile)] = False
    if not is_caption.any():
        return pixels
    # Lettering has grey edges. They are thin, so a morphological opening of the remaining pixels removes them.
    kept = cv2.morphologyEx((~is_caption).view(np.uint8), cv2.MORPH_OPEN, np.ones((5, 5), np.uint8)).view(bool)
    kept[slices(inside, tile)] = True
    return pixels._replace(valid=kept if pixels.valid is None else kept & pixels.valid)
