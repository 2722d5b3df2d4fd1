"""Decide whether the difference between two aligned pictures is no more than compression and resizing would cause.

The difference is blurred at three scales, and its maximum is taken in each cell of 8 × 8 pixels. Compression errs most
where a picture is busy, so a cell's allowance grows with the contrast around it. No cell may exceed its allowance. Nor
may one be an outlier among the cells, as a changed digit is in a pair that is otherwise exact.
"""

from collections.abc import Iterator
from functools import reduce

import cv2
import numpy as np

from spirula.aliases import Array
from spirula.images.eight_bit import grey_bytes
from spirula.search.copies.pictures import BLOCK, block_means

# There are three numbers for each scale: the levels by which a cell may differ, the fraction of its contrast that is
# added to those, and the fraction of that allowance below which a cell is never an outlier.
_LUMA = (9, 0.13, 0.35), (3.5, 0.04, 0.55), (2.2, 0.012, 0.7)
_CHROMA = (22, 0.45, 1), (7, 0.12, 0.6), (3, 0.03, 0.7)
_OUTLIER = 4  # a cell is an outlier from this multiple of the 90th percentile of the busy cells
_BUSY = 24  # levels of contrast from which a cell is busy
_STRIP = 1024  # rows at a time, which bounds the memory
_SATURATION_TOLERANCE, _PALETTE_TOLERANCE = 0.08, 7  # as a fraction of the saturation; in levels
_TINT = 1.2  # levels by which the mean colours may differ without any compression
_ROUNDING = 0.12  # levels that a block's mean may move without any compression


def agree(one: Array, other: Array, tolerance: Array | None = None) -> bool:
    """Whether two aligned pictures agree in every cell. `tolerance` adds to the allowance at each pixel."""
    strips = [slice(top, top + _STRIP + 2 * BLOCK) for top in range(0, max(len(one) - 2 * BLOCK, 1), _STRIP)]
    measured: list[list[tuple[Array, Array]]] = []
    for rows in strips:
        measured.append([])
        for ratios, contrasts in _cells(one[rows], other[rows], None if tolerance is None else tolerance[rows]):
            if ratios.max() >= 1:
                return False
            measured[-1].append((ratios, contrasts))
    for scales, (*_, floor) in zip(zip(*measured, strict=True), _LUMA + 2 * _CHROMA, strict=False):
        ratios, contrasts = (np.concatenate([each[k].ravel() for each in scales]) for k in (0, 1))
        if ratios.max() >= floor:
            busy = np.sort(ratios[contrasts >= min(_BUSY, contrasts.max() / 2)])
            if ratios.max() >= _OUTLIER * busy[len(busy) * 9 // 10]:
                return False
    return True


def conversion_tolerance(picture: Array, has_palette: bool) -> Array:
    """Return the levels by which a change of colour space may move each pixel. Saturated ones move most."""
    planes = cv2.split(picture)
    saturation = cv2.subtract(reduce(cv2.max, planes), reduce(cv2.min, planes))
    return cv2.convertScaleAbs(saturation, alpha=_SATURATION_TOLERANCE, beta=_PALETTE_TOLERANCE if has_palette else 1)


def has_tint(one: Array, other: Array, steps: float) -> bool:
    """Whether their mean colours differ by more than rounding and JPEG's `steps` explain."""
    red, green, blue = np.subtract(cv2.mean(one), cv2.mean(other))[:3]
    return one.ndim == 3 and max(abs(red - green), abs(blue - green)) > _TINT + steps / 6


def has_own_noise(one: Array, other: Array, steps: float) -> bool:
    """Whether blocks' means differ by more than JPEG's `steps` explain, as those of two shots of a still scene do."""
    greys = grey_bytes(one), grey_bytes(other)
    differences = block_means(greys[0]) - block_means(greys[1])
    # Ringing that is clipped at black or at the brightest level moves a block's mean, so those blocks are left out.
    highest = np.maximum(*greys)
    extremes = _block_maxima(np.maximum(cv2.add(highest, 255 - int(highest.max())), ~np.minimum(*greys)), BLOCK)
    differences = differences[extremes[: len(differences), : differences.shape[1]] < 250]
    if differences.size < 16:
        return False
    # A single channel may be clipped too, so the largest tenth of the squares is trimmed. The factor of 1.27 makes up
    # for that in the deviation.
    squares = np.sort(np.square(differences - differences.mean()))
    deviation = 1.27 * np.sqrt(squares[: len(squares) * 9 // 10].mean())
    return bool(deviation > _ROUNDING + 1.7 * steps / BLOCK / 12**0.5)


def _cells(one: Array, other: Array, tolerance: Array | None) -> Iterator[tuple[Array, Array]]:
    """Yield each cell's ratio of difference to allowance, and its contrast, for each scale of luma and then chroma."""
    planes = [cv2.split(cv2.cvtColor(each, cv2.COLOR_RGB2YCrCb)) if each.ndim == 3 else [each] for each in (one, other)]
    for number, pair in enumerate(zip(*planes, strict=True)):
        difference = cv2.subtract(pair[0], pair[1], dtype=cv2.CV_32F)
        # A mark on a plain ground is in only one of the pictures, so the lower of their two contrasts is used.
        contrast: Array = np.minimum(*map(_contrast, pair)).astype(np.float32)
        if number == 0:
            luma_contrast = contrast
            difference = cv2.GaussianBlur(difference, (5, 5), 0.9)
        else:  # JPEG stores chroma at half the resolution, and clipping moves errors from luma into it
            contrast = contrast + luma_contrast / 4
            difference = cv2.blur(difference, (3, 3))
        extra = 0 if tolerance is None else _spread(_block_maxima(tolerance, BLOCK))
        for scale, (levels, share, _) in enumerate(_CHROMA if number else _LUMA):
            if scale:
                difference = cv2.GaussianBlur(cv2.pyrDown(difference), (7, 7), 1 + scale / 4)
            yield _block_maxima(np.abs(difference), BLOCK >> scale) / (levels + share * contrast + extra), contrast


def _contrast(plane: Array) -> Array:
    """Return the range of values in each cell and its eight neighbours, which is as far as JPEG spreads an edge."""
    return cv2.subtract(_spread(_block_maxima(plane, BLOCK)), ~_spread(_block_maxima(~plane, BLOCK)))


def _block_maxima(plane: Array, side: int) -> Array:
    return cv2.dilate(plane, np.ones((side, side), np.uint8), anchor=(0, 0))[::side, ::side]


def _spread(cells: Array) -> Array:
    return cv2.dilate(cells, np.ones((3, 3), np.uint8))
