"""Count the pixels of heat maps by their heat, and measure from those counts how well they show the flaws.

AUPRO is that of Bergmann and others, "The MVTec anomaly detection dataset", 2021. At each threshold, the overlap is the
mean over all flaws of the share of each one's pixels that is above it. A flaw is a part of a mask whose pixels are
joined by sides or corners. The overlap is integrated over the rate of false positives among all other pixels, from 0 to
30%, and divided by that span.
"""

from collections.abc import Callable

import cv2
import numpy as np

from spirula.aliases import Array, Box
from spirula.images.regions import bounds_of

NEAR = 16  # pixels between the hottest one and the mask
MOST_FALSE_POSITIVES = 0.3

_BITS = 20  # of a float32 that choose its bin, which is then at most a 2,000th of its value wide
_STRIP_PIXELS = 1 << 22


class HeatCounts:
    """It takes 25 MB, whatever the number and the scale of the heat maps."""

    def __init__(self) -> None:
        self._good, self._flawed, self._overlap = np.zeros((3, 1 << _BITS))
        self._located: list[bool] = []

    def add(self, read_heat: Callable[[Box], Array], shape: tuple[int, ...], mask: Array | None = None) -> None:
        """Count one image, a strip at a time. A good one has no mask, and a flawed one's must mark something."""
        height, width = shape[:2]
        weights = None if mask is None else _FlawWeights(mask)
        most, hottest, step = -np.inf, (0, 0), max(_STRIP_PIXELS // width, 1)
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
    """The mean height of a ROC curve up to a rate of false positives, from the counts at each of some rising values.

    >>> area_under(np.array([1, 1, 0]), np.array([0, 1, 1]))
    0.875
    """
    if not (good.any() and flawed.any()):
        return None
    used = np.flatnonzero(good + flawed)[::-1]
    across, up = (np.append(0, np.cumsum(counts[used])) / counts.sum() for counts in (good, flawed))
    end = min(int(np.searchsorted(across, limit)), len(across) - 1)
    last = np.interp(limit, across[end - 1 : end + 1], up[end - 1 : end + 1])
    return float(np.trapezoid(np.append(up[:end], last), np.append(across[:end], limit)) / limit)


class _FlawWeights:
    """Each marked pixel's share of its own flaw, so that a small flaw counts as much as a large one."""

    def __init__(self, mask: Array) -> None:
        marked = mask[box := bounds_of(mask)]
        flaws = cv2.connectedComponents(marked.astype(np.uint8), connectivity=8)[1][marked].astype(np.intp)
        self._weights = 1 / np.bincount(flaws)[flaws]
        self._rows = box[0].start + marked.nonzero()[0]

    def of_rows(self, top: int, bottom: int) -> Array:
        """In reading order."""
        return np.asarray(self._weights[slice(*np.searchsorted(self._rows, [top, bottom]))])


def _bins(heat: Array) -> Array:
    """A float's leading bits rise with it, once those of negative ones are turned over."""
    bits = (heat.astype(np.float32) + np.float32(0)).view(np.int32) >> (32 - _BITS)  # Adding 0 turns -0 into 0.
    return np.where(bits < 0, ~bits, bits + (1 << (_BITS - 1)))


def _is_near(mask: Array, row: int, column: int) -> bool:
    top, left = max(row - NEAR, 0), max(column - NEAR, 0)
    rows, columns = mask[top : row + NEAR + 1, left : column + NEAR + 1].nonzero()
    return bool((np.hypot(top + rows - row, left + columns - column) <= NEAR).any())
