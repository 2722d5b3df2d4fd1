"""An index has one entry for each file, so a stack's vector is the mean of those of its pages."""

import itertools
import logging
from collections.abc import Iterator, Sequence
from typing import Any, Unpack

import numpy as np

from spirula.aliases import Array, ImageSource
from spirula.batch import Running, describe_each
from spirula.descriptors.base import Description, Descriptor, mean_view
from spirula.errors import SpirulaError
from spirula.images.raster import PageOf
from spirula.images.sources import image_name, page_count

log = logging.getLogger(__name__)

_MOST_PAGES = 32  # of a longer stack, so many are taken at even steps


def describe_files(
    images: Sequence[ImageSource], descriptor: Descriptor, **running: Unpack[Running]
) -> Iterator[Array | SpirulaError]:
    """Each file's vector, or the error of one none of whose pages can be described."""
    pages = [_pages(image) for image in images]
    outcomes = describe_each(list(itertools.chain(*pages)), descriptor, **running)
    for own in pages:
        found = list(itertools.islice(outcomes, len(own)))
        vectors = [mean_view(each.views) for each in found if isinstance(each, Description)]
        yield (
            mean_view(np.stack(vectors)) if vectors else next(each for each in found if isinstance(each, SpirulaError))
        )


def describe_query(image: ImageSource, descriptor: Descriptor, mask: Any) -> Array:
    return mean_view(np.stack([descriptor(page, mask) for page in _pages(image)]))


def _pages(image: ImageSource) -> list[ImageSource]:
    if (count := page_count(image)) == 1:
        return [image]
    log.warning("%s is a stack of %d pages, and is compared as their mean", image_name(image), count)
    return [PageOf(image, int(page)) for page in np.linspace(0, count - 1, min(count, _MOST_PAGES)).round()]
