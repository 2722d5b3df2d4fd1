"""Compute what an index stores for a file: its vector, its fingerprint and its local points.

All three come from one decoding. A stack has one entry: its vector is the mean of its pages' vectors, and the rest
comes from its first page.
"""

import itertools
import logging
from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple, Unpack, cast

import numpy as np

from spirula.aliases import Array, ImageSource, Mask
from spirula.batch import RunOptions, describe_each
from spirula.descriptors.base import Description, Descriptor, mean_view
from spirula.descriptors.preparation import Prepared
from spirula.errors import SpirulaError
from spirula.images.display import as_picture
from spirula.images.masks import mask_for
from spirula.images.raster import PageOf, Raster, as_raster
from spirula.images.sources import Images, image_name, list_images, page_count
from spirula.search.copies.fingerprints import SOURCE_SIDE, fingerprint
from spirula.search.details.points import LONGEST_SIDE, Points
from spirula.threads import in_order, thread_count

log = logging.getLogger(__name__)

_MOST_PAGES = 32  # a longer stack is sampled at this many evenly spaced pages


class Entry(NamedTuple):
    vector: Array
    fingerprint: bytes | None = None  # if there is none, the next search for duplicates makes it
    points: bytes | None = None  # None unless the index has details


def describe_files(
    images: Sequence[ImageSource], descriptor: Descriptor, details: bool, **run_options: Unpack[RunOptions]
) -> Iterator[Entry | SpirulaError]:
    """Yield each file's entry, or its first error if none of its pages can be described."""
    pages = [_pages(image) for image in images]
    outcomes = describe_each(
        list(itertools.chain(*pages)), descriptor, extra=partial(_fingerprint_and_points, details), **run_options
    )

    def entry(task: tuple[ImageSource, list[Description | SpirulaError]]) -> Entry | SpirulaError:
        image, found = task
        described = [each for each in found if isinstance(each, Description)]
        if not described:
            return next(each for each in found if isinstance(each, SpirulaError))
        try:
            extras = described[0].extra
            if extras is None and details:
                extras = _fingerprint_and_points(details, as_raster(image))
        except SpirulaError as problem:
            return problem
        vector = mean_view(np.stack([mean_view(each.views) for each in described]))
        return Entry(vector) if extras is None else Entry(vector, *extras)

    tasks = ((image, list(itertools.islice(outcomes, len(own)))) for image, own in zip(images, pages, strict=True))
    # A GPU computes only the vectors. `entry` must then find the points, which is slow enough to need threads.
    threads = 1 if run_options.get("device", "cpu") == "cpu" else thread_count(run_options.get("jobs"))
    return in_order(entry, tasks, threads)


def list_examples(images: Images) -> Sequence[ImageSource]:
    """List a query's images. An array of three axes is always one image, and never many grey ones."""
    if isinstance(images, bytes) or getattr(images, "ndim", 0) == 3:
        return [cast("ImageSource", images)]
    return list_images(images)


def describe_query(image: ImageSource, descriptor: Descriptor, mask: Mask) -> Array:
    return mean_view(np.stack([descriptor(page, mask) for page in _pages(image)]))


def query_points(image: ImageSource, mask: Mask) -> Points:
    raster = as_raster(image)
    points = Points.of(as_picture(raster, LONGEST_SIDE).values, raster.level_shapes[0])
    return points if mask is None else points.within(mask_for(mask, raster.level_shapes[0], raster))


def _fingerprint_and_points(
    details: bool, raster: Raster, prepared: Prepared | None = None
) -> tuple[bytes, bytes | None] | None:
    """Return the fingerprint and, with `details`, the packed points. A stack's later pages give None."""
    if raster.page:
        return None
    shape = raster.level_shapes[0]
    # The pixels that were prepared for the descriptor are reused if they are the whole picture, in 8 bits.
    is_plain = prepared and prepared.mask is None and prepared.image.dtype == raster.dtype == np.uint8
    if prepared and is_plain and prepared.image.shape in (shape, (*shape, 3)):
        picture = prepared.image
    else:
        picture = as_picture(raster, LONGEST_SIDE if details else 4 * SOURCE_SIDE).values
    return fingerprint(picture, shape), Points.of(picture, shape).pack() if details else None


def _pages(image: ImageSource) -> list[ImageSource]:
    if (count := page_count(image)) == 1:
        return [image]
    log.warning("%s is a stack of %d pages, and is compared as their mean", image_name(image), count)
    return [PageOf(image, int(page)) for page in np.linspace(0, count - 1, min(count, _MOST_PAGES)).round()]
