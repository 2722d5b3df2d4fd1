"""Describe many images, in input order. Only this module decides where that work runs."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from spirula import defaults
from spirula.aliases import Array, ImageSource, Progress
from spirula.descriptors.base import Descriptor, mean_view
from spirula.descriptors.catalogue import DescriptorLike
from spirula.descriptors.catalogue import descriptor as find_descriptor
from spirula.errors import ImageError, OptionError, SpirulaError, unknown_choice
from spirula.images.sources import Images, list_images, list_masks, load_image, named
from spirula.memory import require_memory
from spirula.threads import in_order, thread_count

_LEARNING_SAMPLE = 500
_LONGEST_RUN = 16  # images handed to a thread at once: enough to hide the cost of the hand-over


def describe(
    images: Images,
    descriptor: DescriptorLike = defaults.CLASSIFYING,
    jobs: int | None = None,
    device: str = "cpu",
    *,
    masks: Iterable[Any] | None = None,
    progress: Progress | None = None,
) -> Array:
    """The float32 matrix with one row for each image. Images are paths, folders or arrays.

    `jobs` is the number of threads: by default, one for each processor.

    >>> describe([np.eye(8), np.ones((20, 30, 3))], "lbp:mapping=u2").shape
    (2, 59)
    """
    if device != "cpu":
        raise unknown_choice("device", device, ["cpu"])
    chosen, sources = find_descriptor(descriptor), list_images(images)
    matrix = np.empty((0, 0 if sources else chosen.size), np.float32)
    outcomes = describe_each(sources, chosen, list_masks(masks, images, len(sources)), jobs, progress)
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
    jobs: int | None = None,
    progress: Progress | None = None,
) -> Iterator[Array | SpirulaError]:
    """Each image's views, or the error that names it. Only a few images are in memory at once."""

    def describe_one(number: int) -> Array | SpirulaError:
        try:
            return descriptor.views(images[number], None if masks is None else masks[number])
        except OptionError:
            raise
        except SpirulaError as problem:
            return named(problem, images[number], number)

    threads = thread_count(jobs)
    length = int(np.clip(len(images) // (16 * threads), 1, _LONGEST_RUN))
    runs = [range(len(images))[first : first + length] for first in range(0, len(images), length)]
    size = None
    for run, outcomes in zip(runs, in_order(lambda run: [*map(describe_one, run)], runs, threads), strict=True):
        for number, outcome in zip(run, outcomes, strict=True):
            if not isinstance(outcome, SpirulaError) and outcome.shape[1] != (size := size or outcome.shape[1]):
                problem = ImageError(f"it gives {outcome.shape[1]} values, not {size}: keep one length for all")
                outcome = named(problem, images[number], number)
            yield outcome
        if progress:
            progress("Describing", run.stop, len(images))


def raising(outcomes: Iterable[Array | SpirulaError]) -> Iterator[Array]:
    """The views, up to the first error."""
    for outcome in outcomes:
        if isinstance(outcome, SpirulaError):
            raise outcome
        yield outcome


def learning_sample(images: Sequence[ImageSource]) -> list[ImageSource]:
    """A seeded sample of the images that can be read, for a descriptor to learn from."""
    sample: list[ImageSource] = []
    for number in np.random.default_rng(0).permutation(len(images)):
        with suppress(SpirulaError):
            load_image(images[number])
            sample.append(images[number])
        if len(sample) == _LEARNING_SAMPLE:
            break
    return sample
