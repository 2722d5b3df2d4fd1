"""Find the defects in an image's heat, and name their kinds."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Protocol

import cv2
import numpy as np

from spirula.aliases import Array, Box, Label
from spirula.dense.boxes import centred_on, shape_of
from spirula.images.raster import Raster, open_image
from spirula.inspection.tiles import CELL

_LINK = 2.5  # connected cells belong to one defect while their scores are within this much below the threshold
_EXTENT = 0.4  # a defect's extent is measured at this share of the way from that level up to its peak
# A peak is only an echo of another if it is under this share of the other's height, and within so many cells of it.
_ECHO = 0.2
_ECHO_REACH = 16
_MOST_NAMED = 100  # defects of one image whose kind is predicted
_KIND_SIDES = 48, 1024  # the least and the greatest side of the crop from which it is predicted


@dataclass(frozen=True)
class Defect:
    """One flaw in an image: a connected patch of heat that passes the threshold.

    Attributes
    ----------
    box : tuple of int
        Its left, top, right and bottom, in pixels. That of a small flaw reaches up to about 15 pixels beyond it.
    area : int
        Its area in pixels.
    score : float
        Its highest heat.
    kind : str, int, float, bool or None
        The class that the model `kinds` gave it, if one was passed to `Inspector.inspect`.

    Examples
    --------
    >>> left, top, right, bottom = Defect((8, 4, 20, 12), area=80, score=9.5).box
    >>> right - left, bottom - top
    (12, 8)
    """

    box: Box
    area: int
    score: float
    kind: Label | None = None


class _Prediction(Protocol):
    @property
    def label(self) -> Label: ...


class KindClassifier(Protocol):
    """What is needed of a `spirula.Model`, which this package may not import, to name the kinds of defects."""

    def predict(self, images: Raster, *, jobs: int) -> Sequence[_Prediction]: ...


def find_defects(heat: Array, threshold: float, shape: tuple[int, int]) -> list[Defect]:
    """Return the defects in the heat of an image of `shape`, the worst first. Each has a cell above the threshold."""
    found = []
    low = threshold - _LINK
    for rows in _hot_rows(heat, threshold, low):
        some = heat[rows].astype(np.float32)
        _, numbers, boxes, _ = cv2.connectedComponentsWithStats((some > low).view(np.uint8))
        for number in np.unique(numbers[some > threshold]):
            left, top, width, height = boxes[number, :4].tolist()
            window = np.s_[top : top + height, left : left + width]
            own = np.where(numbers[window] == number, some[window], low)
            row, column = np.add(np.unravel_index(own.argmax(), own.shape), (rows.start + top, left))
            near = heat[
                max(row - _ECHO_REACH, 0) : row + _ECHO_REACH, max(column - _ECHO_REACH, 0) : column + _ECHO_REACH
            ]
            if own.max() - low < _ECHO * (float(near.max()) - low):
                continue
            # A strong flaw heats cells far around it, so the outline is drawn at a level well up its slope.
            is_inside = own > low + _EXTENT * (own.max() - low)
            x, y, width, height = cv2.boundingRect(is_inside.view(np.uint8))
            left, top = CELL * (left + x), CELL * (rows.start + top + y)
            box = left, top, min(left + CELL * width, shape[1]), min(top + CELL * height, shape[0])
            area = min(CELL**2 * int(is_inside.sum()), (box[2] - left) * (box[3] - top))
            found.append(Defect(box, area, float(own.max())))
    return sorted(found, key=lambda each: -each.score)


def with_kinds(defects: list[Defect], raster: Raster, model: KindClassifier) -> list[Defect]:
    """Return the defects, the worst of them with the `kind` that the model predicts for a crop around each."""
    named = []
    for defect in defects[:_MOST_NAMED]:
        height, width = np.clip(shape_of(defect.box), *_KIND_SIDES).tolist()
        box = centred_on(defect.box, (height, width), raster.level_shapes[0])
        piece = open_image(raster.read(box, masked=True), white=raster.declared_white)
        named.append(replace(defect, kind=model.predict(piece, jobs=1)[0].label))
    return named + defects[_MOST_NAMED:]


def _hot_rows(heat: Array, threshold: float, low: float) -> Iterator[slice]:
    """Yield runs of rows that hold whole defects, so that a long strip is never labelled all at once."""
    peaks = heat.max(axis=1).astype(float)
    for first, last in np.flatnonzero(np.diff(peaks > low, prepend=False, append=False)).reshape(-1, 2).tolist():
        if peaks[first:last].max() > threshold:
            yield slice(first, last)
