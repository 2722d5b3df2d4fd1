"""The colour statistics of `texture`, for each cell. `texture` and `texture_moments` define them."""

import cv2
import numpy as np

from spirula.aliases import Array
from spirula.descriptors import texture_moments as moments
from spirula.descriptors.cells import Cells, Samples, scatter, spread
from spirula.descriptors.texture_codes import CODED_PIXELS, SAMPLES
from spirula.images.arrays import to_byte_scale
from spirula.images.bands import three_bands
from spirula.kernels import texture as bins
from spirula.kernels.counting import count_codes
from spirula.kernels.moments import COLOR_ROWS, color_measures

DARK = 0.05  # below this fraction of the mean level, a pixel's colour is mostly noise
LEVEL_STEP = 8  # that mean is estimated from one sample in this many


def chroma_rows(height: int, area: float) -> Array:
    """Return the rows that are sampled for the chroma histogram of a region of `area` pixels."""
    return spread(0, height, max(3 * area / CODED_PIXELS, 1))


def count_chroma(image: Array, mask: Array | None, cells: Cells, area: float) -> Array:
    """Return the chroma histogram of each cell, with shape (cell rows, cell columns, 256)."""
    rows = chroma_rows(len(image), area)
    covered = None if mask is None else mask[rows]
    if covered is not None and not covered.any():
        return count_chroma(image, mask, cells, 0)  # the sampled rows have missed a small mask, so use every row
    rgb = to_byte_scale(three_bands(image[rows])).astype(np.float32, copy=False)
    level = np.abs(rgb if covered is None else rgb[covered]).mean()
    planes = np.empty((1, *rgb.shape[:2]), np.uint8)
    counts = cells.zeros(1)
    bins.chroma_bins(rgb.reshape(-1), DARK * float(level), planes.reshape(-1))
    count_codes(planes, covered, 0, *cells.edges(image.shape, rows, 0, image.shape[1]), counts)
    chroma: Array = counts[0]
    return chroma


def color_samples(shape: tuple[int, ...], mask: Array | None, cells: Cells, area: float) -> Samples:
    """Choose the pixels for the colour moments. The 6×6 pixels round each must lie within the image and the mask."""
    down = np.rint(cells.rows * shape[0]).astype(np.int64).clip(2, shape[0] - 3)
    across = np.rint(cells.columns * shape[1]).astype(np.int64).clip(2, shape[1] - 3)
    inner = None
    if mask is not None:
        inner = cv2.erode(mask.view(np.uint8), np.ones((6, 6), np.uint8), anchor=(2, 2)).view(bool)
    return scatter(down, across, area / SAMPLES, inner)


def sum_colors(image: Array, mask: Array | None, cells: Cells, area: float) -> Array:
    """Return the sums of `moments.COLOR_TEXTURE` for each cell, with shape (cell rows, cell columns, sums)."""
    rows, columns, edges = color_samples(image.shape, mask, cells, area)
    rgb = three_bands(image)
    rgb = np.ascontiguousarray(rgb if rgb.dtype in (np.uint8, np.uint16) else rgb.astype(np.float32, copy=False))
    level = np.abs(rgb[rows[::LEVEL_STEP], columns[::LEVEL_STEP]], dtype=np.float32).mean() if len(rows) else 0
    measures = np.empty((COLOR_ROWS, len(rows)), np.float32)
    color_measures(rgb, rows, columns, DARK * float(level), measures)
    sums = np.zeros((len(edges) - 1, moments.COLOR_TEXTURE.size), np.float32)
    moments.COLOR_TEXTURE.add(measures, edges, sums)
    return sums.reshape(*cells.shape, -1)
