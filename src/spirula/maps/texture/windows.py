"""Map an image with a model that classifies whole pictures: its windows find the regions.

A first pass has the model judge the segments of every tile. The second starts from the verdicts of a tile and of its
neighbours together, so that there is no seam, and the refinement then places the borders.
"""

import itertools
import logging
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
from spirula.maps.texture.reading import WindowReader, WindowScorer
from spirula.maps.texture.recognising import Recogniser, Verdicts
from spirula.maps.texture.scale import at_known_scale
from spirula.maps.texture.survey import take_survey
from spirula.maps.texture.tiles import Guess, TextureTiles

log = logging.getLogger(__name__)

SMALLEST_WINDOW = 16
_WINDOWS_A_SIDE, _LEAST_OWN_WINDOW = 3, 48  # a small image has small regions, and so gets smaller windows
_WIDEST_SHRUNKEN = 160  # window; with a wider one, the segments and the refinement work on a shrunken image
_HALO = 64  # pixels, once the image is shrunk
_SPREADS = 1.5, 6  # nodes, over which verdicts reach the nodes that have none


def map_windows(raster: Raster, boxes: list[Box], scorer: WindowScorer, request: MapRequest) -> Iterator[Piece]:
    descriptor, workers = scorer.descriptor, Workers(request.jobs, request.client, request.progress)
    window = _checked_window(request.window, scorer.window, min(raster.level_shapes[0]))
    own_range = BYTES if descriptor.pixel_form == "exact" else raster.value_range
    reader = WindowReader(scorer, window, range_for(descriptor, own_range, raster.dtype, raster), raster.rgb)
    if scorer.weighs_brightness and reader.value_range.certainty == Certainty.NONE:
        log.warning(UNKNOWN_RANGE)
    reader = at_known_scale(reader, raster, boxes)
    step, channels = -(-reader.window // _WIDEST_SHRUNKEN) * reader.shrinking, Channels(raster.bands, raster.is_picture)
    if (survey := take_survey(raster, boxes, channels, raster.value_range, step)[0]) is None:
        return (empty_piece(box, scorer.class_count, request.probabilities) for box in boxes)
    spacing = NODE * CELL * step
    haloed = [with_halo(box, _HALO * step, raster, spacing) for box in boxes]
    tasks, by_square = list(zip(boxes, haloed, strict=True)).__getitem__, defaultdict(list)
    for verdicts in filter(None, scan_boxes(raster, haloed, tasks, Recogniser(reader, survey), workers, "Recognising")):
        for square in squares(verdicts.box):
            by_square[square_of(square)].append(verdicts)

    def guesser_for(box: Box) -> _Votes:
        near = itertools.chain.from_iterable(by_square[square_of(square)] for square in squares(box))
        return _Votes(box, spacing, list({id(each): each for each in near if overlap(each.box, box)}.values()))

    return TextureTiles(survey, scorer.class_count, request.probabilities).pieces(raster, boxes, guesser_for, workers)


@dataclass(frozen=True)
class _Votes:
    """The verdicts that concern one box. Where tiles overlap, the one that holds more of a segment has more say."""

    box: Box
    spacing: int  # of the nodes
    verdicts: list[Verdicts]

    def __call__(self, nodes: Array) -> Guess:
        if not self.verdicts:
            return Guess(
                np.array([UNKNOWN]), np.zeros((1, *nodes.shape[1:]), np.float32), np.zeros(nodes.shape[1:], int)
            )
        # The best two of each segment, because the winner of a blend may have won neither part.
        ranked = [np.argsort(-each.scores[:-1], axis=1, kind="stable")[:, :2] for each in self.verdicts]
        columns, own = np.unique(np.concatenate(ranked)), self._in_nodes(self.box)
        sums = np.zeros((len(columns) + 1, *nodes.shape[1:]), np.float32)
        for each in self.verdicts:
            left, top = self._in_nodes(each.box)[:2]
            theirs = left, top, left + each.segments.shape[1], top + each.segments.shape[0]
            if shared := overlap(own, theirs):
                table = np.vstack([each.scores[:, columns].T * each.weights, each.weights], dtype=np.float32)
                sums[:, *slices(shared, own)] += table[:, each.segments[slices(shared, theirs)]]
        for sigma in _SPREADS:
            sums = np.where(sums[-1] > 1e-3, sums, blur(sums, sigma))
        prior = sums[:-1] / np.maximum(sums[-1], np.float32(1e-12))
        classes = np.where(columns < self.verdicts[0].scores.shape[1] - 1, columns, UNKNOWN)
        return Guess(classes, prior, winners_of(prior))

    def _in_nodes(self, box: Box) -> Box:
        return box[0] // self.spacing, box[1] // self.spacing, -(-box[2] // self.spacing), -(-box[3] // self.spacing)


def _checked_window(given: int | None, own: int, room: int) -> int:
    if given is not None and (not isinstance(given, Integral) or given < SMALLEST_WINDOW):
        raise OptionError(f"the window must be a whole number of at least {SMALLEST_WINDOW} pixels, not {given!r}")
    if room < SMALLEST_WINDOW:
        raise TooSmallError(f"the image is too small to map: it must be at least {SMALLEST_WINDOW} pixels each way")
    return min(int(given or min(own, max(room // _WINDOWS_A_SIDE, _LEAST_OWN_WINDOW))), room)
