"""From the marks on some pages to samples. Only the tiles that hold marks are read."""

import itertools
from collections import defaultdict
from collections.abc import Sequence

import cv2
import numpy as np

from spirula.aliases import Array, Box
from spirula.annotations import Annotated, Marks
from spirula.dense.pages import PageReader
from spirula.dense.scan import Workers, scan_boxes, with_halo
from spirula.errors import SpirulaError
from spirula.images.sources import naming
from spirula.maps.marks.features import SPOT, TileMarks, TileSampler, TileSamples
from spirula.maps.marks.samples import Marked, Samples
from spirula.maps.structure import pyramid
from spirula.threads import in_order, thread_count

_TILE = 512
_MOST_TILES = 400
_PIXEL_ROWS, _NODE_ROWS = 48_000, 6000
_MOST_VALUES = 6_000_000  # of either kind of sample, which bounds a model of many bands
_LEAST_QUOTA = 200
_STROKE_GRID = 2048  # squares a side at most, on which a page's marks are joined into strokes


def collect(annotated: Annotated, reader: PageReader, known: Marked | None, workers: Workers) -> Marked:
    """The samples of the marks, joined to the `known` ones. A pixel that is marked again keeps only its new class."""
    tiles = _choose_tiles(annotated.pages)
    quota = max(3 * _PIXEL_ROWS // (2 * sum(map(len, tiles.values())) * len(annotated.legend.classes)), _LEAST_QUOTA)
    round_ = 0 if known is None else int(known.pixels.rounds.max()) + 1
    # The threads share out the pages if there are enough of those, and otherwise each page's tiles.
    threads = thread_count(workers.jobs)
    threads, inner = (threads, Workers(1, workers.client)) if len(tiles) >= threads > 1 else (1, workers)
    inner = inner if len(tiles) == 1 else inner._replace(progress=None)

    def sample_page(marks: Marks) -> list[TileSamples]:
        with naming(marks.image):
            raster, boxes = reader.open(marks.image), tiles[marks]
            page = reader.fingerprint(raster)
            keys = np.concatenate([np.empty(0, np.uint64), *(each.keys[each.pages == page] for each in known or ())])
            sampler = TileSampler(reader.channels, reader.range_of(raster), page, round_, quota, keys)
            haloed = [with_halo(box, pyramid.HALO, raster, pyramid.MULTIPLE) for box in boxes]
            found = scan_boxes(
                raster,
                haloed,
                lambda n: TileMarks(boxes[n], haloed[n], marks.read(boxes[n])),
                sampler,
                inner,
                "Reading",
            )
            return _with_strokes([each for each in found if each], marks.shape)

    parts: list[Marked] = []
    for done, page_tiles in enumerate(in_order(sample_page, list(tiles), threads), 1):
        for tile in page_tiles:
            if known is not None and len(tile.covered):
                known = Marked(*(each.take(~np.isin(each.keys, tile.covered)) for each in known))
            parts.append(tile.marked)
        if sum(each.pixels.features.size for each in parts) > 3 * _MOST_VALUES:
            parts = [_merged(parts)]
        if workers.progress and len(tiles) > 1:
            workers.progress("Reading", done, len(tiles))
    if not parts:
        raise SpirulaError("the marks lie only on pixels without data; draw them where the image shows something")
    return _merged(parts if known is None else [known, *parts])


def _merged(parts: Sequence[Marked]) -> Marked:
    pixels, nodes = (Samples.joined(each) for each in zip(*parts, strict=True))
    return Marked(
        pixels.thinned(min(_PIXEL_ROWS, _MOST_VALUES // pixels.features.shape[1])),
        nodes.thinned(min(_NODE_ROWS, _MOST_VALUES // nodes.features.shape[1])),
    )


def _choose_tiles(pages: Sequence[Marks]) -> dict[Marks, list[Box]]:
    """All that hold marks or, of very many, a seeded choice in which every class has its turn."""
    tiles = [(marks, box) for marks in pages for box in marks.boxes(_TILE)]
    if len(tiles) > _MOST_TILES:
        by_class, ranks = defaultdict(list), np.random.default_rng(0).permutation(len(tiles))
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


def _with_strokes(tiles: list[TileSamples], shape: tuple[int, int]) -> list[TileSamples]:
    """A page's tiles as one, in which each sample knows its stroke and its half of that."""
    if not tiles:
        return []
    pixels, nodes = (
        Samples(*map(np.concatenate, zip(*each, strict=True)))
        for each in zip(*(tile.marked for tile in tiles), strict=True)
    )
    places, spots, covered = (np.concatenate(each) for each in list(zip(*tiles, strict=True))[1:])
    side = SPOT * -(-max(shape) // (SPOT * _STROKE_GRID))
    numbers = np.zeros(len(places), np.int64)
    for label in np.unique(pixels.labels):
        grid, own = np.zeros((shape[0] // side + 1, shape[1] // side + 1), np.uint8), pixels.labels == label
        grid[*(spots[spots[:, 2] == label, :2] // side).T] = 1
        numbers[own] = cv2.connectedComponents(grid)[1][*(places[own] // side).T] + numbers.max()
    _, firsts, numbers = np.unique(numbers, return_index=True, return_inverse=True)
    pixels = pixels._replace(strokes=pixels.keys[firsts][numbers], halves=_halves(places, numbers))
    order = np.argsort(pixels.keys)
    twins = order[np.searchsorted(pixels.keys, nodes.keys, sorter=order)]
    nodes = nodes._replace(strokes=pixels.strokes[twins], halves=pixels.halves[twins])
    return [TileSamples(Marked(pixels, nodes), places, spots, covered)]


def _halves(places: Array, strokes: Array) -> Array:
    """Which side of its stroke's middle each place lies on, along the axis on which the stroke is longer."""

    def means(values: Array) -> Array:
        return np.stack([np.bincount(strokes, each) / np.bincount(strokes) for each in values.T], axis=1)[strokes]

    offsets = places - means(places)
    return np.asarray(offsets[np.arange(len(places)), means(offsets**2).argmax(axis=1)] > 0)
