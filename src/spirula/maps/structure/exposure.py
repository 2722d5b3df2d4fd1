"""Tell whether an image is darker or brighter than the marked ones, whatever the proportions of its classes.

Each class has a histogram of brightness. For each of many gains, those are mixed in the proportions that best explain
the image's own histogram. A gain is accepted only if it explains the image well, and clearly better than no gain.
"""

import logging

import cv2
import numpy as np

from spirula.aliases import Array, Box
from spirula.dense.boxes import spread_squares
from spirula.dense.channels import Channels, halve
from spirula.dense.scan import with_data
from spirula.images.ranges import ValueRange
from spirula.images.raster import Raster

log = logging.getLogger(__name__)

LEVEL = 2  # the level of the pyramid on which brightness is measured, where little noise is left

# Brightness is binned by its logarithm, so that a gain is a shift.
_BINS_AN_OCTAVE, _OCTAVES, _PEDESTAL = 24, 12, 2**-11
_BINS = _BINS_AN_OCTAVE * _OCTAVES
_SIDE, _SQUARES = 128, 24  # the size and the number of the squares that are sampled from an image
_STEPS = 8  # of expectation–maximisation

# These were chosen on NASA's micrographs, and on made-up phases and pores.
_SLIGHT_SHIFT = 3  # bins. A larger shift is reported to the user.
_MOST_SHIFT = 30  # bins
_BLURS = 1, 2.5  # bins: the first tells a class from something else, and the second tolerates some shading
_OUTLIER_SHARE = 0.01  # the share of an image that may belong to no class, such as borders and lettering
_COST_OF_A_SHIFT, _COST_OF_AN_OCTAVE = 0.15, 0.2  # penalties that are added to the divergence
_GOOD_FIT, _BAD_FIT = 0.55, 0.9  # divergences


def class_histograms(brightness: Array, labels: Array, weights: Array, classes: int) -> Array:
    """Return a weighted histogram for each class, from the `brightness` of marked pixels on the pyramid's `LEVEL`."""
    counts = np.zeros((classes, _BINS), np.float32)
    np.add.at(counts, (labels, _bins(brightness)), weights)
    return counts


def find_gain(
    histograms: Array, raster: Raster, boxes: list[Box], channels: Channels, value_range: ValueRange
) -> float:
    """Return the gain by which the image's values must be divided to match the marks. It is 1 for most images."""
    counts = np.zeros(_BINS)
    for _, pixels in with_data(raster, spread_squares(boxes, _SIDE)[:_SQUARES]):
        brightness = halve(halve(channels.planes(pixels, value_range, 4).values)).mean(axis=0)
        # Pure black and white are clipped, or are no part of the picture.
        is_usable = (brightness > 0) & (brightness < 0.999)
        if pixels.valid is not None:
            is_usable &= pixels.valid[::4, ::4]
        counts += np.bincount(_bins(brightness[is_usable]), minlength=_BINS)
    if not counts.any():
        return 1.0
    shifts = np.arange(-_MOST_SHIFT, _MOST_SHIFT + 1)
    shifted = np.array([np.roll(counts, -each) for each in shifts])
    sharp, soft = (_divergences(_shares(histograms, sigma), _shares(shifted, sigma)) for sigma in _BLURS)
    costs = (_COST_OF_A_SHIFT + _COST_OF_AN_OCTAVE * np.abs(shifts) / _BINS_AN_OCTAVE) * (shifts != 0)
    best = np.argmin((sharp + soft) / 2 + costs)
    shift = shifts[best] if sharp[best] < _GOOD_FIT else 0
    gain = float(2 ** (shift / _BINS_AN_OCTAVE))
    if abs(shift) > _SLIGHT_SHIFT:
        log.warning(
            "the image looks %.2f times as bright as the marked ones, which is allowed for; check its map", gain
        )
    elif shift == 0 and sharp[shifts == 0] > _BAD_FIT:
        log.warning("much of the image is unlike every class in brightness; check its map, or add marks on it")
    return gain


def _divergences(classes: Array, images: Array) -> Array:
    """Return the Kullback–Leibler divergence of each row of `images` from the best mixture of the rows of `classes`."""
    outliers = _OUTLIER_SHARE / _BINS
    mixtures = np.full((len(images), len(classes)), 1 / len(classes))
    for _ in range(_STEPS):
        mixtures *= images / (mixtures @ classes + outliers) @ classes.T
        mixtures /= mixtures.sum(axis=1, keepdims=True) + 1e-30
    return np.asarray(np.vecdot(images, np.log((images + 1e-12) / (mixtures @ classes + outliers))))


def _shares(counts: Array, sigma: float) -> Array:
    """Return each histogram blurred by `sigma` bins, and scaled to sum to 1."""
    smooth = cv2.sepFilter2D(counts, -1, cv2.getGaussianKernel(2 * int(3 * sigma) + 1, sigma), np.ones(1))
    return np.asarray(smooth / np.maximum(smooth.sum(axis=1, keepdims=True), 1e-30))


def _bins(brightness: Array) -> Array:
    octaves = np.log2(np.maximum(brightness, _PEDESTAL) / _PEDESTAL)
    return np.asarray(octaves * _BINS_AN_OCTAVE, int).clip(0, _BINS - 1)
