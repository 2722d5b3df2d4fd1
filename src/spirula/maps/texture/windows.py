"""Map an image with a model that classifies whole pictures.

In a first pass, the model scores the segments of every tile. The second pass blends the scores of each tile with those
of its neighbours, so that there is no seam, and then refines the borders.
"""

import itertools
import logging
import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from numbers import Integral

import numpy as np

from spirula.aliases import Array, Box
from spirula.dense.boxes import overlap, slices, square_of, squares
from spirula.dense.channels import Channels, blur
from spirula.dense.scan import Workers, scan_boxes, with_halo
from spirula.descriptors.preparation import range_for
from spirula.errors import OptionError, TooSmallError
from spirula.images.ranges import BYTES, UNKNOWN_RANGE, Certainty
from spirula.images.raster import Raster
from spirula.kernels.neighbourhoods import CELL
from spirula.maps.mapper import MapRequest
from spirula.maps.pieces import UNKNOWN, Piece
from spirula.maps.probabilities import empty_piece, winners_of
from spirula.maps.texture.cells import NODE
from spirula.maps.texture.extractor import fit_extractor
from spirula.maps.texture.reading import WindowReader, WindowScorer
from spirula.maps.texture.scale import at_known_scale
from spirula.maps.texture.segment_scores import SegmentClassifier, SegmentScores
from spirula.maps.texture.tiles import InitialGuess, TextureTiles

log = logging.getLogger(__name__)

SMALLEST_WINDOW = 16
_WINDOWS_A_SIDE = 3  # A small image has small regions, so its default window is reduced until this many fit.
_LEAST_OWN_WINDOW = 48  # It is not reduced below this.
_WIDEST_SHRUNKEN = 160  # With a wider window than this, the segments and the refinement work on a shrunken image.
_HALO = 64  # pixels of the shrunken image
_SPREADS = 1.5, 6  # nodes: the blurs that carry scores to the nodes that have none


def map_windows(raster: Raster, boxes: list[Box], scorer: WindowScorer, request: MapRequest) -> Iterator[Piece]:
    """Yield the map of each box, in order."""
    descriptor = scorer.descriptor
    workers = Workers(request.jobs, request.client, request.progress)
    window = _checked_window(request.window, scorer.window, min(raster.level_shapes[0]))
    own_range = BYTES if descriptor.pixel_form == "exact" else raster.value_range
    reader = WindowReader(scorer, window, range_for(descriptor, own_range, raster.dtype, raster), raster.rgb)
    if scorer.weighs_brightness and reader.value_range.certainty == Certainty.NONE:
        log.warning(UNKNOWN_RANGE)
    reader = at_known_scale(reader, raster, boxes)
    step = math.ceil(reader.window / _WIDEST_SHRUNKEN) * reader.shrinking
    extractor, _ = fit_extractor(raster, boxes, Channels(raster.bands, raster.is_picture), raster.value_range, step)
    if extractor is None:
        return (empty_piece(box, scorer.class_count, request.probabilities) for box in boxes)
    spacing = NODE * CELL * step
    haloed = [with_halo(box, _HALO * step, raster, spacing) for box in boxes]
    tasks = list(zip(boxes, haloed, strict=True))
    by_square = defaultdict(list)  # the scored tiles that reach into each square of the grid
    classifier = SegmentClassifier(reader, extractor)
    for tile in scan_boxes(raster, haloed, tasks.__getitem__, classifier, workers, "Recognising"):
        if tile is not None:
            for square in squares(tile.box):
                by_square[square_of(square)].append(tile)

    def guesser_for(box: Box) -> _ScoreBlender:
        near = itertools.chain.from_iterable(by_square[square_of(square)] for square in squares(box))
        distinct = {id(tile): tile for tile in near if overlap(tile.box, box)}
        return _ScoreBlender(box, spacing, list(distinct.values()))

    second_pass = TextureTiles(extractor, scorer.class_count, request.probabilities)
    return second_pass.pieces(raster, boxes, guesser_for, workers)


@dataclass(frozen=True)
class _ScoreBlender:
    """Guesses the regions of one box, from the scores of the tiles that overlap it.

    Where tiles overlap each other, the one that holds more of a segment has more weight.
    """

    box: Box
    spacing: int  # of the nodes, in pixels
    tiles: list[SegmentScores]

    def __call__(self, nodes: Array) -> InitialGuess:
        if not self.tiles:
            shape = nodes.shape[1:]
            return InitialGuess(np.array([UNKNOWN]), np.zeros((1, *shape), np.float32), np.zeros(shape, int))
        # Only the best two classes of each segment are kept. The second is needed because it may win a blend.
        ranked = [np.argsort(-each.scores[:-1], axis=1, kind="stable")[:, :2] for each in self.tiles]
        columns = np.unique(np.concatenate(ranked))
        own = self._in_nodes(self.box)
        # A plane of weighted scores for each class that is kept, and a last one for the weights.
        sums = np.zeros((len(columns) + 1, *nodes.shape[1:]), np.float32)
        for each in self.tiles:
            left, top = self._in_nodes(each.box)[:2]
            theirs = left, top, left + each.segments.shape[1], top + each.segments.shape[0]
            if shared := overlap(own, theirs):
                table = np.vstack([each.scores[:, columns].T * each.weights, each.weights], dtype=np.float32)
                sums[:, *slices(shared, own)] += table[:, each.segments[slices(shared, theirs)]]
        for sigma in _SPREADS:
            sums = np.where(sums[-1] > 1e-3, sums, blur(sums, sigma))
        prior = sums[:-1] / np.maximum(sums[-1], np.float32(1e-12))
        unknown_column = self.tiles[0].scores.shape[1] - 1
        classes = np.where(columns == unknown_column, UNKNOWN, columns)
        return InitialGuess(classes, prior, winners_of(prior))

    def _in_nodes(self, box: Box) -> Box:
        left, top, right, bottom = (edge / self.spacing for edge in box)
        return math.floor(left), math.floor(top), math.ceil(right), math.ceil(bottom)


def _checked_window(given: int | None, own: int, room: int) -> int:
    """Return the window to use. `own` is the model's, and `room` is the image's shorter side."""
    if given is not None and (not isinstance(given, Integral) or given < SMALLEST_WINDOW):
        raise OptionError(f"the window must be a whole number of at least {SMALLEST_WINDOW} pixels, not {given!r}")
    if room < SMALLEST_WINDOW:
        raise TooSmallError(f"the image is too small to map: it must be at least {SMALLEST_WINDOW} pixels each way")
    default = min(own, max(room // _WINDOWS_A_SIDE, _LEAST_OWN_WINDOW))
    return min(int(given or default), room)
