"""Open the good images once, and choose the tiles to train on."""

import hashlib
import itertools
import math
from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from spirula.aliases import Box, Group, ImageSource, Mask
from spirula.batch import settle_faults
from spirula.dense.boxes import shape_of, slices
from spirula.dense.scan import Workers
from spirula.descriptors.histograms import cell_edges
from spirula.descriptors.preparation import no_data
from spirula.errors import OptionError, SpirulaError
from spirula.images.sources import named
from spirula.inspection.reading import SurfaceReader
from spirula.inspection.scanning import SMALLEST_SIDE, Page
from spirula.inspection.tiles import Sample
from spirula.threads import in_order, thread_count

FEWEST_GROUPS = 3  # for cross-validation by groups; with fewer, each tile is held out by itself

# The budget for the training tiles, which a model's file keeps.
_MOST_VALUES = 12_000_000
_MOST_SAMPLES = 96


class Source(NamedTuple):
    """A page that could be read."""

    image: ImageSource
    mask: Mask
    fingerprint: int
    group: int
    shape: tuple[int, int]
    bands: int


def read_sources(
    reader: SurfaceReader, pages: Sequence[tuple[ImageSource, Mask, Group]], skip_unreadable: bool, workers: Workers
) -> list[Source]:
    """Open each of the `pages`, which is an image, its mask and its group. Duplicates without a mask are dropped."""

    def read(number: int) -> Source | SpirulaError:
        image, mask, group = pages[number]
        try:
            page = Page.open(reader, image, mask)
            fingerprint, shape = reader.fingerprint(page.raster), page.raster.level_shapes[0]
        except OptionError:
            raise
        except SpirulaError as problem:
            return named(problem, image, number)
        group_number = fingerprint if group is None else _digest(group)
        return Source(image, mask, fingerprint, group_number, shape, page.raster.bands)

    found: dict[Hashable, Source] = {}
    faults = []
    for done, outcome in enumerate(in_order(read, range(len(pages)), thread_count(workers.jobs)), 1):
        if isinstance(outcome, SpirulaError):
            faults.append(str(outcome))
        else:  # One image may be given once for each of several masks.
            found.setdefault((outcome.fingerprint, None if outcome.mask is None else done), outcome)
        if workers.progress:
            workers.progress("Reading", done, len(pages))
    settle_faults(faults, skip_unreadable, bool(found))
    return list(found.values())


class _Candidate(NamedTuple):
    """A tile that may be chosen for training. Candidates are taken in the order of their first two fields."""

    turn: int  # how many tiles of its image come before it
    priority: float  # random; the lowest goes first
    values: int  # the number of its values, which counts against the budget
    tile: Sample | tuple[int, Box]  # a tile that the model has already, or the index of a source and a box in it


def choose_samples(reader: SurfaceReader, sources: Sequence[Source], old: Sequence[Sample], side: int) -> list[Sample]:
    """Return the training tiles, chosen from the `old` ones and from tiles of the sources of at most `side` pixels.

    Every image gives one tile before any gives a second, until the budget is spent.
    """
    candidates = sorted(_candidates(reader, sources, old, side), key=lambda each: each[:2])[:_MOST_SAMPLES]
    fitting = int(np.searchsorted(np.cumsum([each.values for each in candidates]), _MOST_VALUES, "right")) + 1
    chosen = [each.tile for each in candidates[: max(fitting, 2 * FEWEST_GROUPS)]]
    samples = [each for each in chosen if isinstance(each, Sample)]
    new = sorted(each for each in chosen if not isinstance(each, Sample))
    for number, wanted in itertools.groupby(new, lambda each: each[0]):
        source = sources[number]
        page = Page.open(reader, source.image, source.mask)
        tiles = (page.tile(box) for _, box in wanted)
        samples += [Sample(tile.as_stored(), source.fingerprint, source.group) for tile in tiles if tile is not None]
    if not samples:
        raise no_data()
    return samples


def _candidates(
    reader: SurfaceReader, sources: Sequence[Source], old: Sequence[Sample], side: int
) -> Iterator[_Candidate]:
    random = np.random.default_rng(0)
    again = {each.fingerprint for each in sources}
    old = [each for each in old if each.image not in again]
    is_few = len({each.group for each in sources} | {each.group for each in old}) < FEWEST_GROUPS
    seen: Counter[int] = Counter()
    for sample in old:
        values = len(sample.tile.values) * math.prod(shape_of(sample.tile.box))
        yield _Candidate(seen[sample.image], random.random(), values, sample)
        seen[sample.image] += 1
    # A few images that are added to many go first in each round, so that chance does not leave them out.
    head_start = 1 if len(sources) <= len(seen) // 2 else 0
    for number, source in enumerate(sources):
        boxes = list(_boxes(source.shape, side, 2 if is_few else 1))
        if source.mask is not None and len(boxes) > 1:
            mask = Page.open(reader, source.image, source.mask).mask
            boxes = [box for box in boxes if mask is None or mask[slices(box)].any()]
        for turn, box in enumerate(boxes[n] for n in random.permutation(len(boxes))):
            yield _Candidate(turn, random.random() - head_start, source.bands * math.prod(shape_of(box)), (number, box))


def _boxes(shape: tuple[int, int], side: int, least: int) -> Iterator[Box]:
    """Split an image into equal boxes of at most `side` pixels, and into `least` or more each way if there is room."""
    counts = (max(-(-length // side), min(least, length // SMALLEST_SIDE)) for length in shape)
    rows, columns = (cell_edges(length, count).tolist() for length, count in zip(shape, counts, strict=True))
    for (top, bottom), (left, right) in itertools.product(itertools.pairwise(rows), itertools.pairwise(columns)):
        yield left, top, right, bottom


def _digest(group: Hashable) -> int:
    """Return a 64-bit hash of a group's name, since a model's file keeps no names."""
    return int.from_bytes(hashlib.sha256(str(group).encode(errors="replace")).digest()[:8])
