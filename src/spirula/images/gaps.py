"""Fill the pixels that have no data, so that a filter next to them does not read NaN or a value such as −9999."""

import itertools

import cv2
import numpy as np

from spirula.aliases import Array

_WIDE_GAP = np.ones((4, 4), np.uint8)  # a gap too narrow to hold this square is a speck or a dropped line


def zero_gaps(image: Array, valid: Array | None) -> Array:
    """Set the missing pixels to 0. That is enough for work that ignores them, but that NaN would upset."""
    return image if valid is None else np.where(valid if image.ndim == 2 else valid[..., np.newaxis], image, 0)


def fill_gaps(image: Array, valid: Array) -> tuple[Array, Array]:
    """Return a copy with the gaps filled, and a mask of the pixels that may count as data in it.

    Thin gaps are interpolated and then count as data, because leaving out a margin round each of many dead pixels would
    leave nothing. A wide gap is filled with the mirror image of the data beside it, which has the same texture, and
    does not count.
    """
    gaps = np.ascontiguousarray(~valid, np.uint8)
    filled = image.copy()
    wide = cv2.dilate(cv2.erode(gaps, _WIDE_GAP), np.ones((9, 9), np.uint8)).view(bool)
    kept = valid.copy()
    rows, columns = np.nonzero(~valid & ~wide)
    if len(rows):
        kept[rows, columns] = _interpolate(filled, valid, rows, columns)
    if not kept.all():
        _mirror(filled, kept)
    return filled, kept


def _interpolate(image: Array, valid: Array, rows: Array, columns: Array) -> Array:
    """Set each given pixel to a weighted mean of the valid ones within 2 pixels. Return whether each had any."""
    samples = np.atleast_3d(image)
    sums = np.zeros((len(rows), samples.shape[2]))
    weights = np.zeros((len(rows), 1))
    for down, across in itertools.product(range(-2, 3), repeat=2):
        near = np.clip(rows + down, 0, valid.shape[0] - 1), np.clip(columns + across, 0, valid.shape[1] - 1)
        usable = valid[near][:, np.newaxis]
        weight = np.exp(-1.5 * (down**2 + across**2))
        sums += weight * np.where(usable, samples[near], 0)
        weights += weight * usable
    means = sums / np.maximum(weights, 1e-30)
    samples[rows, columns] = means if image.dtype.kind == "f" else np.rint(means)
    return weights[:, 0] > 0


def _mirror(image: Array, valid: Array) -> None:
    """Fill each missing pixel, in place, from its reflection in the nearest valid one, or else from that one."""
    rows, columns = np.nonzero(~valid)
    near_rows, near_columns = nearest_valid(valid, rows, columns)
    far_rows = np.clip(2 * near_rows - rows, 0, valid.shape[0] - 1)
    far_columns = np.clip(2 * near_columns - columns, 0, valid.shape[1] - 1)
    usable = valid[far_rows, far_columns]
    image[rows, columns] = image[np.where(usable, far_rows, near_rows), np.where(usable, far_columns, near_columns)]


def nearest_valid(valid: Array, rows: Array, columns: Array) -> tuple[Array, Array]:
    """Return the row and column of the valid pixel that is nearest to each of the given ones."""
    # Only a pixel at the edge of the data can be the nearest. OpenCV labels those from 1, in row-major order.
    edge = valid & cv2.dilate((~valid).view(np.uint8), np.ones((3, 3), np.uint8)).view(bool)
    labels = cv2.distanceTransformWithLabels((~edge).view(np.uint8), cv2.DIST_L2, 5, labelType=cv2.DIST_LABEL_PIXEL)[1]
    found = np.flatnonzero(edge)[labels[rows, columns] - 1]
    return found // valid.shape[1], found % valid.shape[1]


def away_from_gaps(valid: Array, reach: int) -> Array:
    """Return the pixels that have no gap within `reach`. If there are none, return all the valid pixels."""
    inner = cv2.erode(valid.view(np.uint8), np.ones((2 * reach + 1,) * 2, np.uint8)).view(bool)
    return inner if inner.any() else valid
