"""Draw training samples from the marks on some pages. Only the tiles that hold marks are read."""

import itertools
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence

import cv2
import numpy as np

from spirula.aliases import Array, Box
from spirula.annotations import Annotated, Marks
from spirula.dense.pages import PageReader
from spirula.dense.scan import Workers, scan_boxes, with_halo
from spirula.errors import SpirulaError
from spirula.images.sources import naming
from spirula.maps.marks.cache import SampleCache
from spirula.maps.marks.features import STROKE_CELL, TileMarks, TileSampler, TileSamples
from spirula.maps.marks.samples import Samples, TrainingSamples
from spirula.maps.structure import pyramid
from spirula.threads import in_order, thread_count

_TILE = 512
_MOST_TILES = 400
_PIXEL_ROWS, _NODE_ROWS = 48_000, 6000  # the most samples of each kind that a model keeps
_MOST_VALUES = 6_000_000  # features in all the samples of one kind, which bounds the size of a model of many bands
_LEAST_QUOTA = 200  # pixels that may be drawn from each class in each tile
_STROKE_GRID = 2048  # the most squares a side of the grid on which a page's marks are joined into strokes


def collect(
    annotated: Annotated,
    reader: PageReader,
    known: TrainingSamples | None,
    workers: Workers,
    cache: SampleCache | None = None,
) -> TrainingSamples:
    """Return the samples of the marks, joined to the `known` ones. A pixel that is marked again takes its new class."""
    tiles = _choose_tiles(annotated.pages)
    tile_count = sum(len(boxes) for boxes in tiles.values())
    quota = max(3 * _PIXEL_ROWS // (2 * tile_count * len(annotated.legend.classes)), _LEAST_QUOTA)
    round_ = 0 if known is None else int(known.pixels.rounds.max()) + 1
    # The threads share out the pages if there are enough of those, and otherwise each page's tiles.
    threads = thread_count(workers.jobs)
    if 1 < threads <= len(tiles):
        page_threads, tile_workers = threads, Workers(1, workers.client)
    else:
        page_threads, tile_workers = 1, workers
    if len(tiles) > 1:  # Progress is then reported in pages.
        tile_workers = tile_workers._replace(progress=None)

    def sample_page(marks: Marks) -> TileSamples | None:
        with naming(marks.image):
            raster, boxes = reader.open(marks.image), tiles[marks]
            page = reader.fingerprint(raster)
            keys = np.concatenate([np.empty(0, np.uint64), *(each.keys[each.pages == page] for each in known or ())])
            sampler = TileSampler(reader.channels, reader.range_of(raster), page, round_, quota, keys)
            haloed = [with_halo(box, pyramid.HALO, raster, pyramid.MULTIPLE) for box in boxes]

            def marks_of(number: int) -> TileMarks:
                return TileMarks(boxes[number], haloed[number], marks.read(boxes[number]))

            def sample(numbers: Sequence[int]) -> Iterator[TileSamples | None]:
                wanted = [haloed[number] for number in numbers]
                return scan_boxes(raster, wanted, lambda n: marks_of(numbers[n]), sampler, tile_workers, "Reading")

            every = range(len(boxes))
            if cache is None:
                results = list(sample(every))
            else:
                results = cache.samples(sampler, str(raster.path), list(map(marks_of, every)), sample)
            sampled = [each for each in results if each is not None]
            return _with_strokes(sampled, marks.shape) if sampled else None

    parts: list[TrainingSamples] = []
    for done, page in enumerate(in_order(sample_page, list(tiles), page_threads), 1):
        if page is not None:
            if known is not None and len(page.remarked_keys):
                known = TrainingSamples(*(each.take(~np.isin(each.keys, page.remarked_keys)) for each in known))
            parts.append(page.training)
        if sum(each.pixels.features.size for each in parts) > 3 * _MOST_VALUES:  # This bounds the memory.
            parts = [_merged(parts)]
        if workers.progress and len(tiles) > 1:
            workers.progress("Reading", done, len(tiles))
    if not parts:
        raise SpirulaError("the marks lie only on pixels without data; draw them where the image shows something")
    return _merged(parts if known is None else [known, *parts])


def _merged(parts: Sequence[TrainingSamples]) -> TrainingSamples:
    """Join some sets of samples, and thin them to the number that a model keeps."""
    pixels, nodes = (Samples.joined(each) for each in zip(*parts, strict=True))
    return TrainingSamples(
        pixels.thinned(min(_PIXEL_ROWS, _MOST_VALUES // pixels.features.shape[1])),
        nodes.thinned(min(_NODE_ROWS, _MOST_VALUES // nodes.features.shape[1])),
    )


def _choose_tiles(pages: Sequence[Marks]) -> dict[Marks, list[Box]]:
    """Return each page's tiles that hold marks. If there are too many, the classes take turns to draw one at random."""
    tiles = [(marks, box) for marks in pages for box in marks.boxes(_TILE)]
    if len(tiles) > _MOST_TILES:
        by_class = defaultdict(list)
        ranks = np.random.default_rng(0).permutation(len(tiles))
        for number, (marks, box) in enumerate(tiles):
            for label in np.flatnonzero(np.bincount(marks.read(box).ravel() + 1)[1:]):
                by_class[label].append(number)
        turns = itertools.zip_longest(*(sorted(each, key=ranks.__getitem__) for each in by_class.values()))
        chosen = list(dict.fromkeys(number for turn in turns for number in turn if number is not None))
        tiles = [tiles[number] for number in sorted(chosen[:_MOST_TILES])]
    found = defaultdict(list)
    for marks, box in tiles:
        found[marks].append(box)
    return found


def _with_strokes(tiles: list[TileSamples], shape: tuple[int, int]) -> TileSamples:
    """Join the samples of one page's tiles, and fill in their `strokes` and `halves`."""
    pixels = Samples.concatenated([tile.training.pixels for tile in tiles])
    nodes = Samples.concatenated([tile.training.nodes for tile in tiles])
    coordinates = np.concatenate([tile.coordinates for tile in tiles])
    stroke_cells = np.concatenate([tile.stroke_cells for tile in tiles])
    remarked_keys = np.concatenate([tile.remarked_keys for tile in tiles])

    # A stroke is a connected set of squares that hold one class, on a grid that is coarser for a larger page.
    side = STROKE_CELL * math.ceil(max(shape) / (STROKE_CELL * _STROKE_GRID))
    numbers = np.zeros(len(coordinates), np.int64)
    for label in np.unique(pixels.labels):
        grid = np.zeros((shape[0] // side + 1, shape[1] // side + 1), np.uint8)
        grid[*(stroke_cells[stroke_cells[:, 2] == label, :2] // side).T] = 1
        _, stroke_of_square = cv2.connectedComponents(grid)
        own = pixels.labels == label
        numbers[own] = stroke_of_square[*(coordinates[own] // side).T] + numbers.max()
    # Each stroke is named by the key of its first pixel, so that its name is unique among all the pages.
    _, firsts, numbers = np.unique(numbers, return_index=True, return_inverse=True)
    pixels = pixels._replace(strokes=pixels.keys[firsts][numbers], halves=_halves(coordinates, numbers))

    # Every sample of a node was taken at one of the sampled pixels, and shares its stroke.
    order = np.argsort(pixels.keys)
    pixel_rows = order[np.searchsorted(pixels.keys, nodes.keys, sorter=order)]
    nodes = nodes._replace(strokes=pixels.strokes[pixel_rows], halves=pixels.halves[pixel_rows])
    return TileSamples(TrainingSamples(pixels, nodes), coordinates, stroke_cells, remarked_keys)


def _halves(coordinates: Array, strokes: Array) -> Array:
    """Return the side of its stroke's centre on which each pixel lies, along the axis on which the stroke is longer."""

    def means(values: Array) -> Array:
        return np.stack([np.bincount(strokes, each) / np.bincount(strokes) for each in values.T], axis=1)[strokes]

    offsets = coordinates - means(coordinates)
    return np.asarray(offsets[np.arange(len(coordinates)), means(offsets**2).argmax(axis=1)] > 0)
