"""Find the scale at which a model knows an image that may have a higher resolution than its training images had."""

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
_PROBES, _FIRST_PROBES = 11, 4  # windows
_SIDE, _SQUARES, _BLOCK = 256, 12, 32  # of the sample in which detail is measured
_SPREADING = np.array([0.618034, 0.754878, 0.569840])  # steps that spread points evenly: over the boxes, and within one
# These were chosen on enlarged mosaics made from KTH-TIPS and UIUC.
_PLAIN, _BEYOND_DOUBT = -0.15, -0.4  # the strangeness of windows that are known
_GAIN = 0.02  # in strangeness, that each step must bring
_FINE = 0.85  # the energy of the finest octave over that of the next


def at_known_scale(reader: WindowReader, raster: Raster, boxes: list[Box]) -> WindowReader:
    """The image is shrunk step by step, for as long as that makes a few trial windows look less strange."""
    room = min(raster.level_shapes[0])
    others = [replace(reader, window=min(reader.window, room // step), shrinking=step) for step in _SHRINKINGS]
    others = [each for each in others if 2 * each.window > reader.window]
    if not reader.scorer.finds_scale or not others:
        return reader
    if (first := _probe(reader, raster, boxes, _FIRST_PROBES)) < _BEYOND_DOUBT:
        return reader
    # Shrinking loses small regions, so an image with fine detail stays as it is, unless it is strange.
    has_detail = _has_fine_detail(raster, boxes)
    if has_detail and first < 0:
        return reader
    best, least = reader, _probe(reader, raster, boxes, _PROBES)
    if has_detail and least < 0:
        return reader
    for other in others:
        if (strangeness := _probe(other, raster, boxes, _PROBES)) > least - _GAIN:
            break
        best, least = other, strangeness
    return best if least < _PLAIN else reader


def _has_fine_detail(raster: Raster, boxes: list[Box]) -> bool:
    """Judged by the blocks that have most of it, since it may lie in a few small regions."""
    energies = []
    for _, pixels in with_data(raster, spread_squares(boxes, _SIDE)[:_SQUARES]):
        planes = Channels(raster.bands, raster.is_picture).planes(pixels, raster.value_range, _BLOCK).detailed[:1]
        octaves = np.abs(np.diff(np.concatenate([planes, blur(planes, 1), blur(planes, 2)]), axis=0))
        energies.append(shrink_planes(octaves, _BLOCK).reshape(2, -1))
    finest, coarser = np.quantile(np.hstack(energies), 0.97, axis=1) if energies else (1, 0)
    return bool(finest > _FINE * coarser)


def _probe(reader: WindowReader, raster: Raster, boxes: list[Box], count: int) -> float:
    """The mean strangeness of some windows, whose centres lie in the boxes."""
    side = reader.window * reader.shrinking
    found: list[Array] = []
    for which, *shares in (0.5 + np.arange(count)[:, np.newaxis] * _SPREADING) % 1:
        box = np.array(boxes[int(which * len(boxes))])
        corner = box[:2] + shares * (box[2:] - box[:2]) - side / 2
        left, top = corner.clip(0, [raster.width - side, raster.height - side]).astype(int).tolist()
        pixels = raster.pixels((left, top, left + side, top + side))
        if pixels.valid is None or pixels.valid.mean() > 0.9:
            found.extend(reader.views(reader.prepared(pixels)[0], [Window.square(0, 0, reader.window)], np.eye(1)))
    return float(np.mean(reader.judge(found, np.full(len(found), reader.window**2))[1])) if found else 0.0
