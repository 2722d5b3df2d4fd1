"""A picture's points as an index keeps them: a place and a code of 128 bits for each.

A code holds the signs of fixed projections of the point's histograms, which `tools/learn_point_codes.py` made from
the demo's photographs. Stored codes depend on those projections, so they never change.
"""

import math
from functools import cache
from pathlib import Path
from typing import NamedTuple, Self

import cv2
import numpy as np

from spirula.aliases import Array
from spirula.images.eight_bit import grey_bytes
from spirula.search.details.detection import detect

LONGEST_SIDE = 1600  # of the picture in which points are looked for
PROJECTIONS = Path(__file__).with_name("projections.npy")
_USUAL_COUNT, _USUAL_AREA = 600, 400 * 300  # the count grows with the side, not with the area
_COUNTS = 300, 2400
_STORED = np.dtype([("code", "<u8", 2), ("x", "<u2"), ("y", "<u2"), ("scale", "u1"), ("angle", "u1")])
_HEADER = np.dtype("<u4")
_PLACE_STEPS, _SCALE_STEPS = 65535, 16  # along the longer side; in a doubling


class Points(NamedTuple):
    shape: tuple[int, int]  # the image's height and width
    places: Array  # rows of x, y, scale and angle, in the image's own pixels
    codes: Array  # rows of two uint64
    margins: Array | None = None  # how far each bit is from flipping; not stored

    @classmethod
    def of(cls, picture: Array, shape: tuple[int, int], zoom: float = 1, count: int | None = None) -> Self:
        """From 8-bit pixels that show a whole image of `shape` in any size. They are enlarged by up to `zoom`."""
        grey = grey_bytes(picture)
        zoom = min(zoom, LONGEST_SIDE / max(grey.shape))
        if zoom != 1:
            size = [max(round(side * zoom), 1) for side in grey.shape[::-1]]
            grey = cv2.resize(grey, size, interpolation=cv2.INTER_CUBIC if zoom > 1 else cv2.INTER_AREA)
        count = count or int(np.clip(_USUAL_COUNT * math.sqrt(grey.size / _USUAL_AREA), *_COUNTS))
        places, histograms = detect(grey, count)
        across, down = shape[1] / grey.shape[1], shape[0] / grey.shape[0]
        places[:, :2] = (places[:, :2] + 0.5) * (across, down) - 0.5
        places[:, 2] *= across
        values = histograms @ _projections()[:-1] + _projections()[-1]
        return cls(shape, places, np.packbits(values > 0, axis=1, bitorder="little").view("<u8"), np.abs(values))

    @classmethod
    def unpack(cls, data: bytes) -> Self:
        height, width = np.frombuffer(data, _HEADER, 2).tolist()
        rows = stored_rows(data)
        places = np.empty((len(rows), 4), np.float32)
        places[:, 0], places[:, 1], places[:, 3] = rows["x"], rows["y"], rows["angle"] * np.float32(math.tau / 256)
        places[:, :2] *= max(height, width) / _PLACE_STEPS
        places[:, 2] = np.exp2(rows["scale"] / np.float32(_SCALE_STEPS))
        return cls((height, width), places, rows["code"].copy())

    def pack(self) -> bytes:
        rows = np.empty(len(self.codes), _STORED)
        rows["code"], rows["angle"] = self.codes, self.angle_bytes
        rows["x"], rows["y"] = np.rint(self.places[:, :2].T * (_PLACE_STEPS / max(self.shape)))
        rows["scale"] = np.rint(np.log2(self.places[:, 2]) * _SCALE_STEPS).clip(0, 255)
        return np.array(self.shape, _HEADER).tobytes() + rows.tobytes()

    @property
    def angle_bytes(self) -> Array:
        return np.asarray(np.rint(self.places[:, 3] * (256 / math.tau)).astype(np.int64) % 256, np.uint8)

    def within(self, mask: Array) -> Self:
        """Those that a mask of the image's shape covers."""
        kept = mask[tuple(np.rint(self.places[:, 1::-1]).astype(int).T)]
        margins = None if self.margins is None else self.margins[kept]
        return type(self)(self.shape, self.places[kept], self.codes[kept], margins)


def stored_rows(data: bytes) -> Array:
    return np.frombuffer(data, _STORED, offset=2 * _HEADER.itemsize)


@cache
def _projections() -> Array:
    """A row for each value of the histograms, and a last one of offsets."""
    return np.asarray(np.load(PROJECTIONS), np.float32)
