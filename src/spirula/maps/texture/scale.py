"""Find the scale at which a model knows an image that may have a higher resolution than its training images had."""

from dataclasses import replace

import numpy as np

from spirula.aliases import Array, Box
from spirula.descriptors.windows import Window
from spirula.images.raster import Raster
from spirula.maps.texture.reading import WindowReader

_SHRINKINGS = (2, 3, 4, 6, 8)
_PROBES, _FIRST_PROBES = 11, 3  # windows
_SPREADING = np.array([0.618034, 0.754878, 0.569840])  # steps that spread points evenly: over the boxes, and within one
_PLAIN = -0.15  # the strangeness of a window that is plainly known


def at_known_scale(reader: WindowReader, raster: Raster, boxes: list[Box]) -> WindowReader:
    """A few windows are tried. If most are strange, but plainly known in a shrunken image, that is the one to map."""
    if not reader.scorer.finds_scale or any(_probe(reader, raster, boxes, n) < 0 for n in (_FIRST_PROBES, _PROBES)):
        return reader
    room = min(raster.level_shapes[0])
    others = [replace(reader, window=min(reader.window, room // step), shrinking=step) for step in _SHRINKINGS]
    tried = [(_probe(each, raster, boxes, _PROBES), each) for each in others if 2 * each.window > reader.window]
    least, best = min(tried, key=lambda each: each[0], default=(0, reader))
    return best if least < _PLAIN else reader


def _probe(reader: WindowReader, raster: Raster, boxes: list[Box], count: int) -> float:
    """The median strangeness of some windows, whose centres lie in the boxes."""
    side = reader.window * reader.shrinking
    found: list[Array] = []
    for which, *shares in (0.5 + np.arange(count)[:, np.newaxis] * _SPREADING) % 1:
        box = np.array(boxes[int(which * len(boxes))])
        corner = box[:2] + shares * (box[2:] - box[:2]) - side / 2
        left, top = corner.clip(0, [raster.width - side, raster.height - side]).astype(int).tolist()
        pixels = raster.pixels((left, top, left + side, top + side))
        if pixels.valid is None or pixels.valid.mean() > 0.9:
            found.extend(reader.views(reader.prepared(pixels)[0], [Window.square(0, 0, reader.window)], np.eye(1)))
    return float(np.median(reader.judge(found, np.full(len(found), reader.window**2))[1])) if found else 0.0
