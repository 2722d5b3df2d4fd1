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

# The tint runs through three RGBA colours. It is transparent well below the threshold, so that a good surface stays
# plain, and yellow at the threshold. It is red at the image's highest score, but never below twice the threshold.
_TINTS = ((255, 230, 0, 0.0), (255, 200, 0, 0.35), (255, 0, 48, 0.5))
_TRANSPARENT_BELOW, _LOWEST_RED = 0.6, 2.0  # as multiples of the threshold
_BOX_COLOR = (255, 0, 96)
_MARGIN = 3  # pixels between a defect and its frame, which would otherwise hide a small one


def overlay(raster: Raster, inspection: Inspection, longest_side: int = OVERLAY_SIDE) -> Array:
    """Return the image in RGB, with its heat and defects drawn on. Shrinking a large one loses no peak of heat."""
    picture = for_display(raster, longest_side)
    return _draw(picture, inspection.heat_preview(picture.shape[:2]), inspection, raster.check_box(None))


def close_ups(raster: Raster, inspection: Inspection, side: int) -> Iterator[Array]:
    """Yield an overlay of each defect and its surroundings, the worst first. Each covers up to `side` pixels a side."""
    for defect in inspection.defects:
        box = centred_on(defect.box, (side, side), inspection.shape)
        yield _draw(for_display(raster.read(box), side), inspection.read_heat(box), inspection, box)


def _draw(plain: Array, heat: Array, inspection: Inspection, view: Box) -> Array:
    """Return a tinted copy of `plain` with the defects framed. It and `heat` both show the box `view` of the image."""
    threshold = max(inspection.threshold, 1e-6)
    stops = _TRANSPARENT_BELOW * threshold, threshold, max(_LOWEST_RED * threshold, inspection.score)
    is_warm = heat > stops[0]
    tints = np.transpose([np.interp(heat[is_warm], stops, channel) for channel in zip(*_TINTS, strict=True)])
    colors, opacity = tints[:, :3], tints[:, 3:]
    picture = plain.copy()
    picture[is_warm] = np.rint(plain[is_warm] * (1 - opacity) + colors * opacity)

    height, width = heat.shape
    scale = np.divide((width, height), np.subtract(view[2:], view[:2]))
    thickness = 1 + min(width, height) // 400
    for defect in inspection.defects:
        corners = (np.reshape(defect.box, (2, 2)) - view[:2]) * scale
        is_in_view = (corners[0] < (width, height)).all() and (corners[1] > 0).all()
        if is_in_view:
            frame = np.rint(corners + np.array([[-_MARGIN], [_MARGIN - 1]])).clip(0, (width - 1, height - 1))
            top_left, bottom_right = frame.astype(int).tolist()
            cv2.rectangle(picture, top_left, bottom_right, _BOX_COLOR, thickness)
    return picture
