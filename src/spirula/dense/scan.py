"""The dense scan: tiles with a halo go in, and a value for each window of a grid comes out.

Only a few tiles are in memory at once. The tiles depend on the grid alone, so the result is the same on any number of
threads or on a cluster; and it is the same for any size of tile if the work reads no farther than the halo.
"""

import itertools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from spirula.aliases import Array, Box, Progress
from spirula.descriptors.windows import Windows
from spirula.images.conversion import Pixels
from spirula.images.raster import Raster
from spirula.memory import keep_freed_blocks
from spirula.threads import in_order, thread_count


class Tile(NamedTuple):
    values: Array
    valid: Array | None  # None if every pixel has data
    windows: Windows  # in the tile's own pixels


class Grid(NamedTuple):
    values: Array  # of shape (window rows, window columns, depth); 0 in the tiles that have no data
    coverage: Array  # each window's share of pixels with data


class _Task(NamedTuple):
    source: Raster | Pixels  # a worker reads a TIFF for itself, and is sent the pixels of anything else
    box: Box
    windows: Windows


def scan(
    raster: Raster,
    windows: Windows,
    work: Callable[[Tile], Array],
    depth: int,
    *,
    halo: int,
    tile_side: int,
    jobs: int | None = None,
    client: Any = None,
    progress: Progress | None = None,
    activity: str = "Scanning",
) -> Grid:
    """`work` turns a tile into `depth` values for each of its windows. A tile has up to `tile_side` windows a side."""
    keep_freed_blocks()
    splits = (np.array_split(np.arange(count), -(-count // tile_side)) for count in windows.shape)
    places = [tuple(slice(each[0], each[-1] + 1) for each in tile) for tile in itertools.product(*splits)]

    def tasks(*threads: int) -> Iterator[_Task]:
        for down, across in places:
            rows = windows.rows[down.start : down.stop + windows.span[0]]
            columns = windows.columns[across.start : across.stop + windows.span[1]]
            left, top = max(int(columns[0]) - halo, 0), max(int(rows[0]) - halo, 0)
            box = left, top, min(int(columns[-1]) + halo, raster.width), min(int(rows[-1]) + halo, raster.height)
            source = raster if raster.stored.by_region and raster.path is not None else raster.pixels(box)
            yield _Task(source, box, Windows(rows - top, columns - left, windows.span))

    if client is None:
        threads = min(thread_count(jobs), len(places))
        results = in_order(lambda task: _run(work, task), tasks(), threads)
    else:
        from spirula.cluster import on_cluster

        results = on_cluster(client, _run, work, tasks)
    grid = Grid(np.zeros((*windows.shape, depth), np.float32), np.zeros(windows.shape, np.float32))
    for done, (place, found) in enumerate(zip(places, results, strict=True), 1):
        if found is not None:
            grid.values[place], grid.coverage[place] = found
        if progress:
            progress(activity, done, len(places))
    return grid


def _run(work: Callable[[Tile], Array], task: _Task) -> Grid | None:
    values, valid = task.source.pixels(task.box) if isinstance(task.source, Raster) else task.source
    windows = task.windows
    coverage = np.ones(windows.shape) if valid is None else windows.shares(valid)
    return Grid(work(Tile(values, valid, windows)), coverage) if coverage.any() else None
