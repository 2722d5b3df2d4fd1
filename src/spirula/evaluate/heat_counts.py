"""Measure how well heat maps show the flaws, from histograms of their pixels, so that no heat map need be kept.

AUPRO is that of Bergmann and others, "The MVTec anomaly detection dataset", 2021. A flaw is a connected region of a
mask, with diagonal neighbours counted. At each threshold, the overlap is the share of a flaw's pixels that are above
it, averaged over all flaws. The overlap is integrated over the false positive rate of all other pixels, from 0 to 30%,
and divided by that span.
"""

from collections.abc import Callable

import cv2
import numpy as np

from spirula.aliases import Array, Box
from spirula.images.regions import bounds_of

NEAR = 16  # a flaw counts as located if the hottest pixel is within this many pixels of the mask
MOST_FALSE_POSITIVES = 0.3

_BITS = 20  # this many leading bits of a float32 choose its bin, whose width is then at most a 2,000th of the value
_STRIP_PIXELS = 1 << 22


class HeatCounts:
    """Histograms of the heat of good and of flawed pixels. They take 25 MB, however many heat maps are added."""

    def __init__(self) -> None:
        self._good, self._flawed, self._overlap = np.zeros((3, 1 << _BITS))
        self._located: list[bool] = []

    def add(self, read_heat: Callable[[Box], Array], shape: tuple[int, ...], mask: Array | None = None) -> None:
        """Count one image, a strip at a time. A good image has no mask, and a flawed one's mask must not be empty."""
        height, width = shape[:2]
        weights = None if mask is None else _FlawWeights(mask)
        most, hottest = -np.inf, (0, 0)
        step = max(_STRIP_PIXELS // width, 1)
        for top in range(0, height, step):
            heat = read_heat((0, top, width, min(top + step, height)))
            bins = _bins(heat)
            if mask is None or weights is None:
                np.add.at(self._good, bins.ravel(), 1.0)
                continue
            marked = mask[top : top + step]
            np.add.at(self._good, bins[~marked], 1.0)
            np.add.at(self._flawed, bins[marked], 1.0)
            np.add.at(self._overlap, bins[marked], weights.of_rows(top, top + step))
            row, column = divmod(int(heat.argmax()), width)
            if heat[row, column] > most:
                most, hottest = heat[row, column], (top + row, column)
        if mask is not None:
            self._located.append(_is_near(mask, *hottest))

    @property
    def located(self) -> float | None:
        """The share of flawed images whose hottest pixel is within `NEAR` pixels of the mask."""
        return float(np.mean(self._located)) if self._located else None

    @property
    def auroc(self) -> float | None:
        return area_under(self._good, self._flawed)

    @property
    def aupro(self) -> float | None:
        return area_under(self._good, self._overlap, MOST_FALSE_POSITIVES)


def area_under(good: Array, flawed: Array, limit: float = 1.0) -> float | None:
    """Return the area under a ROC curve up to the false positive rate `limit`, divided by that limit.

    `good` and `flawed` are histograms over the same ascending scores. The result is None if either is empty.

    >>> area_under(np.array([1, 1, 0]), np.array([0, 1, 1]))
    0.875
    """
    if not (good.any() and flawed.any()):
        return None
    used = np.flatnonzero(good + flawed)[::-1]
    x, y = (np.append(0, np.cumsum(counts[used])) / counts.sum() for counts in (good, flawed))
    end = min(int(np.searchsorted(x, limit)), len(x) - 1)
    last = np.interp(limit, x[end - 1 : end + 1], y[end - 1 : end + 1])
    return float(np.trapezoid(np.append(y[:end], last), np.append(x[:end], limit)) / limit)


class _FlawWeights:
    """Each marked pixel's share of its own flaw, so that a small flaw counts as much as a large one."""

    def __init__(self, mask: Array) -> None:
        box = bounds_of(mask)
        marked = mask[box]
        flaws = cv2.connectedComponents(marked.astype(np.uint8), connectivity=8)[1][marked].astype(np.intp)
        self._weights = 1 / np.bincount(flaws)[flaws]
        self._rows = box[0].start + marked.nonzero()[0]

    def of_rows(self, top: int, bottom: int) -> Array:
        """Return the weights of the marked pixels in these rows, in row-major order."""
        return np.asarray(self._weights[slice(*np.searchsorted(self._rows, [top, bottom]))])


def _bins(heat: Array) -> Array:
    """Return each value's bin. A float's leading bits sort as it does, once those of negative ones are inverted."""
    bits = (heat.astype(np.float32) + np.float32(0)).view(np.int32) >> (32 - _BITS)  # Adding 0 turns -0 into 0.
    return np.where(bits < 0, ~bits, bits + (1 << (_BITS - 1)))


def _is_near(mask: Array, row: int, column: int) -> bool:
    top, left = max(row - NEAR, 0), max(column - NEAR, 0)
    rows, columns = mask[top : row + NEAR + 1, left : column + NEAR + 1].nonzero()
    return bool((np.hypot(top + rows - row, left + columns - column) <= NEAR).any())
