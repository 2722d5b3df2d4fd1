"""From the heat of an image's cells to its defects, and their kinds."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import cv2
import numpy as np

from spirula.aliases import Array
from spirula.dense.boxes import centred_on, shape_of
from spirula.images.raster import Raster, open_image
from spirula.inspection.results import Defect
from spirula.inspection.tiles import CELL

_LINK = 2.5  # below the threshold, down to which hot cells are one defect
_EXTENT = 0.4  # of the way from there to its peak, at which a defect's extent is measured
_ECHO, _ECHO_REACH = 0.2, 16  # a peak below this share of another, within so many cells of it, is its echo
_MOST_NAMED = 100
_KIND_SIDES = 48, 1024  # of the piece that a texture model is shown


def find_defects(heat: Array, threshold: float, shape: tuple[int, int]) -> list[Defect]:
    """The worst first. Each has a cell above the threshold."""
    found, low = [], threshold - _LINK
    for band in _hot_bands(heat, threshold, low):
        some = heat[band].astype(np.float32)
        _, numbers, boxes, _ = cv2.connectedComponentsWithStats((some > low).view(np.uint8))
        for number in np.unique(numbers[some > threshold]):
            left, top, width, height = boxes[number, :4].tolist()
            place = np.s_[top : top + height, left : left + width]
            own = np.where(numbers[place] == number, some[place], low)
            row, column = np.add(np.unravel_index(own.argmax(), own.shape), (band.start + top, left))
            near = heat[
                max(row - _ECHO_REACH, 0) : row + _ECHO_REACH, max(column - _ECHO_REACH, 0) : column + _ECHO_REACH
            ]
            if own.max() - low < _ECHO * (float(near.max()) - low):
                continue
            # The detectors see a strong flaw from afar, so its outline is drawn well up its slope.
            is_inside = own > low + _EXTENT * (own.max() - low)
            x, y, width, height = cv2.boundingRect(is_inside.view(np.uint8))
            left, top = CELL * (left + x), CELL * (band.start + top + y)
            box = left, top, min(left + CELL * width, shape[1]), min(top + CELL * height, shape[0])
            area = min(CELL**2 * int(is_inside.sum()), (box[2] - left) * (box[3] - top))
            found.append(Defect(box, area, float(own.max())))
    return sorted(found, key=lambda each: -each.score)


def with_kinds(defects: list[Defect], raster: Raster, model: Any) -> list[Defect]:
    """The worst of them get the label that a model which classifies gives to the piece round each."""
    named = []
    for defect in defects[:_MOST_NAMED]:
        height, width = np.clip(shape_of(defect.box), *_KIND_SIDES).tolist()
        box = centred_on(defect.box, (height, width), raster.level_shapes[0])
        piece = open_image(raster.read(box, masked=True), white=raster.declared_white)
        named.append(replace(defect, kind=model.predict(piece, jobs=1)[0].label))
    return named + defects[_MOST_NAMED:]


def _hot_bands(heat: Array, threshold: float, low: float) -> Iterator[slice]:
    """Runs of rows that hold whole defects, so that a long strip is never labelled all at once."""
    peaks = heat.max(axis=1).astype(float)
    for first, last in np.flatnonzero(np.diff(peaks > low, prepend=False, append=False)).reshape(-1, 2).tolist():
        if peaks[first:last].max() > threshold:
            yield slice(first, last)
