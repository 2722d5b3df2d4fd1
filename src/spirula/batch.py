"""Describe many images, in input order: on threads, a GPU or a cluster."""

import itertools
import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import TypedDict

import numpy as np

from spirula import defaults
from spirula.aliases import Array, Bands, DaskClient, ImageSource, Mask, Progress, Run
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

_MAX_LISTED_FAULTS = 20
_LONGEST_RUN = 16  # images handed to a thread at once: enough to hide the cost of the hand-over

type Extra = Callable[[Raster, Prepared], object]


class RunOptions(TypedDict, total=False):
    """The keywords that say where work runs, which every call on many images takes. `describe` explains them."""

    jobs: int | None
    device: str
    client: DaskClient | str | None
    progress: Progress | None


def describe(
    images: Images,
    descriptor: DescriptorLike = defaults.CLASSIFYING,
    jobs: int | None = None,
    device: str = "cpu",
    *,
    masks: Mask | Iterable[Mask] = None,
    page: int | Iterable[int | None] | None = None,
    bands: Bands = None,
    client: DaskClient | str | None = None,
    progress: Progress | None = None,
) -> Array:
    """Compute a feature vector for each of many images.

    Parameters
    ----------
    images : image, folder or list of them
        Paths, arrays, Pillow images or rasters. A folder stands for all the images below it.
    descriptor : str, Descriptor or function
        A name with options, such as ``"lbp:radius=2"``, or a function from an image to a vector.
    jobs : int, optional
        The number of threads. By default there is one for each processor.
    device : {"cpu", "cuda"}
        With ``"cuda"`` the GPU does the work, and arrays that are already on it are not copied back.
    masks : list of arrays or files, optional
        One for each image. Only the pixels that it marks are described, and None stands for the whole image.
    page : int or list of int, optional
        The page of a stack, counted from 0: one for all the images, or one for each. A stack needs it.
    bands : list of int or str, optional
        The bands to use, counted from 1, as ``[4, 3, 2]`` or ``"4,3,2"``.
    client : distributed.Client or str, optional
        A Dask client, or the address of its scheduler, whose workers then do the work.
    progress : function, optional
        It is called with the name of the activity, the steps done and the steps in all.

    Returns
    -------
    float32 array of shape (images, descriptor size), with the rows in the order of the images.

    Examples
    --------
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
    masks: Sequence[Mask] | None = None,
    *,
    size: int | None = None,
    quartered: bool = False,
    extra: Extra | None = None,
    jobs: int | None = None,
    device: str = "cpu",
    client: DaskClient | str | None = None,
    progress: Progress | None = None,
) -> Iterator[Description | SpirulaError]:
    """Yield each image's description, or an error that names the image. Only a few images are in memory at once.

    A description holds *views*: one or more feature vectors of the image, such as one for each scale. Every view must
    have the length `size`, which by default is that of the first image. `quartered` also asks for a vector of each
    quarter of the image, if the descriptor can give those. `extra` is called on each decoded image, except on a GPU,
    and its result is added to the description.
    """
    threads = thread_count(jobs)
    quartered = quartered and descriptor.has_quarters
    run = partial(describe_run, quartered=quartered, extra=extra)
    if check_device(device) == "cuda":
        if client is not None:
            raise OptionError("a cluster's workers use their processors: give a device or a cluster, not both")
        from spirula.gpu.batches import describe_on_gpu

        batches = describe_on_gpu(images, descriptor, masks, threads, quartered)
    elif client is not None:
        from spirula.cluster import on_cluster

        sent_images = [absolute(image) for image in images]
        sent_masks = None if masks is None else [None if mask is None else absolute(mask) for mask in masks]
        batches = on_cluster(client, run, descriptor, partial(_runs, sent_images, sent_masks))
    else:
        # With fewer images than threads, each image may use several.
        work = partial(run, descriptor, threads=max(threads // max(len(images), 1), 1))
        batches = in_order(work, _runs(images, masks, threads), threads)
    done = 0
    with limiting_libraries(jobs):
        for outcomes in batches:
            for number, outcome in enumerate(outcomes, done):
                if isinstance(outcome, Description):
                    length = outcome.views.shape[1]
                    size = size or length
                    if length != size:
                        problem = ImageError(f"it gives {length} values, not {size}: keep one length for all")
                        outcome = named(problem, images[number], number)
                if quartered and isinstance(outcome, Description):
                    views, quarters = split_quarters(outcome.views)
                    outcome = outcome._replace(views=views, quarters=quarters)
                yield outcome
            done += len(outcomes)
            if progress:
                progress("Describing", done, len(images))


def _runs(images: Sequence[ImageSource], masks: Sequence[Mask] | None, threads: int) -> list[Run]:
    """Split the images into runs of consecutive ones, short enough that each thread gets about four or more."""
    numbered = list(zip(itertools.count(), images, masks or itertools.repeat(None)))
    length = int(np.clip(len(images) // (4 * threads), 1, _LONGEST_RUN))
    return [numbered[first : first + length] for first in range(0, len(images), length)]


def describe_run(
    descriptor: Descriptor, run: Run, threads: int = 1, quartered: bool = False, extra: Extra | None = None
) -> list[Description | SpirulaError]:
    """Describe a few images on the calling thread, and return a description or an error for each.

    A large image may be split over `threads` further threads.
    """
    outcomes: list[Description | SpirulaError] = []
    compute = descriptor.compute_quartered if quartered else descriptor.compute
    for number, image, mask in run:
        try:
            with allowing(threads):
                raster = None if extra is None else as_raster(image)  # opened here, so that `extra` can use it too
                prepared = prepare(descriptor, image if raster is None else raster, mask)
                pixels, covered, certainty = prepared
                found = Description(compute(pixels, covered), certainty, side_of(pixels.shape, covered))
                if extra is not None and raster is not None:
                    found = found._replace(extra=extra(raster, prepared))
                outcomes.append(found)
        except OptionError:
            raise
        except SpirulaError as problem:
            outcomes.append(named(problem, image, number))
    finished = iter(descriptor.finish([each.views for each in outcomes if isinstance(each, Description)]))
    return [each._replace(views=next(finished)) if isinstance(each, Description) else each for each in outcomes]


def settle_faults(faults: list[str], skip_unreadable: bool, has_others: bool) -> None:
    """Raise one error that lists the training images which could not be read, or log that they are skipped.

    They are skipped only if the user asked for that, and if `has_others` says that some readable images are left.
    """
    if faults and not (skip_unreadable and has_others):
        lines = faults[:_MAX_LISTED_FAULTS]
        if len(faults) > _MAX_LISTED_FAULTS:
            lines.append(f"… and {len(faults) - _MAX_LISTED_FAULTS} more")
        hint = ", or pass --skip-unreadable (in Python, skip_unreadable=True)" if has_others else ""
        raise ImageError("\n".join(lines) + hint)
    for fault in faults:
        log.warning("skipped %s", fault)


def raising[Result](outcomes: Iterable[Result | SpirulaError]) -> Iterator[Result]:
    """Yield the results in order, and raise the first error among them."""
    for outcome in outcomes:
        if isinstance(outcome, SpirulaError):
            raise outcome
        yield outcome
