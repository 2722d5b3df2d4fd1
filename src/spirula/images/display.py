"""Pictures for people to look at. No stored vector depends on this."""

import cv2

from spirula.aliases import Array
from spirula.images.eight_bit import rgb_bytes, shrunk, to_bytes


def for_display(image: Array, longest_side: int) -> Array:
    return rgb_bytes(shrunk(to_bytes(image), longest_side))


def thumbnail(image: Array, longest_side: int) -> bytes:
    """A JPEG file that holds the pixels alone, and none of the original's metadata."""
    return cv2.imencode(".jpg", for_display(image, longest_side)[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, 88])[
        1
    ].tobytes()
