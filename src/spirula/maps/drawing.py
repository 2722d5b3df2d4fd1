"""Draw a map over its image."""

import cv2
import numpy as np
from PIL import Image

from spirula.aliases import Array
from spirula.maps.pieces import UNKNOWN
from spirula.maps.store import NO_DATA, SKIPPED

_DENSEST_BORDERS = 0.25  # Borders are left out where they would cover more than this share of the pixels nearby.
_HATCH_SPACING = 12  # in pixels


def tint(shown: Array, codes: Array, colors: Array) -> Image.Image:
    """Return a grey copy of the RGB picture `shown`, tinted with the colour of each pixel's class.

    `codes` has the picture's height and width, and holds the codes of `maps.store`. Unknown regions are hatched,
    pixels without data are white, and skipped pixels stay plain grey.
    """
    grey = cv2.cvtColor(cv2.cvtColor(shown, cv2.COLOR_RGB2GRAY), cv2.COLOR_GRAY2RGB)
    tinted = cv2.addWeighted(grey, 0.55, colors.take(np.maximum(codes, UNKNOWN), axis=0), 0.45, 0)
    np.copyto(tinted, grey, where=(codes == SKIPPED)[..., np.newaxis])

    # Each hatch line is black beside white, so that it shows on light and dark images alike.
    rows, columns = np.ogrid[: codes.shape[0], : codes.shape[1]]
    is_unknown = codes == UNKNOWN
    for shift, level in ((0, 255), (1, 0)):
        tinted[is_unknown & ((shift - rows) % _HATCH_SPACING == columns % _HATCH_SPACING)] = level

    borders = (codes != np.vstack([codes[:1], codes[:-1]])) | (codes != np.c_[codes[:, :1], codes[:, :-1]])
    # Around structures that are only a few pixels wide, white borders would hide the colours.
    borders &= cv2.blur(borders * np.uint8(255), (15, 15)) < 255 * _DENSEST_BORDERS
    tinted[borders | (codes == NO_DATA)] = 255
    return Image.fromarray(tinted)
