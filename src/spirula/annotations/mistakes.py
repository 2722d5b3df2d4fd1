"""Heuristics that find common mistakes in label images."""

import numpy as np

from spirula.aliases import Array
from spirula.images.background import edge_of
from spirula.images.raster import Raster

_SAMPLED_SIDE = 1024
_SAMPLED_LINES = 32


def shows_image(labels: Raster, image: Raster) -> bool:
    """Tell whether the marks were saved on top of the image, so that their brightness rises and falls with its."""
    height, width = image.level_shapes[0]
    left, top = max(width - _SAMPLED_SIDE, 0) // 2, max(height - _SAMPLED_SIDE, 0) // 2
    box = left, top, width - left, height - top
    steps = []
    for raster in (labels, image):
        values = np.atleast_3d(raster.pixels(box, find_gaps=False).values)[..., :3].mean(axis=2, dtype=np.float32)
        steps.append(np.sign(np.nan_to_num(values[:, 2:] - values[:, :-2])))
    same, opposite = (np.count_nonzero(steps[0] * steps[1] == sign) for sign in (1, -1))
    # A true mask shares only the image's outlines, and the noise of compression disagrees as often as it agrees.
    return bool(same - opposite > max(0.4 * np.count_nonzero(steps[1]), 0.1 * steps[1].size))


def zero_looks_like_class(labels: Array) -> bool:
    """Tell whether the label 0 seems to be one of several classes that together cover the whole image.

    Such classes are solid, reach the image's edge, and border on each other. Strokes and scattered shapes lie apart, so
    that nearly all of their outline is against 0.
    """
    marked = unmarked = between = against_unmarked = total = 0
    for lines in _some_lines(labels):
        first, second = lines[:, :-1], lines[:, 1:]
        is_border = (first != second) & (first >= 0) & (second >= 0)
        shared = int(np.count_nonzero(is_border & (first > 0) & (second > 0)))
        between += shared
        against_unmarked += int(is_border.sum()) - shared
        marked += int((lines > 0).sum())
        unmarked += int((lines == 0).sum())
        total += lines.size
    is_spread = marked > 0.4 * total and np.mean(edge_of(labels) > 0) > 0.25
    is_solid = marked > 4 * (between + against_unmarked)
    return bool(is_solid and is_spread and unmarked > 0.05 * total and 4 * between > against_unmarked)


def has_blended_values(labels: Array) -> bool:
    """Tell whether smoothing has blended a class with 0, and so given its edges the value of another class.

    The sign is a value that has marks of its own, and also forms a rim of one pixel around a higher value.
    """
    rims, solid = [], []
    outline = 0
    for lines in _some_lines(labels):
        before, own, after = lines[:, :-2], lines[:, 1:-1], lines[:, 2:]
        rims.append(own[(before == 0) & (own > 0) & (after > own)])
        outline += int(np.count_nonzero((before == 0) & (own > 0)))
        # A run that goes from 0 back to 0 is a mark of its own.
        runs = lines.ravel()[np.flatnonzero(np.diff(lines.ravel(), prepend=0))]
        solid.append(runs[1:-1][(runs[:-2] == 0) & (runs[2:] == 0)])
    values, counts = np.unique(np.concatenate(solid), return_counts=True)
    return bool(np.isin(np.concatenate(rims), values[counts > 0.1 * outline]).sum() > max(0.1 * outline, 8))


def _some_lines(labels: Array) -> list[Array]:
    """Return some evenly spaced rows, and some such columns as rows."""
    return [plane[:: len(plane) // _SAMPLED_LINES + 1] for plane in (labels, labels.T)]
