"""Convert any image to an 8-bit picture for display.

The keypoints in stored indexes were found in the result of `as_picture`, so that function must not change.
"""

import cv2
import numpy as np

from spirula.aliases import Array, ImageSource
from spirula.images.bands import three_bands
from spirula.images.conversion import Pixels
from spirula.images.eight_bit import rgb_bytes, shrunk, to_bytes
from spirula.images.gaps import zero_gaps
from spirula.images.ranges import ValueRange, infer_range, sample_values
from spirula.images.raster import Raster, as_raster
from spirula.images.sampling import overview

# `for_display` reads at twice the size for quality, but beyond this side that takes too much memory.
_AMPLE_SIDE = 3000


def for_display(image: ImageSource, longest_side: int) -> Array:
    """Return the image as RGB bytes of at most `longest_side`, with white where it has no data.

    A stack shows its first page.
    """
    picture = as_picture(as_raster(image), min(2 * longest_side, max(longest_side, _AMPLE_SIDE))).values
    return rgb_bytes(shrunk(picture, longest_side))


def as_picture(raster: Raster, side: int) -> Pixels:
    """Return grey or RGB bytes, white where there is no data. A large raster shrinks to 1 to 2 times `side`."""
    return to_picture(overview(raster, side), raster)


def to_picture(pixels: Pixels, raster: Raster, value_range: ValueRange | None = None) -> Pixels:
    """Convert some of a raster's pixels to grey or RGB bytes. Tiles that must match share a `display_range`."""
    values, valid = pixels
    picture = three_bands(zero_gaps(values, valid), raster.rgb)
    if picture.dtype != np.uint8:
        picture = to_bytes(picture, value_range or _range_of(picture, valid, raster))
    if valid is not None:
        picture[~valid] = 255
    return Pixels(np.ascontiguousarray(picture), valid)


def display_range(pixels: Pixels, raster: Raster) -> ValueRange:
    """Return the range of values in which `to_picture` shows these pixels."""
    values, valid = pixels
    return _range_of(three_bands(zero_gaps(values, valid), raster.rgb), valid, raster)


def _range_of(picture: Array, valid: Array | None, raster: Raster) -> ValueRange:
    return infer_range(sample_values(picture, valid), raster.declared_white)


def thumbnail(image: ImageSource, longest_side: int) -> bytes:
    """Return a small JPEG file of the image. It has none of the original's metadata."""
    picture = for_display(image, longest_side)[..., ::-1]
    return cv2.imencode(".jpg", picture, [cv2.IMWRITE_JPEG_QUALITY, 88])[1].tobytes()
