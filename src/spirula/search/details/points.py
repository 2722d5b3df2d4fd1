"""A picture's local points as an index stores them: a frame and a binary code of 128 bits for each.

A code holds the signs of fixed projections of the point's descriptor. `tools/learn_point_codes.py` learnt those from
the demo's photographs. Stored codes depend on the projections, so they must never change.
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

LONGEST_SIDE = 1600  # a larger picture is shrunk to this before points are detected
PROJECTIONS = Path(__file__).with_name("projections.npy")
_USUAL_COUNT, _USUAL_AREA = 600, 400 * 300  # the count grows with the side, not with the area
_COUNTS = 300, 2400  # the fewest and the most points that are asked for
_STORED = np.dtype([("code", "<u8", 2), ("x", "<u2"), ("y", "<u2"), ("scale", "u1"), ("angle", "u1")])
_HEADER = np.dtype("<u4")
_POSITION_STEPS, _SCALE_STEPS = 65535, 16  # stored steps along the longer side, and in an octave of scale


class Points(NamedTuple):
    shape: tuple[int, int]  # the image's height and width
    frames: Array  # rows of x, y, scale and angle, in the image's own pixels
    codes: Array  # rows of two uint64
    margins: Array | None = None  # how far each projection is from changing its sign; these are not stored

    @classmethod
    def of(cls, picture: Array, shape: tuple[int, int], zoom: float = 1, count: int | None = None) -> Self:
        """Detect an image's points. `shape` is its true size, and `picture` shows it in 8 bits at any size.

        The picture is first enlarged by `zoom`, as far as `LONGEST_SIDE` allows. `count` defaults to one that suits its
        size.
        """
        grey = grey_bytes(picture)
        zoom = min(zoom, LONGEST_SIDE / max(grey.shape))
        if zoom != 1:
            size = [max(round(side * zoom), 1) for side in grey.shape[::-1]]
            grey = cv2.resize(grey, size, interpolation=cv2.INTER_CUBIC if zoom > 1 else cv2.INTER_AREA)
        count = count or int(np.clip(_USUAL_COUNT * math.sqrt(grey.size / _USUAL_AREA), *_COUNTS))
        frames, histograms = detect(grey, count)
        across, down = shape[1] / grey.shape[1], shape[0] / grey.shape[0]
        frames[:, :2] = (frames[:, :2] + 0.5) * (across, down) - 0.5
        frames[:, 2] *= across
        values = histograms @ _projections()[:-1] + _projections()[-1]
        return cls(shape, frames, np.packbits(values > 0, axis=1, bitorder="little").view("<u8"), np.abs(values))

    @classmethod
    def unpack(cls, data: bytes) -> Self:
        height, width = np.frombuffer(data, _HEADER, 2).tolist()
        rows = stored_rows(data)
        frames = np.empty((len(rows), 4), np.float32)
        frames[:, 0], frames[:, 1] = rows["x"], rows["y"]
        frames[:, 3] = rows["angle"] * np.float32(math.tau / 256)
        frames[:, :2] *= max(height, width) / _POSITION_STEPS
        frames[:, 2] = np.exp2(rows["scale"] / np.float32(_SCALE_STEPS))
        return cls((height, width), frames, rows["code"].copy())

    def pack(self) -> bytes:
        rows = np.empty(len(self.codes), _STORED)
        rows["code"], rows["angle"] = self.codes, self.angle_bytes
        rows["x"], rows["y"] = np.rint(self.frames[:, :2].T * (_POSITION_STEPS / max(self.shape)))
        rows["scale"] = np.rint(np.log2(self.frames[:, 2]) * _SCALE_STEPS).clip(0, 255)
        return np.array(self.shape, _HEADER).tobytes() + rows.tobytes()

    @property
    def angle_bytes(self) -> Array:
        """The angles in 256ths of a turn."""
        return np.asarray(np.rint(self.frames[:, 3] * (256 / math.tau)).astype(np.int64) % 256, np.uint8)

    def within(self, mask: Array) -> Self:
        """Return the points that a mask of the image's shape covers."""
        kept = mask[tuple(np.rint(self.frames[:, 1::-1]).astype(int).T)]
        margins = None if self.margins is None else self.margins[kept]
        return type(self)(self.shape, self.frames[kept], self.codes[kept], margins)


def stored_rows(data: bytes) -> Array:
    """Return packed points as a structured array, without decoding their frames."""
    return np.frombuffer(data, _STORED, offset=2 * _HEADER.itemsize)


@cache
def _projections() -> Array:
    """Return the projection matrix, with a row for each value of a descriptor and a last row of offsets."""
    return np.asarray(np.load(PROJECTIONS), np.float32)
