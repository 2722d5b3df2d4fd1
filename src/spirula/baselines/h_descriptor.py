"""The H-descriptor: 3D-LBP, one Haar level, then HOG.

The colour image is a volume of rows, columns and channels, whose channels wrap round and whose borders repeat. A 3 × 3
LBP in each of its three planes, clockwise from the top left and from the top bit down, gives three new colour images.
Each channel of those and of the original gives four Haar bands, and each band a window HOG: 3,888 values.

Banerji, Sinha and Liu, Neurocomputing 117, 2013. They go on with PCA and a Fisher discriminant, which here is the
classifier's job. The bit order and the borders are our choices. The image is brought to 8 bits.
"""

from dataclasses import dataclass

import numpy as np

from spirula.aliases import Array
from spirula.descriptors.base import Descriptor
from spirula.descriptors.dbc_haar_hog import band_hogs, halve
from spirula.descriptors.haar import BAND_NAMES
from spirula.descriptors.hog import Hog
from spirula.descriptors.naming import RGB, product
from spirula.descriptors.topology import coder_for
from spirula.images.arrays import to_planes
from spirula.images.eight_bit import rgb_bytes

_SQUARE = coder_for(np.array([[(0, -1), (1, -1), (1, 0), (1, 1), (0, 1), (-1, 1), (-1, 0), (-1, -1)]], float))
_HOG = Hog("window")


@dataclass(frozen=True)
class HDescriptor(Descriptor):
    name = "h-descriptor"
    pixel_form = "bytes"
    sees_layout = True

    @property
    def size(self) -> int:
        return 4 * 3 * 4 * _HOG.size

    @property
    def feature_names(self) -> list[str]:
        maps = "pixels", "lbp_row_col", "lbp_row_channel", "lbp_col_channel"
        return product(maps, RGB, BAND_NAMES, _HOG.feature_names)

    def compute(self, image: Array, mask: Array | None) -> Array:
        self.require_size(image, 2 * _HOG.smallest_side, 2 * _HOG.smallest_side)
        planes = to_planes(rgb_bytes(image))
        halved = None if mask is None else halve(mask)
        hogs = [band_hogs(_HOG, maps, image.shape[1], halved) for maps in (planes, *lbp_3d(planes))]
        return np.vstack(hogs).reshape(1, -1)


def lbp_3d(planes: Array) -> list[Array]:
    """Return the LBP codes in the row–column, row–channel and column–channel planes, each of shape (3, H, W)."""
    volume = np.pad(planes[[2, 0, 1, 2, 0]], ((0, 0), (1, 1), (1, 1)), "edge")
    found = []
    # The slices along the first axis are stacked into one tall image, so that a single call codes them all.
    for axes in ((0, 1, 2), (2, 1, 0), (1, 2, 0)):
        stack = np.ascontiguousarray(volume.transpose(axes))
        codes = np.empty_like(stack)
        codes.reshape(-1, stack.shape[2])[:-2] = _SQUARE(stack.reshape(-1, stack.shape[2]))[0]
        found.append(np.ascontiguousarray(codes[1:-1, :-2, :-2].transpose(np.argsort(axes))))
    return found
