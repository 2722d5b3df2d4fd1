"""Describe many images, in input order: on threads, a GPU or a cluster."""

import itertools
import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any, TypedDict

import numpy as np

from spirula import defaults
from spirula.aliases import Array, Bands, ImageSource, Progress, Run
from spirula.descriptors.base import Description, Descriptor, mean_view, side_of, split_quarters
from spirula.descriptors.catalogue import DescriptorLike
from spirula.descriptors.catalogue import descriptor as find_descriptor
from spirula.descriptors.preparation import Prepared, prepare
from spirula.errors import ImageError, OptionError, SpirulaError
from spirula.fitting import fitted_for_one_call, with_bands
from spirula.gpu import check_device
from spirula.images.raster import Raster, as_raster
from spirula.images.sources import Images, absolute, list_images, list_masks, named, one_each
from spirula.memory import require_memory
from spirula.threads import allowing, in_order, limiting_libraries, thread_count

log = logging.getLogger(__name__)

_NAMED_FAULTS = 20
_LONGEST_RUN = 16  # images handed to a thread at once: enough to hide the cost of the hand-over

type Extra = Callable[[Raster, Prepared], Any]


class RunOptions(TypedDict, total=False):
    """Where work runs: the keywords that every call on many images takes. `describe` explains them."""

    jobs: int | None
    device: str
    client: Any
    progress: Progress | None


def describe(
    images: Images,
    descriptor: DescriptorLike = defaults.CLASSIFYING,
    jobs: int | None = None,
    device: str = "cpu",
    *,
    masks: Iterable[Any] | None = None,
    page: int | Iterable[int | None] | None = None,
    bands: Bands = None,
    client: Any = None,
    progress: Progress | None = None,
) -> Array:
    """The float32 matrix with one row for each image. Images are paths, folders or arrays.

    A stack needs its `page`, which counts from 0, and may be a list with an entry for each image. `bands` chooses some
    bands of each image, and counts from 1.

    `jobs` is the number of threads: by default, one for each processor. ``device="cuda"`` computes on the GPU,
    where arrays that are there already stay. `client` is a Dask client, or the address of its scheduler.

    >>> describe([np.eye(8), np.ones((20, 30, 3))], "lbp:mapping=u2").shape
    (2, 59)
    """
    pages = one_each(list_images(images), page)
    sources = pages.images
    chosen = fitted_for_one_call(with_bands(find_descriptor(descriptor), bands), sources)
    matrix = np.empty((0, 0 if len(sources) else chosen.size), np.float32)
    listed = list_masks(masks, images, pages)
    outcomes = describe_each(sources, chosen, listed, jobs=jobs, device=device, client=client, progress=progress)
    for row, views in enumerate(each.views for each in raising(outcomes)):
        if row == 0:
            require_memory(len(sources), views.shape[1])
            matrix = np.empty((len(sources), views.shape[1]), np.float32)
        matrix[row] = mean_view(views)
    return matrix


def describe_each(
    images: Sequence[ImageSource],
    descriptor: Descriptor,
    masks: Sequence[Any] | None = None,
    *,
    size: int | None = None,
    quartered: bool = False,
    extra: Extra | None = None,
    jobs: int | None = None,
    device: str = "cpu",
    client: Any = None,
    progress: Progress | None = None,
) -> Iterator[Description | SpirulaError]:
    """Each image's description, or the error that names it. Only a few images are in memory at once.

    Every view must have the length `size`, which is by default the first one's. `quartered` asks for the
    quarters too, if the descriptor has them. `extra` does other work on each decoded image, except on a GPU.
    """
    threads, done, quartered = thread_count(jobs), 0, quartered and descriptor.has_quarters
    run = partial(describe_run, quartered=quartered, extra=extra)
    if check_device(device) == "cuda":
        if client is not None:
            raise OptionError("a cluster's workers use their processors: give a device or a cluster, not both")
        from spirula.gpu.batches import describe_on_card

        batches = describe_on_card(images, descriptor, masks, threads, quartered)
    elif client is not None:
        from spirula.cluster import on_cluster

        sent = list(map(absolute, images)), None if masks is None else list(map(absolute, masks))
        batches = on_cluster(client, run, descriptor, partial(_runs, *sent))
    else:
        work = partial(run, descriptor, threads=max(threads // max(len(images), 1), 1))
        batches = in_order(work, _runs(images, masks, threads), threads)
    with limiting_libraries(jobs):
        for outcomes in batches:
            for number, outcome in enumerate(outcomes, done):
                if isinstance(outcome, Description) and (length := outcome.views.shape[1]) != (size := size or length):
                    problem = ImageError(f"it gives {length} values, not {size}: keep one length for all")
                    outcome = named(problem, images[number], number)
                if quartered and isinstance(outcome, Description):
                    views, quarters = split_quarters(outcome.views)
                    outcome = outcome._replace(views=views, quarters=quarters)
                yield outcome
            done += len(outcomes)
            if progress:
                progress("Describing", done, len(images))


def _runs(images: Sequence[ImageSource], masks: Sequence[Any] | None, threads: int) -> list[Run]:
    numbered = list(zip(itertools.count(), images, masks or itertools.repeat(None)))
    length = int(np.clip(len(images) // (4 * threads), 1, _LONGEST_RUN))
    return [numbered[first : first + length] for first in range(0, len(images), length)]


def describe_run(
    descriptor: Descriptor, run: Run, threads: int = 1, quartered: bool = False, extra: Extra | None = None
) -> list[Description | SpirulaError]:
    """The outcomes of a few images, each of which may use `threads`."""
    outcomes: list[Description | SpirulaError] = []
    compute = descriptor.compute_quartered if quartered else descriptor.compute
    for number, image, mask in run:
        try:
            with allowing(threads):
                source = image if extra is None else as_raster(image)
                pixels, covered, certainty = prepared = prepare(descriptor, source, mask)
                found = Description(compute(pixels, covered), certainty, side_of(pixels.shape, covered))
                outcomes.append(found if extra is None else found._replace(extra=extra(source, prepared)))
        except OptionError:
            raise
        except SpirulaError as problem:
            outcomes.append(named(problem, image, number))
    finished = iter(descriptor.finish([each.views for each in outcomes if isinstance(each, Description)]))
    return [each._replace(views=next(finished)) if isinstance(each, Description) else each for each in outcomes]


def settle_faults(faults: list[str], skip_unreadable: bool, has_others: bool) -> None:
    """For training: refuse the images that could not be read, all at once, or else say that they are skipped."""
    if faults and not (skip_unreadable and has_others):
        more = [f"… and {len(faults) - _NAMED_FAULTS} more"] * (len(faults) > _NAMED_FAULTS)
        hint = ", or pass --skip-unreadable (in Python, skip_unreadable=True)" if has_others else ""
        raise ImageError("\n".join(faults[:_NAMED_FAULTS] + more) + hint)
    for fault in faults:
        log.warning("skipped %s", fault)


def raising[Result](outcomes: Iterable[Result | SpirulaError]) -> Iterator[Result]:
    """The results, up to the first error."""
    for outcome in outcomes:
        if isinstance(outcome, SpirulaError):
            raise outcome
        yield outcome
