"""The first pass of a model that classifies whole pictures: it judges each segment of a tile, as a window."""

from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from spirula.aliases import Array, Box
from spirula.dense.boxes import slices
from spirula.dense.channels import shrink_planes
from spirula.images.conversion import Pixels
from spirula.kernels.neighbourhoods import CELL
from spirula.maps.texture.cells import NODE
from spirula.maps.texture.reading import WindowReader
from spirula.maps.texture.segments import nested_segments, windows_of
from spirula.maps.texture.survey import Survey
from spirula.maps.texture.weighing import score_windows


class Verdicts(NamedTuple):
    """On the segments of one tile and its halo. Each table has a last row for the nodes that were not judged."""

    box: Box
    segments: Array  # each node's row in the tables
    scores: Array  # for each class and then for unknown, with 0 for the best
    weights: Array  # the share of the segment that lies in the tile itself


@dataclass(frozen=True)
class Recogniser:
    reader: WindowReader
    survey: Survey

    def __call__(self, pixels: Pixels, boxes: tuple[Box, Box]) -> Verdicts | None:
        """The boxes are the tile and the tile with its halo."""
        if pixels.valid is not None and not pixels.valid[slices(*boxes)].any():
            return None
        image, valid = self.reader.prepared(pixels)
        side = NODE * CELL * self.survey.step // self.reader.shrinking  # of a node, in `image`
        padded = np.pad(valid, [(0, -each % side) for each in valid.shape]).astype(np.float32)
        [shares] = shrink_planes(padded[np.newaxis], side)
        whitened = self.survey.whiten(self.survey.features(pixels).nodes)[:, : shares.shape[0], : shares.shape[1]]
        levels = nested_segments(whitened, shares > 0, (self.reader.window / side) ** 2)
        in_tile = np.zeros(shares.shape, bool)
        spacing = side * self.reader.shrinking
        in_tile[*(slice(each.start // spacing, -(-each.stop // spacing)) for each in slices(*boxes))] = True
        numbers = _worth_judging(levels, shares > 0, in_tile)
        if not len(numbers):
            return None
        rows = np.full(shares.size, len(numbers), np.uint16)
        rows[numbers] = range(len(numbers))
        segments = rows[levels[0]]
        whole, inside = (
            np.bincount(segments.ravel(), each.ravel())[: len(numbers)] for each in (shares, shares * in_tile)
        )
        windows = list(windows_of(levels[0], numbers, side, valid))
        scores = score_windows(self.reader, image, windows, [each.ravel()[numbers] for each in levels])
        scores = np.pad(scores, [(0, 1), (0, 0)]).astype(np.float16)
        return Verdicts(boxes[1], segments, scores, np.r_[inside / whole, 0])


def _worth_judging(levels: list[Array], valid: Array, in_tile: Array) -> Array:
    """The segments that reach into the tile. A thin one is left to its neighbours, if its group has a thick one."""
    segments, square = levels[0].astype(np.float32), np.ones((3, 3), np.uint8)
    is_deep = valid & (cv2.erode(segments, square) == cv2.dilate(segments, square))
    is_wanted = np.isin(levels[0], levels[0][is_deep]) | ~np.isin(levels[-1], levels[-1][is_deep])
    return np.unique(levels[0][is_wanted & valid & in_tile])
