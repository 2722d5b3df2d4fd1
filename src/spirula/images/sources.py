"""Turn whatever users pass as images into a list: paths, folders, arrays, stacks, Pillow images or rasters."""

import logging
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from numbers import Integral
from typing import Any, NamedTuple, TypeGuard, cast

import numpy as np

from spirula.aliases import Array, FilePath, ImageSource
from spirula.errors import ImageError, OptionError, SpirulaError
from spirula.images.arrays import is_on_gpu, is_path, is_pillow
from spirula.images.bands import MAX_BANDS_OF_AN_ARRAY
from spirula.images.folders import find_images
from spirula.images.formats import count_pages
from spirula.images.raster import PageOf, Raster

log = logging.getLogger(__name__)

type Images = ImageSource | Iterable[ImageSource]


class Pages(NamedTuple):
    """A list of images in which each stack has been replaced by its pages."""

    images: Sequence[ImageSource]
    owners: Sequence[int]  # for each page, the index of the image that it came from
    given: int  # the number of images before the stacks were expanded

    def per_page[Value](self, values: Sequence[Value], noun: str) -> Sequence[Value]:
        """Return a value for each page. If there is one for each given image, a stack's is repeated for its pages."""
        if len(values) == len(self.images):
            return values
        if len(values) != self.given:
            pages = f" of {len(self.images)} pages" if len(self.images) != self.given else ""
            raise OptionError(f"there are {len(values)} {noun} for {self.given} images{pages}: give one for each")
        return [values[owner] for owner in self.owners]


def path_and_page(image: ImageSource) -> tuple[FilePath | None, int | None]:
    """The file that an image comes from, if any, and its page if that file is a stack."""
    if isinstance(image, PageOf):
        return path_and_page(image.source)[0], image.page
    if isinstance(image, Raster):
        return image.path, image.page
    return (image if is_path(image) else None), None


def absolute(image: ImageSource) -> ImageSource:
    """Make an image's path absolute, so that a process with another working directory can open it."""
    if isinstance(image, PageOf):
        return PageOf(absolute(image.source), image.page)
    return os.path.abspath(image) if is_path(image) else image


def image_name(image: ImageSource, number: int | None = None) -> str:
    path, page = path_and_page(image)
    if path is not None:
        name = os.fspath(path)
    elif number is not None:
        name = f"image {number}"
    else:
        name = "an array"
    return name if page is None else f"{name}, page {page}"


def named(problem: SpirulaError, image: ImageSource, number: int = 0) -> SpirulaError:
    """Return a copy of the error whose message starts with the image's path or number.

    The copy has no traceback, which would keep the image's pixels in memory.
    """
    name = image_name(image, number)
    path, _ = path_and_page(image)
    cause = str(problem).removeprefix(f"{name}: ").removeprefix("the image: " if path is None else f"{path}: ")
    return type(problem)(f"{name}: {cause}")


@contextmanager
def naming(image: ImageSource) -> Iterator[None]:
    """Put the image's path, if it has one, in front of any `ImageError` that the block raises."""
    try:
        yield
    except ImageError as problem:
        raise (problem if path_and_page(image)[0] is None else named(problem, image)) from None


def is_single(images: Any) -> bool:
    """Whether `images` is one image or path, and not a collection.

    An array of three axes is one image only if its last axis is short enough to be bands.
    """
    if is_on_gpu(images) or (isinstance(images, np.ndarray) and images.dtype.kind in "buif"):
        return bool(images.ndim == 2 or (images.ndim == 3 and images.shape[2] <= MAX_BANDS_OF_AN_ARRAY))
    return is_path(images) or isinstance(images, bytes | Raster | PageOf) or is_pillow(images)


def is_cube(images: Any) -> TypeGuard[Array]:
    """Whether `images` is a stack in the form of one array."""
    return isinstance(images, np.ndarray) and images.dtype.kind in "buif" and images.ndim > 2 and not is_single(images)


def list_images(images: Any) -> Sequence[ImageSource]:
    """Return a list with an entry for each image. A folder is replaced by the images below it, in sorted order."""
    if is_on_gpu(images) and not is_single(images):
        return cast(Sequence[ImageSource], images)  # kept as one array, so that one GPU launch takes it
    if not is_single(images) and not isinstance(images, Iterable):
        raise OptionError(f"expected a path, an array or a list of them, not {images!r}")
    if hasattr(images, "columns"):
        images = _only_column(images)
    listed: list[ImageSource] = []
    for source in [images] if is_single(images) else images:
        if is_path(source) and os.path.isdir(source):
            listed += find_images(source)
        else:
            listed.append(source)
        if is_pillow(source) and getattr(source, "is_animated", False) and source.format != "MPO" and not source.tell():
            log.warning("a Pillow image has several frames, and stands for its current one: pass its path for all")
    return listed


def list_masks(masks: Any, images: Any, pages: Pages) -> Sequence[Any] | None:
    """Return a mask or None for each of the `pages` of `images`, or None if there are no masks at all."""
    if masks is None:
        return None
    alone = is_single(masks) and (is_single(images) or not isinstance(masks, np.ndarray))
    return pages.per_page([masks] if alone else list(masks), "masks")


def page_count(image: ImageSource) -> int:
    """Return the number of pages of a stack whose page has not been chosen, and 1 for any other image."""
    if isinstance(image, Raster):
        return image.pages if image.is_stack else 1
    return count_pages(image) if is_path(image) else 1


def list_pages(images: Any) -> Pages:
    """List the images with their stacks expanded. Counting pages opens files, so a `Pages` is returned as it is."""
    return images if isinstance(images, Pages) else all_pages(list_images(images))


def all_pages(images: Sequence[ImageSource]) -> Pages:
    """Replace each stack by all of its pages."""
    counts = [] if is_on_gpu(images) else [page_count(image) for image in images]
    if max(counts, default=1) == 1:
        return one_each(images)
    pages = [
        (PageOf(image, page) if count > 1 else image, number)
        for number, (image, count) in enumerate(zip(images, counts, strict=True))
        for page in range(count)
    ]
    return Pages([page for page, _ in pages], [number for _, number in pages], len(images))


def one_each(images: Sequence[ImageSource], page: int | Iterable[int | None] | None = None) -> Pages:
    """Keep one entry for each image, replacing a stack by its `page`. That may be a list with one for each image."""
    if page is not None:
        wanted = one_each(images).per_page(list(page), "pages") if isinstance(page, Iterable) else [page] * len(images)
        if not all(each is None or (isinstance(each, Integral) and int(each) >= 0) for each in wanted):
            raise OptionError(f"a page is a whole number that counts from 0, not {page!r}")
        stacks = [page_count(image) > 1 for image in images]
        if any(wanted) and not any(stacks):
            raise OptionError("a page is given, but none of the images is a stack: leave it out")
        images = [
            PageOf(image, each) if is_stack and each is not None else image
            for image, each, is_stack in zip(images, wanted, stacks, strict=True)
        ]
    return Pages(images, range(len(images)), len(images))


def _only_column(table: Any) -> Any:
    """Return the single column of a DataFrame. Iterating over the frame itself would give the names of its columns."""
    if len(names := list(table.columns)) != 1:
        raise OptionError(f"a table of {len(names)} columns is no list of images: pass its one column of paths")
    return table[names[0]]
