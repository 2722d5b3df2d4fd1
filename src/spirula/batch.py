"""Describe many images, in input order. Only this module decides where that work runs."""

import itertools
import logging
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, TypedDict

import numpy as np

from spirula import defaults
from spirula.aliases import Array, ImageSource, Label, Progress, Run
from spirula.descriptors.base import Descriptor, mean_view
from spirula.descriptors.catalogue import DescriptorLike
from spirula.descriptors.catalogue import descriptor as find_descriptor
from spirula.errors import ImageError, OptionError, SpirulaError
from spirula.gpu import check_device
from spirula.images.sources import Images, list_images, list_masks, load_image, named
from spirula.memory import require_memory
from spirula.threads import Result, allowing, in_order, thread_count

log = logging.getLogger(__name__)

_LEARNING_SAMPLE = 500
_LONGEST_RUN = 16  # images handed to a thread at once: enough to hide the cost of the hand-over


class Running(TypedDict, total=False):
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
    client: Any = None,
    progress: Progress | None = None,
) -> Array:
    """The float32 matrix with one row for each image. Images are paths, folders or arrays.

    `jobs` is the number of threads: by default, one for each processor. ``device="cuda"`` computes on the GPU,
    where arrays that are there already stay. `client` is a Dask client, or the address of its scheduler.

    >>> describe([np.eye(8), np.ones((20, 30, 3))], "lbp:mapping=u2").shape
    (2, 59)
    """
    sources = list_images(images)
    chosen = taught(find_descriptor(descriptor), sources)
    matrix = np.empty((0, 0 if len(sources) else chosen.size), np.float32)
    listed = list_masks(masks, images, len(sources))
    outcomes = describe_each(sources, chosen, listed, jobs=jobs, device=device, client=client, progress=progress)
    for row, views in enumerate(raising(outcomes)):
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
    jobs: int | None = None,
    device: str = "cpu",
    client: Any = None,
    progress: Progress | None = None,
) -> Iterator[Array | SpirulaError]:
    """Each image's views, or the error that names it. Only a few images are in memory at once.

    Every view must have the length `size`, which is by default the first one's.
    """
    threads, done = thread_count(jobs), 0
    if check_device(device) == "cuda":
        if client is not None:
            raise OptionError("a cluster's workers use their processors: give a device or a cluster, not both")
        from spirula.gpu.batches import describe_on_card

        batches = describe_on_card(images, descriptor, masks, threads)
    elif client is not None:
        from spirula.cluster import on_cluster

        batches = on_cluster(client, describe_run, descriptor, partial(_runs, images, masks))
    else:
        work = partial(describe_run, descriptor, threads=max(threads // max(len(images), 1), 1))
        batches = in_order(work, _runs(images, masks, threads), threads)
    for outcomes in batches:
        for number, outcome in enumerate(outcomes, done):
            if not isinstance(outcome, SpirulaError) and outcome.shape[1] != (size := size or outcome.shape[1]):
                problem = ImageError(f"it gives {outcome.shape[1]} values, not {size}: keep one length for all")
                outcome = named(problem, images[number], number)
            yield outcome
        done += len(outcomes)
        if progress:
            progress("Describing", done, len(images))


def _runs(images: Sequence[ImageSource], masks: Sequence[Any] | None, threads: int) -> list[Run]:
    numbered = list(zip(itertools.count(), images, masks or itertools.repeat(None)))
    length = int(np.clip(len(images) // (4 * threads), 1, _LONGEST_RUN))
    return [numbered[first : first + length] for first in range(0, len(images), length)]


def describe_run(descriptor: Descriptor, run: Run, threads: int = 1) -> list[Array | SpirulaError]:
    """The outcomes of a few images, each of which may use `threads`."""
    outcomes: list[Array | SpirulaError] = []
    for number, image, mask in run:
        try:
            with allowing(threads):
                outcomes.append(descriptor.begin(image, mask))
        except OptionError:
            raise
        except SpirulaError as problem:
            outcomes.append(named(problem, image, number))
    finished = iter(descriptor.finish([each for each in outcomes if not isinstance(each, SpirulaError)]))
    return [each if isinstance(each, SpirulaError) else next(finished) for each in outcomes]


def taught(descriptor: Descriptor, images: Sequence[ImageSource]) -> Descriptor:
    """The descriptor, fitted on `images` if it cannot describe without that."""
    if not descriptor.untaught or not len(images):
        return descriptor
    log.warning("%s learns from these images, so their vectors compare only with each other", descriptor.name)
    return descriptor.fit(*learning_sample(images))


def raising(outcomes: Iterable[Result | SpirulaError]) -> Iterator[Result]:
    """The results, up to the first error."""
    for outcome in outcomes:
        if isinstance(outcome, SpirulaError):
            raise outcome
        yield outcome


def learning_sample(
    images: Sequence[ImageSource], labels: Sequence[Label] | None = None
) -> tuple[list[ImageSource], list[Label] | None]:
    """A seeded sample of the images that can be read, and their labels, for a descriptor to learn from."""
    kept: list[int] = []
    for number in np.random.default_rng(0).permutation(len(images)):
        with suppress(SpirulaError):
            load_image(images[number])
            kept.append(number)
        if len(kept) == _LEARNING_SAMPLE:
            break
    if not kept:
        raise SpirulaError("no image can be read, so the descriptor has nothing to learn from: check the files")
    return [images[number] for number in kept], None if labels is None else [labels[number] for number in kept]
