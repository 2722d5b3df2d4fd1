"""Fill the pixels that have no data, so that a filter or a ring of samples next to them reads nothing wild."""

import cv2
import numpy as np

from spirula.aliases import Array

_LARGEST_SPECK = 9  # pixels


def zero_gaps(image: Array, valid: Array | None) -> Array:
    """For work that never reads the gaps, but might trip over NaN."""
    return image if valid is None else np.where(valid if image.ndim == 2 else valid[..., np.newaxis], image, 0)


def mirror_into_gaps(image: Array, valid: Array) -> Array:
    """A copy in which each gap holds the mirror image of the data beside it, which has the same texture."""
    rows, columns = np.nonzero(~valid)
    near_rows, near_columns = nearest_valid(valid, rows, columns)
    far_rows = np.clip(2 * near_rows - rows, 0, valid.shape[0] - 1)
    far_columns = np.clip(2 * near_columns - columns, 0, valid.shape[1] - 1)
    usable = valid[far_rows, far_columns]
    filled = image.copy()
    filled[rows, columns] = image[np.where(usable, far_rows, near_rows), np.where(usable, far_columns, near_columns)]
    return filled


def nearest_valid(valid: Array, rows: Array, columns: Array) -> tuple[Array, Array]:
    """The row and column of the valid pixel that is nearest to each of some others."""
    # Only a pixel at the edge of the data can be the nearest, and OpenCV numbers each one that it is given.
    edge = valid & cv2.dilate((~valid).view(np.uint8), np.ones((3, 3), np.uint8)).view(bool)
    numbers = cv2.distanceTransformWithLabels((~edge).view(np.uint8), cv2.DIST_L2, 5, labelType=cv2.DIST_LABEL_PIXEL)[1]
    found = np.flatnonzero(edge)[numbers[rows, columns] - 1]
    return found // valid.shape[1], found % valid.shape[1]


def without_specks(valid: Array) -> Array:
    """`valid` with its tiny gaps closed. Leaving a margin round each of many dead pixels would leave no picture."""
    _, gaps, statistics, _ = cv2.connectedComponentsWithStats((~valid).view(np.uint8), connectivity=4)
    is_speck = statistics[:, cv2.CC_STAT_AREA] <= _LARGEST_SPECK
    return np.asarray(valid | is_speck[np.asarray(gaps, np.int32)])


def away_from_gaps(valid: Array, reach: int) -> Array:
    """The pixels that have data throughout `reach`, or all with data if there are none such."""
    inner = cv2.erode(valid.view(np.uint8), np.ones((2 * reach + 1,) * 2, np.uint8)).view(bool)
    return inner if inner.any() else valid
