"""The first pass of a model that classifies whole pictures: it judges each segment of a tile, as a window.

A small segment shows too little of a coarse texture, and a large one may hide a small region. So the groups to which a
segment belongs have a say in its class too, though never enough to overrule a sure verdict.
"""

import itertools
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from spirula.aliases import Array, Box
from spirula.descriptors.windows import Window
from spirula.images.conversion import Pixels
from spirula.kernels.neighbourhoods import CELL
from spirula.maps.channels import shrink_planes
from spirula.maps.pieces import slices
from spirula.maps.texture.cells import NODE
from spirula.maps.texture.reading import WindowReader
from spirula.maps.texture.segments import nested_segments, windows_of
from spirula.maps.texture.survey import Survey

# These were chosen on mosaics and discs made from KTH-TIPS and UIUC.
_WORST_SCORE, _WORST_OF_A_GROUP = 6, 2
_PLAINLY_STRANGE = 0.15
_LEAST_AREA = 0.4  # of a usual window: a smaller one is often a border, which looks like no class
_SURE = -0.2  # the log probability below which a window is judged again


class Verdicts(NamedTuple):
    """On the segments of one tile and its halo. Each table has a last row for the nodes that were not judged."""

    box: Box
    segments: Array  # each node's row in the tables
    scores: Array  # for each class and then for unknown, from 0 for the best down to −`_WORST_SCORE`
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
        shares = shrink_planes(
            np.pad(valid, [(0, -each % side) for each in valid.shape])[np.newaxis] * np.float32(1), side
        )[0]
        whitened = self.survey.whitened_nodes(pixels)[:, : shares.shape[0], : shares.shape[1]]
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
        scores = self._scores(image, windows, [each.ravel()[numbers] for each in levels])
        return Verdicts(
            boxes[1], segments, np.pad(scores, [(0, 1), (0, 0)]).astype(np.float16), np.r_[inside / whole, 0]
        )

    def _scores(self, image: Array, windows: list[Window], levels: list[Array]) -> Array:
        """`levels` has each window's group at every level. At the first, each is alone."""
        together = np.concatenate([each == each[:, np.newaxis] for each in levels])
        members, groups = np.unique(together, axis=0, return_inverse=True)
        groups, areas = groups.reshape(len(levels), -1), members @ [each.area for each in windows]
        reader = self.reader
        likelihoods, strangeness = reader.judge(list(reader.views(image, windows, members)), areas)
        is_large = areas > min(_LEAST_AREA * reader.window**2, areas[groups[0]].sum() / 2)

        def unknown() -> Array:
            return np.asarray((strangeness[groups] > _PLAINLY_STRANGE).all(axis=0) & is_large[groups[1]])

        # A window is seen at one scale for the sake of speed, so a doubtful one is worth a look at coarser ones.
        doubtful = np.union1d(groups[0][likelihoods[groups[0]].max(axis=1) < _SURE], groups[1][unknown()])
        if reader.scorer.looks_twice and len(doubtful := doubtful[is_large[doubtful]]):
            unions = [Window.union(list(itertools.compress(windows, row))) for row in members[doubtful]]
            second, second_strangeness = reader.judge_again(image, unions)
            likelihoods[doubtful] = (likelihoods[doubtful] + second) / 2
            strangeness[doubtful] = np.minimum(strangeness[doubtful], second_strangeness)
        likelihoods -= likelihoods.max(axis=1, keepdims=True)
        scores = likelihoods[groups[0]].clip(-_WORST_SCORE) + likelihoods[groups[1:]].clip(-_WORST_OF_A_GROUP).sum(
            axis=0
        )
        scores -= scores.max(axis=1, keepdims=True) + unknown()[:, np.newaxis] * _WORST_SCORE / 2
        return np.column_stack([scores, np.where(unknown(), 0, -_WORST_SCORE)]).clip(-_WORST_SCORE)


def _worth_judging(levels: list[Array], valid: Array, in_tile: Array) -> Array:
    """The segments that reach into the tile. A thin one is left to its neighbours, if its group has a thick one."""
    segments, square = levels[0].astype(np.float32), np.ones((3, 3), np.uint8)
    is_deep = valid & (cv2.erode(segments, square) == cv2.dilate(segments, square))
    is_wanted = np.isin(levels[0], levels[0][is_deep]) | ~np.isin(levels[-1], levels[-1][is_deep])
    return np.unique(levels[0][is_wanted & valid & in_tile])
