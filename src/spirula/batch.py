"""Describe many images, in input order. Only this module decides where that work runs."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Any, TypedDict

import numpy as np

from spirula import defaults
from spirula.aliases import Array, ImageSource, Label, Progress
from spirula.descriptors.base import Descriptor, mean_view
from spirula.descriptors.catalogue import DescriptorLike
from spirula.descriptors.catalogue import descriptor as find_descriptor
from spirula.errors import ImageError, OptionError, SpirulaError, unknown_choice
from spirula.images.sources import Images, list_images, list_masks, load_image, named
from spirula.memory import require_memory
from spirula.threads import Result, in_order, thread_count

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

    `jobs` is the number of threads: by default, one for each processor.

    >>> describe([np.eye(8), np.ones((20, 30, 3))], "lbp:mapping=u2").shape
    (2, 59)
    """
    sources = list_images(images)
    chosen = taught(find_descriptor(descriptor), sources)
    matrix = np.empty((0, 0 if sources else chosen.size), np.float32)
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
    jobs: int | None = None,
    device: str = "cpu",
    client: Any = None,
    progress: Progress | None = None,
) -> Iterator[Array | SpirulaError]:
    """Each image's views, or the error that names it. Only a few images are in memory at once."""
    if device != "cpu":
        raise unknown_choice("device", device, ["cpu"])

    threads = thread_count(jobs)
    length = int(np.clip(len(images) // (4 * threads), 1, _LONGEST_RUN))
    runs = [range(len(images))[first : first + length] for first in range(0, len(images), length)]

    def describe_here(run: range) -> list[Array | SpirulaError]:
        return describe_run(descriptor, [(n, images[n], None if masks is None else masks[n]) for n in run])

    size = None
    for run, outcomes in zip(runs, in_order(describe_here, runs, threads), strict=True):
        for number, outcome in zip(run, outcomes, strict=True):
            if not isinstance(outcome, SpirulaError) and outcome.shape[1] != (size := size or outcome.shape[1]):
                problem = ImageError(f"it gives {outcome.shape[1]} values, not {size}: keep one length for all")
                outcome = named(problem, images[number], number)
            yield outcome
        if progress:
            progress("Describing", run.stop, len(images))


def describe_run(descriptor: Descriptor, run: Sequence[tuple[int, ImageSource, Any]]) -> list[Array | SpirulaError]:
    """The outcomes of a few images, each given with its number and its mask."""
    outcomes: list[Array | SpirulaError] = []
    for number, image, mask in run:
        try:
            outcomes.append(descriptor.begin(image, mask))
        except OptionError:
            raise
        except SpirulaError as problem:
            outcomes.append(named(problem, image, number))
    finished = iter(descriptor.finish([each for each in outcomes if not isinstance(each, SpirulaError)]))
    return [each if isinstance(each, SpirulaError) else next(finished) for each in outcomes]


def taught(descriptor: Descriptor, images: Sequence[ImageSource]) -> Descriptor:
    """The descriptor, fitted on `images` if it cannot describe without that."""
    if not descriptor.untaught or not images:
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
