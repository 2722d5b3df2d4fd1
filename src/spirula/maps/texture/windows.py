"""Map an image with a model that classifies whole pictures: its windows find the regions.

Windows overlap by half, and the model gives each a cost for every class. A place then takes the costs of those windows
nearby that look most like it, so a window astride a border has little say on either side. The refinement places the
borders. A window that is mostly without data has a say only where there is no better one.
"""

import logging
from collections.abc import Iterator
from dataclasses import dataclass
from numbers import Integral

import numpy as np

from spirula.aliases import Array, Box
from spirula.dense.scan import Grid, Workers, scan, with_halo
from spirula.descriptors.histograms import cell_edges
from spirula.descriptors.preparation import range_for
from spirula.descriptors.windows import Windows
from spirula.errors import OptionError, TooSmallError
from spirula.images.ranges import BYTES, UNKNOWN_RANGE, Certainty
from spirula.images.raster import Raster
from spirula.kernels.labelling import average_alike
from spirula.kernels.neighbourhoods import CELL
from spirula.maps.channels import Channels, enlarge, shrink_planes
from spirula.maps.mapper import MapRequest
from spirula.maps.pieces import UNKNOWN, Piece
from spirula.maps.probabilities import empty_piece, winners_of
from spirula.maps.texture.cells import NODE
from spirula.maps.texture.refinement import limited, potts
from spirula.maps.texture.scoring import TileWork, WindowScorer, at_known_scale, from_bytes
from spirula.maps.texture.survey import find_whitening, sample_nodes
from spirula.maps.texture.tiles import HALO, Guess, TextureTiles

log = logging.getLogger(__name__)

SMALLEST_WINDOW = 16
_SPAN = 2  # steps along a window's side
_WINDOWS_A_SIDE, _LEAST_OWN_WINDOW = 4, 48  # a small image has small regions, and so gets smaller windows
_WIDEST_SHRUNKEN = 96  # window; with a wider one, the refinement works on a shrunken image
_TILE_VALUES = 1 << 19  # of windows' vectors at a time
_TILE_PIXEL_VALUES = 1 << 23
_CONTEXT = 32  # pixels round a tile, so that its codes are those of the whole image
_NETWORK_PIXELS = 448  # a side of a tile, as a network sees it

# These were chosen on mosaics and discs made from KTH-TIPS and UIUC.
_REACH = 2.5  # windows' sides, within which one has a say
_TEMPERATURE, _WORST_SCORE = 0.04, 6
_AGREEMENT, _NEIGHBOURS = 2, 2  # of the Potts model; the second is in nodes
_PLAINLY_STRANGE = 0.1
_GAP_ALLOWANCE = 6  # of strangeness, for the share of a window that is a mirrored fill


