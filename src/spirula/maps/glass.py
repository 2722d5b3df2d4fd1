"""Find the tissue on a slide, so that the empty glass need not be mapped.

Glass is bright, flat and nearly colourless, and whatever is a little darker than it in any colour counts as tissue.
A doubtful area is kept as tissue, because the model can still label it as glass.
"""

import copy

import cv2
import numpy as np

from spirula.aliases import Array
from spirula.images.raster import Raster
from spirula.images.sampling import overview

_OVERVIEW_SIDE = 1600  # the most pixels a side of the small copy that is searched
_LEAST_SHRINKING = 8
_MARGIN = 2  # pixels of the overview that are added around the tissue

# These are in levels of a byte.
_DARKEST_GLASS = 190
_MOST_TINT = 12  # the difference between the red, green and blue of glass
_MOST_RIPPLE = 4  # the difference between nearby pixels of glass
_FAINTEST_STAIN = 6  # how much darker than the glass an area of tissue must be
_FAINTEST_CELL = 25  # how much darker than the glass an isolated speck must be
_PADDING = 254  # Scanners fill what they did not scan with pure white.

# These are in µm.
_WIDEST_GAP = 150  # Fat cells and small lumina are as clear as glass, but belong to the tissue.
_SPECK = 30
_USUAL_PIXEL = 0.5  # for a slide that gives no pixel size

_LEAST_GLASS = 0.002  # the share of the overview that must be glass for its colour to be measured


def find_tissue(raster: Raster) -> Array | None:
    """Return a low-resolution mask of the tissue on the whole raster, or None if that is not a bright-field slide."""
    if not raster.stored.is_slide or raster.stored.model != "rgb" or raster.dtype != np.uint8:
        return None
    in_color = copy.copy(raster)
    in_color.chosen_bands = None
    side = min(_OVERVIEW_SIDE, max(raster.level_shapes[0]) // _LEAST_SHRINKING + 1)
    picture = np.ascontiguousarray(overview(in_color, side).values[..., :3])
    microns = raster.pixel_size[0] if raster.pixel_size and raster.pixel_unit == "µm" else _USUAL_PIXEL
    microns *= raster.width / picture.shape[1]
    glass = _glass_color(picture)
    stained = _closed(_is_darker(picture, glass - _FAINTEST_STAIN), _SPECK / microns)
    _, numbers, sizes, _ = cv2.connectedComponentsWithStats(stained.view(np.uint8))
    is_large = sizes[:, cv2.CC_STAT_AREA] * microns**2 > _SPECK**2
    # A dark speck may be a single cell, so it is mapped. Most are dust, so no wide gap is bridged to reach one.
    tissue = _closed(stained & is_large[numbers], _WIDEST_GAP / microns) | _is_darker(picture, glass - _FAINTEST_CELL)
    return cv2.dilate(tissue.view(np.uint8), np.ones((3, 3), np.uint8), iterations=_MARGIN).view(bool)


def _is_darker(picture: Array, color: Array) -> Array:
    """Return which pixels are darker than `color` in any of red, green and blue."""
    return np.asarray(cv2.inRange(picture, color, np.full(3, 255.0)) == 0)


def _closed(marked: Array, gap: float) -> Array:
    """Fill every gap that is narrower than `gap`. Distance transforms make this closing as quick for any width."""
    # The border keeps the image's edge from counting as the far side of a gap.
    border = min(int(gap / 2) + 1, max(marked.shape))
    is_far = _distances(~np.pad(marked, border)) > gap / 2
    return np.asarray(marked | (_distances(~is_far) > gap / 2)[border:-border, border:-border])


def _distances(inside: Array) -> Array:
    return cv2.distanceTransform(inside.view(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_PRECISE)


def _glass_color(picture: Array) -> Array:
    """Estimate the RGB colour of the empty glass. It is taken as white if too little of it can be seen."""
    red, green, blue = cv2.split(picture)
    darkest, brightest = np.minimum(np.minimum(red, green), blue), np.maximum(np.maximum(red, green), blue)
    is_flat = cv2.morphologyEx(darkest, cv2.MORPH_GRADIENT, np.ones((5, 5), np.uint8)) <= _MOST_RIPPLE
    is_glass = is_flat & (darkest >= _DARKEST_GLASS) & (darkest < _PADDING) & (brightest - darkest <= _MOST_TINT)
    if is_glass.mean() < _LEAST_GLASS:
        return np.full(3, 255.0)
    # A high quantile is taken, in case most of what looks like glass is very pale tissue.
    return np.asarray(np.quantile(picture[is_glass], 0.9, axis=0), float)
