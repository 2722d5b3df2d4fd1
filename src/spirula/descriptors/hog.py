"""Histograms of oriented gradients (HOG), in two forms whose length does not depend on the image's size.

Gradients are central differences of levels on a scale of 0 to 255. Each pixel adds its magnitude to one bin, with no
interpolation; in a colour image the strongest channel votes. With a mask, only the pixels that it covers vote.

``form=blocks``, after Dalal and Triggs, CVPR 2005. The image is cut into `cells` × `cells` cells. Angles are unsigned,
from 0° to 180°. Every block of `block` × `block` cell means is normalised by L2-Hys. Where the cells divide the
image evenly, this equals scikit-image's `hog` with cells of that size.

``form=window``, after Ludwig, Delgado, Gonçalves and Nunes, IEEE ITSC 2009. The image has zeros around it. Angles are
signed, from −180° to 180°, with y upwards. With steps of ⌊H/4⌋ and ⌊W/4⌋, there are 3 × 3 windows of 2 × 2 steps.
Each window's histogram is divided by its L2 norm plus 0.01: 81 values.
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from spirula.aliases import Array
from spirula.descriptors.base import Descriptor
from spirula.descriptors.histograms import cell_edges
from spirula.descriptors.naming import angle_bins, grid, product
from spirula.descriptors.orientations import normalised_blocks, orientation_cells
from spirula.images.arrays import to_byte_scale, to_planes

Form = Literal["blocks", "window"]

_WINDOW_STEPS = 4


@dataclass(frozen=True)
class Hog(Descriptor):
    """HOG in either form. `cells` and `block` apply to ``form=blocks``."""

    name = "hog"
    sees_layout = True
    form: Form = "blocks"
    orientations: int = 9
    cells: int = 8
    block: int = 3

    def __post_init__(self) -> None:
        self.require("orientations", 1, 360)
        self.require("cells", 1)
        self.require("block", 1, self.cells)
        self.require_room("use fewer cells")

    @property
    def size(self) -> int:
        if self.form == "window":
            return (_WINDOW_STEPS - 1) ** 2 * self.orientations
        return ((self.cells - self.block + 1) * self.block) ** 2 * self.orientations

    @property
    def feature_names(self) -> list[str]:
        if self.form == "window":
            return product("window", grid(_WINDOW_STEPS - 1), angle_bins(self.orientations, signed=True))
        blocks, cells = product("block", grid(self.cells - self.block + 1)), product("cell", grid(self.block))
        return product(blocks, cells, angle_bins(self.orientations))

    @property
    def smallest_side(self) -> int:
        return _WINDOW_STEPS if self.form == "window" else max(self.cells, 3)

    def compute(self, image: Array, mask: Array | None) -> Array:
        self.require_size(image, self.smallest_side, self.smallest_side)
        return self.of_each(to_planes(to_byte_scale(image))[np.newaxis], mask)

    def of_each(self, images: Array, mask: Array | None) -> Array:
        """Return one vector for each of `images`, which has the shape (n, channels, H, W)."""
        vectors = self._windows(images, mask) if self.form == "window" else self._blocks(images, mask)
        return vectors.reshape(len(images), -1).astype(np.float32)

    def _blocks(self, images: Array, mask: Array | None) -> Array:
        rows, columns = (cell_edges(length, self.cells) for length in images.shape[2:])
        cells = orientation_cells(images, mask, rows, columns, self.orientations, signed=False)
        cells /= np.outer(np.diff(rows), np.diff(columns))[..., np.newaxis]
        return np.stack([normalised_blocks(each, (self.block, self.block), "L2-Hys") for each in cells])

    def _windows(self, images: Array, mask: Array | None) -> Array:
        rows, columns = (cell_edges(side - side % _WINDOW_STEPS, _WINDOW_STEPS) for side in images.shape[2:])
        cells = orientation_cells(images, mask, rows, columns, self.orientations, signed=True)
        pairs = cells[:, :-1] + cells[:, 1:]
        windows: Array = pairs[:, :, :-1] + pairs[:, :, 1:]
        windows /= np.sqrt(np.vecdot(windows, windows))[..., np.newaxis] + 0.01
        return windows
