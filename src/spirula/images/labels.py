"""Images with their labels, from folder names, from a CSV file or from the caller's lists."""

import logging
import os
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np

from spirula.aliases import FilePath, ImageSource, Label
from spirula.errors import OptionError, SpirulaError
from spirula.images.folders import find_images
from spirula.images.label_table import read_table
from spirula.images.sources import Pages, all_pages, is_path, is_single, list_images, list_masks, path_and_page

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Labelled:
    images: Sequence[ImageSource]
    labels: Sequence[Label]
    groups: Sequence[Hashable]  # None for an image that stands alone
    masks: Sequence[Any]

    def __len__(self) -> int:
        return len(self.images)

    @property
    def classes(self) -> list[Label]:
        return sorted(set(self.labels), key=lambda label: (isinstance(label, str), label))

    def take(self, numbers: Iterable[int]) -> Self:
        chosen = list(numbers)
        return type(self)(*([column[number] for number in chosen] for column in vars(self).values()))

    def __add__(self, other: Self) -> Self:
        return type(self)(*([*mine, *vars(other)[name]] for name, mine in vars(self).items()))


def gather(images: Any, labels: Any = None, groups: Any = None, masks: Any = None) -> Labelled:
    """Without `labels`, `images` is a folder of class folders or a CSV file. A stack stands for its pages."""
    if isinstance(images, Labelled):
        return images
    if labels is not None:
        sources = list_images(images)
        found = Labelled(sources, [None] * len(sources), [None] * len(sources), [None] * len(sources))
    elif is_path(images):
        found = Labelled(*read_table(images)) if os.path.isfile(images) else _from_folders(images)
    else:
        raise OptionError("the images have no labels: pass labels too, or a folder with a sub-folder for each class")
    if not found:
        raise SpirulaError("there are no images: give at least one for each class")
    pages = all_pages(found.images)
    labels = [labels] if is_single(images) and np.isscalar(labels) else labels
    labels = _for_each_page(found.labels if labels is None else labels, "labels", pages)
    groups = _for_each_page(found.groups if groups is None else groups, "groups", pages)
    for number, label in enumerate(labels):
        if not isinstance(label, str | int | float) or label != label:
            raise OptionError(f"label {number} is {label!r}: a label is text or a number")
    groups = [_stack_of(image) if group is None else group for image, group in zip(pages.images, groups, strict=True)]
    return Labelled(
        pages.images, labels, groups, list_masks(masks, images, pages) or pages.spread(found.masks, "masks")
    )


def _stack_of(image: ImageSource) -> Hashable:
    """The pages of a stack show one specimen, and so form a group."""
    path, page = path_and_page(image)
    return None if page is None or path is None else ("stack", os.path.realpath(path))


def _from_folders(folder: FilePath) -> Labelled:
    """The first folder below `folder` names an image's class, and the second, if any, its group."""
    parts = {path: Path(path).relative_to(folder).parts[:-1] for path in find_images(folder)}
    paths = [path for path, folders in parts.items() if folders]
    if not paths:
        raise SpirulaError(f"{folder}: it has no class folders; put each class's images in a sub-folder of its name")
    if loose := [path for path, folders in parts.items() if not folders]:
        log.warning("left out %d image(s) that lie in no class folder, such as %s", len(loose), loose[0])
    groups = [parts[path][1] if len(parts[path]) > 1 else None for path in paths]
    return Labelled(paths, [parts[path][0] for path in paths], groups, [None] * len(paths))


def _for_each_page(values: Any, noun: str, pages: Pages) -> Sequence[Any]:
    if isinstance(values, str) or not isinstance(values, Iterable):
        raise OptionError(f"{noun} must be a list with one entry for each image, not {values!r}")
    return pages.spread([value.item() if isinstance(value, np.generic) else value for value in values], noun)
