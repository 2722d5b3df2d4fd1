"""Draw an inspection's heat and defects over its image."""

from collections.abc import Iterator

import cv2
import numpy as np

from spirula.aliases import Array, Box
from spirula.dense.boxes import centred_on
from spirula.images.display import for_display
from spirula.images.raster import Raster
from spirula.inspection import Inspection

OVERLAY_SIDE = 2400

# The tint fades out below the threshold, so that a good surface stays plain. It is yellow there, and red at the
# image's peak, unless that is under twice the threshold.
_FAINTEST, _LEAST_RED = 0.6, 2.0  # in thresholds
_TINTS = ((255, 230, 0, 0.0), (255, 200, 0, 0.35), (255, 0, 48, 0.5))
_BOX_COLOR = (255, 0, 96)
_MARGIN = 3  # pixels between a defect and its frame, which would otherwise hide a small one


def overlay(raster: Raster, found: Inspection, longest_side: int = OVERLAY_SIDE) -> Array:
    """RGB bytes. A larger image is shrunk, and its heat keeps its peaks."""
    shown = for_display(raster, longest_side)
    return _drawn(shown, found.heat_preview(shown.shape[:2]), found, raster.check_box(None))


def close_ups(raster: Raster, found: Inspection, side: int) -> Iterator[Array]:
    """Each defect with its surroundings, the worst first, as a square of at most `side` pixels of the image."""
    for defect in found.defects:
        box = centred_on(defect.box, (side, side), found.shape)
        yield _drawn(for_display(raster.read(box), side), found.read_heat(box), found, box)


def _drawn(shown: Array, heat: Array, found: Inspection, view: Box) -> Array:
    """`shown` and `heat` cover the box `view` of the image."""
    threshold = max(found.threshold, 1e-6)
    stops = _FAINTEST * threshold, threshold, max(_LEAST_RED * threshold, found.score)
    is_warm, picture = heat > stops[0], shown.copy()
    tints = np.transpose([np.interp(heat[is_warm], stops, channel) for channel in zip(*_TINTS, strict=True)])
    picture[is_warm] = np.rint(shown[is_warm] * (1 - tints[:, 3:]) + tints[:, :3] * tints[:, 3:])
    height, width = heat.shape
    scale, thickness = np.divide((width, height), np.subtract(view[2:], view[:2])), 1 + min(width, height) // 400
    for defect in found.defects:
        corners = (np.reshape(defect.box, (2, 2)) - view[:2]) * scale
        if (corners[0] < (width, height)).all() and (corners[1] > 0).all():
            framed = np.rint(corners + np.array([[-_MARGIN], [_MARGIN - 1]])).clip(0, (width - 1, height - 1))
            first, last = framed.astype(int).tolist()
            cv2.rectangle(picture, first, last, _BOX_COLOR, thickness)
    return picture
