"""Apply a function to each tile of a raster, on threads or on a cluster.

A tile is read with a *halo*: a margin of its neighbours' pixels. Only a few tiles are in memory at once. The caller
chooses the tiles, so the result is the same on any number of threads and on a cluster. It is also the same for any size
of tile, provided that the function looks no farther than the halo.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import NamedTuple, Self

from spirula.aliases import Box, DaskClient, Progress
from spirula.batch import RunOptions
from spirula.errors import OptionError
from spirula.images.conversion import Pixels
from spirula.images.raster import Raster
from spirula.memory import keep_freed_blocks
from spirula.threads import in_order, limiting_libraries, thread_count


class Workers(NamedTuple):
    """The threads or the cluster on which a scan runs, and the function to which it reports its progress."""

    jobs: int | None = None
    client: DaskClient | None = None
    progress: Progress | None = None

    @classmethod
    def on_processor(cls, run_options: RunOptions, job: str) -> Self:
        """Return the workers for a job that cannot use a GPU. `job` starts the error, as in "marks are learnt"."""
        if run_options.get("device", "cpu") != "cpu":
            raise OptionError(f"{job} on the processor; leave the device out")
        return cls(run_options.get("jobs"), run_options.get("client"), run_options.get("progress"))


def scan_boxes[Item, Result](
    raster: Raster,
    boxes: Sequence[Box],
    describe: Callable[[int], Item],
    work: Callable[[Pixels, Item], Result],
    workers: Workers,
    activity: str,
) -> Iterator[Result]:
    """Yield ``work(pixels, describe(n))`` for the pixels of each ``boxes[n]``, in order.

    `describe` runs in the calling process, and `activity` names the work in reports of progress.
    """
    keep_freed_blocks()
    # A worker reads its own part of a TIFF file. For any other source, it is sent the pixels.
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


def with_data(raster: Raster, boxes: Iterable[Box]) -> Iterator[tuple[Box, Pixels]]:
    """Yield each of the boxes that holds some data, with its pixels. They are read one at a time."""
    for box in boxes:
        pixels = raster.pixels(box)
        if pixels.valid is None or pixels.valid.any():
            yield box, pixels


def with_halo(box: Box, halo: int, raster: Raster, step: int = 1) -> Box:
    """Return the box grown by `halo`, then rounded outwards to multiples of `step`, and cropped to the raster."""
    left, top = (max((edge - halo) // step * step, 0) for edge in box[:2])
    right, bottom = (-((-edge - halo) // step) * step for edge in box[2:])
    return left, top, min(right, raster.width), min(bottom, raster.height)


def _read_and_work[Item, Result](
    work: Callable[[Pixels, Item], Result], task: tuple[Raster | Pixels, Box, Item]
) -> Result:
    source, box, item = task
    return work(source.pixels(box) if isinstance(source, Raster) else source, item)
