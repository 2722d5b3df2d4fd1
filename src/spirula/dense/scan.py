"""The dense scan: tiles with a halo go in, and a result for each tile, or a value for each window of a grid, comes out.

Only a few tiles are in memory at once. The caller fixes the tiles, so the result is the same on any number of threads
or on a cluster; and it is the same for any size of tile if the work reads no farther than the halo.
"""

import itertools
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from spirula.aliases import Array, Box, Progress
from spirula.descriptors.windows import Windows
from spirula.images.conversion import Pixels
from spirula.images.raster import Raster
from spirula.memory import keep_freed_blocks
from spirula.threads import Item, Result, in_order, limiting_libraries, thread_count


class Workers(NamedTuple):
    """Where a scan runs, and what hears of its progress."""

    jobs: int | None = None
    client: Any = None
    progress: Progress | None = None


class Tile(NamedTuple):
    values: Array
    valid: Array | None  # None if every pixel has data
    windows: Windows  # in the tile's own pixels


class Grid(NamedTuple):
    values: Array  # of shape (window rows, window columns, depth); 0 in the tiles that have no data
    coverage: Array  # each window's share of pixels with data


def scan_boxes(
    raster: Raster,
    boxes: Sequence[Box],
    describe: Callable[[int], Item],
    work: Callable[[Pixels, Item], Result],
    workers: Workers,
    activity: str,
) -> Iterator[Result]:
    """`work` on the pixels of each box, in order. `describe` gives what else it needs, from the box's number."""
    keep_freed_blocks()
    # A worker reads a TIFF for itself, and is sent the pixels of anything else.
    is_read_by_worker = raster.stored.by_region and raster.path is not None

    def tasks(*threads: int) -> Iterator[tuple[Raster | Pixels, Box, Item]]:
        for number, box in enumerate(boxes):
            yield raster if is_read_by_worker else raster.pixels(box), box, describe(number)

    threads = max(min(thread_count(workers.jobs), len(boxes)), 1)
    if workers.client is None:
        results = in_order(partial(_read_and_work, work), tasks(), threads)
    else:
        from spirula.cluster import on_cluster

        results = on_cluster(workers.client, _read_and_work, work, tasks)
    # The libraries' own threads would only compete with ours.
    with limiting_libraries(1 if threads > 1 else workers.jobs):
        for done, result in enumerate(results, 1):
            if workers.progress:
                workers.progress(activity, done, len(boxes))
            yield result


def scan(
    raster: Raster,
    windows: Windows,
    work: Callable[[Tile], Array],
    depth: int,
    *,
    halo: int,
    tile_side: int,
    wanted: Array | None = None,
    dtype: DTypeLike = np.float32,
    workers: Workers = Workers(),  # noqa: B008
    activity: str = "Scanning",
) -> Grid:
    """`work` turns a tile into `depth` values for each of its windows. A tile has up to `tile_side` windows a side.

    If `wanted` marks some of the windows, the tiles that hold none of them are skipped.
    """
    splits = (np.array_split(np.arange(count), -(-count // tile_side)) for count in windows.shape)
    places = [tuple(slice(each[0], each[-1] + 1) for each in tile) for tile in itertools.product(*splits)]
    places = [place for place in places if wanted is None or wanted[place].any()]
    boxes, own_windows = [], []
    for down, across in places:
        rows = windows.rows[down.start : down.stop + windows.span[0]]
        columns = windows.columns[across.start : across.stop + windows.span[1]]
        box = with_halo((int(columns[0]), int(rows[0]), int(columns[-1]), int(rows[-1])), halo, raster)
        boxes.append(box)
        own_windows.append(Windows(rows - box[1], columns - box[0], windows.span))
    grid = Grid(np.zeros((*windows.shape, depth), dtype), np.zeros(windows.shape, np.float32))
    results = scan_boxes(raster, boxes, own_windows.__getitem__, partial(_on_windows, work), workers, activity)
    for place, found in zip(places, results, strict=True):
        if found is not None:
            grid.values[place], grid.coverage[place] = found
    return grid


def with_halo(box: Box, halo: int, raster: Raster, step: int = 1) -> Box:
    """The box, grown by `halo` and then to multiples of `step`, as far as the raster goes."""
    left, top = (max((edge - halo) // step * step, 0) for edge in box[:2])
    right, bottom = (-((-edge - halo) // step) * step for edge in box[2:])
    return left, top, min(right, raster.width), min(bottom, raster.height)


def _read_and_work(work: Callable[[Pixels, Item], Result], task: tuple[Raster | Pixels, Box, Item]) -> Result:
    source, box, item = task
    return work(source.pixels(box) if isinstance(source, Raster) else source, item)


def _on_windows(work: Callable[[Tile], Array], pixels: Pixels, windows: Windows) -> Grid | None:
    coverage = np.ones(windows.shape) if pixels.valid is None else windows.shares(pixels.valid)
    return Grid(work(Tile(*pixels, windows)), coverage) if coverage.any() else None