def map_windows(raster: Raster, boxes: list[Box], scorer: WindowScorer, request: MapRequest) -> Iterator[Piece]:
    descriptor, shape = scorer.descriptor, raster.level_shapes[0]
    window = _checked_window(request.window, scorer.window, min(shape))
    own_range = BYTES if descriptor.levels == "exact" else raster.value_range
    work = TileWork(scorer, window, range_for(descriptor, own_range, raster.dtype, raster), raster.rgb)
    if scorer.weighs_brightness and work.value_range.certainty == Certainty.NONE:
        log.warning(UNKNOWN_RANGE)
    work = at_known_scale(work, raster, boxes)
    window, workers = work.window * work.shrinking, Workers(request.jobs, request.client, request.progress)
    step = max(-(-window // _WIDEST_SHRUNKEN), work.shrinking)
    row_edges, column_edges = (cell_edges(side, max(round(side * _SPAN / window), _SPAN)) for side in shape)
    windows = Windows(row_edges, column_edges, (_SPAN, _SPAN))
    centres = windows.rows[1:-1], windows.columns[1:-1]
    wanted = np.zeros(windows.shape, bool)
    for box in boxes:
        wanted[_within(centres, with_halo(box, window, raster))] = True
    grid = scan(
        raster,
        windows,
        work,
        scorer.class_count + 1,
        halo=_CONTEXT * work.shrinking,
        tile_side=_tile_side(scorer, window, raster),
        wanted=wanted,
        dtype=np.uint8,
        workers=workers,
        activity="Recognising",
    )

    def guesser_for(box: Box) -> _WindowVotes:
        near = _within(centres, box)
        rows, columns = (centres[0][near[0]] - box[1]) / step, (centres[1][near[1]] - box[0]) / step
        return _WindowVotes(rows, columns, window / step, Grid(grid.values[near], grid.coverage[near]))

    channels = Channels(raster.bands, raster.is_picture)
    if not (sample := sample_nodes(raster, boxes, channels, raster.value_range, step)):
        return (empty_piece(box, scorer.class_count, request.probabilities) for box in boxes)
    whitening = find_whitening(sample)
    tiles = TextureTiles(channels, raster.value_range, step, whitening, scorer.class_count, request.probabilities)
    return tiles.pieces(raster, boxes, guesser_for, workers)


@dataclass(frozen=True)
class _WindowVotes:
    """The windows whose centres lie in a tile, measured in its shrunken pixels."""

    rows: Array
    columns: Array
    side: float
    grid: Grid

    def __call__(self, nodes: Array, whitened: Array) -> Guess:
        values, coverage = from_bytes(self.grid.values), self.grid.coverage
        values[..., -1] = np.maximum(values[..., -1] - _GAP_ALLOWANCE * (1 - coverage), -2 * _PLAINLY_STRANGE)
        classes = np.unique(values[..., :-1].argmin(axis=2))
        looks, spacing = shrink_planes(whitened, 2), 2 * NODE * CELL
        places = [(np.arange(count) + 0.5) * spacing for count in looks.shape[1:]]
        offsets = [np.subtract.outer(*each) for each in zip(places, (self.rows, self.columns), strict=True)]
        overlaps = (np.clip((self.side + spacing) / 2 - np.abs(each), 0, spacing) for each in offsets)
        down, across = (np.asarray(each / each.sum(axis=0), np.float32) for each in overlaps)
        window_looks = np.moveaxis(down.T @ looks @ across, 0, 2).copy()
        # A mirrored fill is made to look unlike everything, so its costs count only for want of others.
        window_looks += (
            np.float32(30) * (coverage < 0.5)[..., np.newaxis] + np.float32(1e3) * (coverage == 0)[..., np.newaxis]
        )
        reach = min(_REACH * self.side, HALO)
        down, across = (np.maximum(1 - (each / reach) ** 2, 0) ** 2 for each in offsets)
        found = np.empty((*looks.shape[1:], len(classes) + 1), np.float32)
        average_alike(
            np.moveaxis(looks, 0, 2).copy(), window_looks, values[..., [*classes, -1]].copy(), down, across, found
        )
        costs = enlarge(np.moveaxis(found, 2, 0), 2)
        costs[-1] = costs[:-1].min(axis=0) + _PLAINLY_STRANGE - costs[-1]
        prior = limited(costs / np.float32(-_TEMPERATURE), _WORST_SCORE)
        return Guess(np.r_[classes, UNKNOWN], prior, winners_of(potts(prior / 2, _NEIGHBOURS, _AGREEMENT)))


def _checked_window(given: int | None, own: int, room: int) -> int:
    if given is not None and (not isinstance(given, Integral) or given < SMALLEST_WINDOW):
        raise OptionError(f"the window must be a whole number of at least {SMALLEST_WINDOW} pixels, not {given!r}")
    if room < SMALLEST_WINDOW:
        raise TooSmallError(f"the image is too small to map: it must be at least {SMALLEST_WINDOW} pixels each way")
    return min(int(given or min(own, max(room // _WINDOWS_A_SIDE, _LEAST_OWN_WINDOW))), room)


def _tile_side(scorer: WindowScorer, window: int, raster: Raster) -> int:
    """In windows."""
    side = min((_TILE_VALUES / scorer.size) ** 0.5, (_TILE_PIXEL_VALUES / raster.bands) ** 0.5 * _SPAN / window)
    if scorer.descriptor.window_pixels:
        side = min(side, _NETWORK_PIXELS / scorer.descriptor.window_pixels * _SPAN - _SPAN + 1)
    return max(int(side), 1)


def _within(centres: tuple[Array, Array], box: Box) -> tuple[slice, slice]:
    return slice(*np.searchsorted(centres[0], box[1::2])), slice(*np.searchsorted(centres[1], box[::2]))
