"""Accept an image wherever users would pass one: as a path, an array or a Pillow image."""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeAlias, TypeGuard, cast

import numpy as np

from spirula.aliases import Array, FilePath, ImageSource
from spirula.errors import ImageError, OptionError, SpirulaError
from spirula.images.arrays import as_image, as_mask
from spirula.images.folders import find_images

Images: TypeAlias = ImageSource | Iterable[ImageSource]


def is_path(source: object) -> TypeGuard[FilePath]:
    return isinstance(source, str | os.PathLike)


def load_image(source: Any) -> Array:
    return as_image(_pixels(source))


def load_mask(source: Any, image: Array) -> Array | None:
    if source is None:
        return None
    mask = _pixels(source)
    # Paint programs save masks in colour.
    return as_mask(mask.any(axis=2) if is_path(source) and mask.ndim == 3 else mask, image)


def image_name(image: ImageSource, number: int | None = None) -> str:
    return os.fspath(image) if is_path(image) else "an array" if number is None else f"image {number}"


def named(problem: SpirulaError, image: ImageSource, number: int = 0) -> SpirulaError:
    """The error with the image's path or number in front. It is a new one, so no traceback keeps pixels alive."""
    name = image_name(image, number)
    return type(problem)(str(problem) if str(problem).startswith(f"{name}:") else f"{name}: {problem}")


@contextmanager
def naming(image: ImageSource) -> Iterator[None]:
    """Put a file's path in front of the errors that its pixels raise."""
    try:
        yield
    except ImageError as problem:
        raise (named(problem, image) if is_path(image) else problem) from None


def is_single(images: Any) -> bool:
    """Whether `images` is one image and not several. A stack of images three pixels wide is not worth a guess."""
    if is_on_card(images) or (isinstance(images, np.ndarray) and images.dtype.kind in "buif"):
        return images.ndim == 2 or (images.ndim == 3 and images.shape[2] in (1, 3, 4))
    return is_path(images) or _is_pillow(images)


def is_on_card(array: Any) -> bool:
    """Whether it is an array of CuPy, PyTorch or Numba in a GPU's memory."""
    return hasattr(array, "__cuda_array_interface__") or (
        type(array) is not np.ndarray and hasattr(array, "copy_to_host")
    )


def list_images(images: Any) -> Sequence[ImageSource]:
    """One entry an image. A folder stands for the images below it, in sorted order."""
    if is_on_card(images) and not is_single(images):
        return cast(Sequence[ImageSource], images)  # whole, for one launch
    if not is_single(images) and not isinstance(images, Iterable):
        raise OptionError(f"expected a path, an array or a list of them, not {images!r}")
    listed: list[ImageSource] = []
    for source in [images] if is_single(images) else images:
        listed.extend(find_images(source) if is_path(source) and os.path.isdir(source) else [source])
    return listed


def list_masks(masks: Any, images: Any, count: int) -> list[Any] | None:
    """One mask, or None, for each of the `count` images that `images` stands for."""
    if masks is None:
        return None
    listed = [masks] if is_single(images) and is_single(masks) else list(masks)
    if len(listed) != count:
        raise OptionError(f"there are {len(listed)} masks for {count} images: give one for each, or None")
    return listed


def _is_pillow(source: object) -> bool:
    return hasattr(source, "getexif")


def _pixels(source: Any) -> Array:
    if type(source) is np.ndarray:
        return source
    if is_on_card(source):
        raise OptionError('the array is on the GPU: use describe(..., device="cuda"), or copy it to the host')
    if not is_path(source) and not _is_pillow(source):
        return np.asarray(source)
    from spirula.images.reading import from_pillow, read_image  # arrays need not wait for Pillow

    return read_image(source) if is_path(source) else from_pillow(source)
