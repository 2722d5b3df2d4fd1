"""The first pass of a model that classifies whole pictures: it classifies each segment of a tile as a window."""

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
from spirula.maps.texture.extractor import FeatureExtractor
from spirula.maps.texture.reading import WindowReader
from spirula.maps.texture.segments import nested_segments, windows_of
from spirula.maps.texture.window_scores import score_windows


class SegmentScores(NamedTuple):
    """The scores of the segments of one tile. Both tables have a last row of zeros, for nodes that were not scored."""

    box: Box  # the tile with its halo
    segments: Array  # each node's row in the tables
    scores: Array  # a column for each class and then one for unknown, with 0 for the best
    weights: Array  # the share of each segment that lies in the tile itself, and not in its halo


@dataclass(frozen=True)
class SegmentClassifier:
    """Divides a tile into segments, and scores them. It is a class so that it can be sent to a cluster."""

    reader: WindowReader
    extractor: FeatureExtractor

    def __call__(self, pixels: Pixels, boxes: tuple[Box, Box]) -> SegmentScores | None:
        """Return the scores, or None if there is no data. `boxes` are the tile, and the tile with its halo."""
        if pixels.valid is not None and not pixels.valid[slices(*boxes)].any():
            return None
        image, valid = self.reader.prepared(pixels)
        side = NODE * CELL * self.extractor.step // self.reader.shrinking  # of a node, in `image`
        padded = np.pad(valid, [(0, -each % side) for each in valid.shape]).astype(np.float32)
        [valid_shares] = shrink_planes(padded[np.newaxis], side)
        whitened = self.extractor.whiten(self.extractor.features(pixels).nodes)[
            :, : valid_shares.shape[0], : valid_shares.shape[1]
        ]
        levels = nested_segments(whitened, valid_shares > 0, (self.reader.window / side) ** 2)
        in_tile = np.zeros(valid_shares.shape, bool)
        spacing = side * self.reader.shrinking
        in_tile[*(slice(each.start // spacing, -(-each.stop // spacing)) for each in slices(*boxes))] = True
        numbers = _segments_to_classify(levels, valid_shares > 0, in_tile)
        if not len(numbers):
            return None
        rows = np.full(valid_shares.size, len(numbers), np.uint16)
        rows[numbers] = range(len(numbers))
        segments = rows[levels[0]]
        whole = np.bincount(segments.ravel(), valid_shares.ravel())[: len(numbers)]
        inside = np.bincount(segments.ravel(), (valid_shares * in_tile).ravel())[: len(numbers)]
        windows = list(windows_of(levels[0], numbers, side, valid))
        scores = score_windows(self.reader, image, windows, [each.ravel()[numbers] for each in levels])
        scores = np.pad(scores, [(0, 1), (0, 0)]).astype(np.float16)
        return SegmentScores(boxes[1], segments, scores, np.r_[inside / whole, 0])


def _segments_to_classify(levels: list[Array], valid: Array, in_tile: Array) -> Array:
    """Return the segments that reach into the tile.

    A segment that is too thin to have an inside is left out, and so takes its neighbours' scores, unless all the
    segments of its widest group are that thin.
    """
    segments = levels[0].astype(np.float32)
    square = np.ones((3, 3), np.uint8)
    is_deep = valid & (cv2.erode(segments, square) == cv2.dilate(segments, square))
    is_wanted = np.isin(levels[0], levels[0][is_deep]) | ~np.isin(levels[-1], levels[-1][is_deep])
    return np.unique(levels[0][is_wanted & valid & in_tile])
