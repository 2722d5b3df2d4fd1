"""`dbc-haar-hog`: directional binary codes, then one level of the Haar transform, then HOG.

Each of R, G and B gives five maps: the channel itself and its four DBC maps, read as images. Each map gives four Haar
bands, and each band a HOG. The vector is ordered by channel, map and band: 3 × 5 × 4 × 81 = 4,860 values. A grey
image counts as three equal channels. With a mask, a band's pixel votes if the mask touches its 2×2 block.

Nagaraja and Prabhakar, "Low-level features for image retrieval based on extraction of directional binary patterns
and its oriented gradients histogram", 2015. The paper gives no HOG sizes and does not say how the four directions
become one map. This reading keeps all four and takes the window HOG that the paper cites. ``hog=blocks`` takes the
form that its prose describes, with 4 × 4 cells and blocks of 2 × 2.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from spirula.aliases import Array
from spirula.descriptors.base import Descriptor, mask_on_border_error
from spirula.descriptors.dbc import DIRECTIONS, padded_codes
from spirula.descriptors.haar import BAND_NAMES, BANDS, haar_bands
from spirula.descriptors.hog import Form, Hog
from spirula.descriptors.naming import RGB, directions, product
from spirula.images.arrays import to_byte_scale, to_planes


@dataclass(frozen=True)
class DbcHaarHog(Descriptor):
    name = "dbc-haar-hog"
    sees_layout = True
    distance: int = 1
    hog: Form = "window"

    def __post_init__(self) -> None:
        self.require("distance", 1)

    @property
    def size(self) -> int:
        return 3 * (1 + DIRECTIONS) * BANDS * self._hog.size

    @property
    def feature_names(self) -> list[str]:
        maps = ["pixels", *product("dbc", directions(DIRECTIONS))]
        return product(RGB, maps, BAND_NAMES, self._hog.feature_names)

    @cached_property
    def _hog(self) -> Hog:
        return Hog(self.hog, cells=4, block=2)

    def compute(self, image: Array, mask: Array | None) -> Array:
        margin = 2 * self.distance
        side = 2 * (margin + self._hog.smallest_side)
        self.require_size(image, side, side)
        width = image.shape[1]
        image_mask = code_mask = None
        if mask is not None:
            image_mask = halve(mask)
            code_mask = halve(mask[margin:-margin, margin:-margin])
            if not code_mask.any():
                raise mask_on_border_error()
        vectors = []
        for channel in to_planes(image):
            vectors.append(band_hogs(self._hog, to_byte_scale(channel)[np.newaxis], width, image_mask))
            vectors.append(band_hogs(self._hog, padded_codes(channel, self.distance), width - 2 * margin, code_mask))
        if image.ndim == 2:  # a grey image counts as three equal channels
            vectors *= 3
        return np.concatenate(vectors).reshape(1, -1)


def band_hogs(hog: Hog, maps: Array, width: int, mask: Array | None) -> Array:
    """Return a HOG for each Haar band of each map, using its first `width` columns. `mask` comes from `halve`."""
    return hog.of_each(haar_bands(maps, width)[:, np.newaxis], mask)


def halve(mask: Array) -> Array:
    """Shrink a mask to the size of a Haar band. A pixel is set if any pixel of its 2×2 block is."""
    rows, columns = mask.shape[0] // 2, mask.shape[1] // 2
    return np.asarray(mask[: 2 * rows, : 2 * columns].reshape(rows, 2, columns, 2).any(axis=(1, 3)))
