"""Find how much to shrink an image whose resolution may be higher than that of the model's training images."""

from dataclasses import replace

import numpy as np

from spirula.aliases import Array, Box
from spirula.dense.boxes import spread_squares
from spirula.dense.channels import Channels, blur, shrink_planes
from spirula.dense.scan import with_data
from spirula.descriptors.windows import Window
from spirula.images.raster import Raster
from spirula.maps.texture.reading import WindowReader

_SHRINKINGS = (2, 3, 4, 6, 8)
_TRIAL_WINDOWS, _FIRST_TRIAL_WINDOWS = 11, 4  # The first, smaller trial is enough for most images.
_SIDE, _SQUARES, _BLOCK = 256, 12, 32  # Detail is measured in so many squares of this side, block by block.
# The multiples of these, modulo 1, are spread evenly. The first chooses a box, and the others a point within it.
_SPREADING = np.array([0.618034, 0.754878, 0.569840])

# These were chosen on enlarged mosaics made from KTH-TIPS and UIUC.
_FAMILIAR = -0.15  # The novelty of a shrunken image must be below this.
_CLEARLY_FAMILIAR = -0.4  # If the novelty of an image is below this, no shrinking is tried.
_LEAST_IMPROVEMENT = 0.02  # by which each further shrinking must lower the novelty
_FINE = 0.85  # An image has fine detail if its finest octave has more than this share of the next one's energy.


def at_known_scale(reader: WindowReader, raster: Raster, boxes: list[Box]) -> WindowReader:
    """Return a reader that shrinks the image for as long as that makes a few trial windows look more familiar."""
    room = min(raster.level_shapes[0])
    others = [replace(reader, window=min(reader.window, room // step), shrinking=step) for step in _SHRINKINGS]
    others = [each for each in others if 2 * each.window > reader.window]
    if not reader.scorer.finds_scale or not others:
        return reader
    first = _mean_novelty(reader, raster, boxes, _FIRST_TRIAL_WINDOWS)
    if first < _CLEARLY_FAMILIAR:
        return reader
    # Shrinking loses small regions, so an image with fine detail stays as it is, unless it fits no class.
    has_detail = _has_fine_detail(raster, boxes)
    if has_detail and first < 0:
        return reader
    best, least = reader, _mean_novelty(reader, raster, boxes, _TRIAL_WINDOWS)
    if has_detail and least < 0:
        return reader
    for other in others:
        novelty = _mean_novelty(other, raster, boxes, _TRIAL_WINDOWS)
        if novelty > least - _LEAST_IMPROVEMENT:
            break
        best, least = other, novelty
    return best if least < _FAMILIAR else reader


def _has_fine_detail(raster: Raster, boxes: list[Box]) -> bool:
    """Tell whether the image has detail at its full resolution. The sharpest blocks decide, since they may be few."""
    energies = []
    for _, pixels in with_data(raster, spread_squares(boxes, _SIDE)[:_SQUARES]):
        planes = Channels(raster.bands, raster.is_picture).planes(pixels, raster.value_range, _BLOCK).detailed[:1]
        octaves = np.abs(np.diff(np.concatenate([planes, blur(planes, 1), blur(planes, 2)]), axis=0))
        energies.append(shrink_planes(octaves, _BLOCK).reshape(2, -1))
    if not energies:
        return True
    finest, coarser = np.quantile(np.hstack(energies), 0.97, axis=1)
    return bool(finest > _FINE * coarser)


def _mean_novelty(reader: WindowReader, raster: Raster, boxes: list[Box], count: int) -> float:
    """Return the mean novelty of `count` windows whose centres are spread over the boxes, or 0 if none has data."""
    side = reader.window * reader.shrinking
    found: list[Array] = []
    for which, *shares in (0.5 + np.arange(count)[:, np.newaxis] * _SPREADING) % 1:
        box = np.array(boxes[int(which * len(boxes))])
        corner = box[:2] + shares * (box[2:] - box[:2]) - side / 2
        left, top = corner.clip(0, [raster.width - side, raster.height - side]).astype(int).tolist()
        pixels = raster.pixels((left, top, left + side, top + side))
        if pixels.valid is None or pixels.valid.mean() > 0.9:
            found.extend(reader.views(reader.prepared(pixels)[0], [Window.square(0, 0, reader.window)], np.eye(1)))
    if not found:
        return 0.0
    _, novelty = reader.score(found, np.full(len(found), reader.window**2))
    return float(np.mean(novelty))
