"""Pair images with their labels, which come from folder names, from a CSV file or from the caller's lists."""

import logging
import os
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, Self

import numpy as np

from spirula.aliases import FilePath, ImageSource, Label, Mask
from spirula.errors import OptionError, SpirulaError
from spirula.images.arrays import is_path
from spirula.images.folders import find_images, has_images, is_skipped, walk
from spirula.images.label_table import read_table
from spirula.images.names import (
    DOUBTFUL_FOLDER,
    UNKNOWN_FOLDER,
    folder_names,
    format_similar_names,
    similar_names,
    tidy,
    unify,
)
from spirula.images.sources import Pages, all_pages, is_single, list_images, list_masks, path_and_page
from spirula.images.splits import Folders, Split, find_splits

log = logging.getLogger(__name__)

type Purpose = Literal["train", "test", "all"]


@dataclass(frozen=True)
class Labelled:
    """A labelled data set, as four lists with an entry for each image or page."""

    images: Sequence[ImageSource]
    labels: Sequence[Label]
    groups: Sequence[Hashable]  # None for an image that belongs to no group
    masks: Sequence[Mask]

    def __len__(self) -> int:
        return len(self.images)

    @property
    def classes(self) -> list[Label]:
        return sorted_classes(self.labels)

    def take(self, numbers: Iterable[int]) -> Self:
        """Return the images at these indices."""
        chosen = list(numbers)
        return type(self)(
            [self.images[index] for index in chosen],
            [self.labels[index] for index in chosen],
            [self.groups[index] for index in chosen],
            [self.masks[index] for index in chosen],
        )

    def __add__(self, other: Self) -> Self:
        return type(self)(
            [*self.images, *other.images],
            [*self.labels, *other.labels],
            [*self.groups, *other.groups],
            [*self.masks, *other.masks],
        )


def sorted_classes(labels: Iterable[Label]) -> list[Label]:
    """Return the distinct labels in order, with numbers before text."""
    return sorted(set(labels), key=lambda label: (isinstance(label, str), label))


def gather(
    images: Any, labels: Any = None, groups: Any = None, masks: Any = None, purpose: Purpose = "all"
) -> Labelled:
    """Collect and check a labelled data set, from the arguments that `train` takes.

    Without `labels`, `images` is a CSV file or a folder with a sub-folder for each class. A stack is replaced by its
    pages. If a folder is split into train/ and test/, `purpose` says which of its images to take.
    """
    if isinstance(images, Labelled):
        return images
    if labels is not None:
        pages = all_pages(list_images(images))
        listed_groups: Sequence[Hashable] = [None] * pages.given
        listed_masks: Sequence[Mask] = [None] * pages.given
        if is_single(images) and np.isscalar(labels):
            labels = [labels]
    elif is_path(images):
        found = _from_table(images) if os.path.isfile(images) else _from_folders(images, purpose)
        pages = all_pages(found.images)
        labels, listed_groups, listed_masks = found.labels, found.groups, found.masks
    else:
        raise OptionError("the images have no labels: pass labels too, or a folder with a sub-folder for each class")
    if not pages.given:
        raise SpirulaError("there are no images: give at least one for each class")
    labels = _for_each_page(labels, "labels", pages)
    groups = groups_of_pages(listed_groups if groups is None else groups, pages)
    for number, label in enumerate(labels):
        if not isinstance(label, str | int | float) or _is_missing(label):
            raise OptionError(f"label {number} is {label!r}: a label is text or a number")
    labels = unify(labels)
    _warn_of_twins(labels)
    masks = list_masks(masks, images, pages) or pages.per_page(listed_masks, "masks")
    return Labelled(pages.images, labels, groups, masks)


def groups_of_pages(groups: Any, pages: Pages) -> list[Hashable]:
    """Return each page's group: the one that was given, or else the stack that it belongs to, or else None."""
    given = [None] * len(pages.images) if groups is None else unify(_for_each_page(groups, "groups", pages))
    return [_stack_of(image) if _is_missing(group) else group for image, group in zip(pages.images, given, strict=True)]


def _is_missing(value: object) -> bool:
    """Whether it is None or an empty cell of a data frame. Those hold NaN or NaT, which do not equal themselves."""
    return value is None or value != value


def match_classes(labelled: Labelled, classes: Sequence[Label]) -> Labelled:
    """Replace labels by the matching `classes` of an existing model.

    Folder names are always text, and may be escaped. So the folder "7" holds the class 7, and "a%2Fb" the class "a/b".
    """
    known: dict[Label, Label] = {name: label for label, name in folder_names(classes).items()}
    known |= {str(label): label for label in classes} | {label: label for label in classes}
    labels = [known.get(label, label) for label in unify(labelled.labels, known=known)]
    _warn_of_twins([*classes, *labels])
    return replace(labelled, labels=labels)


def _warn_of_twins(labels: Iterable[Label]) -> None:
    if twins := similar_names(set(labels)):
        log.warning(
            "some classes have nearly the same name (%s); if they are one, spell them alike",
            format_similar_names(twins),
        )


def _stack_of(image: ImageSource) -> Hashable:
    """Return a group for a page of a stack, whose pages all show one specimen, or None for any other image."""
    path, page = path_and_page(image)
    return None if page is None or path is None else ("stack", os.path.realpath(path))


def has_test_split(images: Any) -> bool:
    """Whether `images` is a folder with both a training split and a test or validation split."""
    if not is_path(images) or not os.path.isdir(images):
        return False
    paths = (entry.path for entry in walk(os.fspath(images)))
    splits = find_splits({path: folders for path in paths if (folders := _folders(images, path))}) or {}
    return "train" in splits and bool(_test_images(splits))


def _from_table(path: FilePath) -> Labelled:
    rows = read_table(path)
    return Labelled(
        images=[row.image for row in rows],
        labels=[row.label for row in rows],
        groups=[row.group for row in rows],
        masks=[row.mask for row in rows],
    )


def _from_folders(folder: FilePath, purpose: Purpose) -> Labelled:
    """Label each image by its first folder, apart from any split's. A second folder, if there is one, is its group."""
    found = {path: _folders(folder, path) for path in find_images(folder)}
    review_folders = {UNKNOWN_FOLDER, DOUBTFUL_FOLDER}
    unreviewed = {path for path, folders in found.items() if folders and folders[0] in review_folders}
    if unreviewed:
        log.warning("left out %d image(s) that are still to review; move each to its class's folder", len(unreviewed))
        found = {path: folders for path, folders in found.items() if path not in unreviewed}
    if splits := find_splits({path: folders for path, folders in found.items() if folders}):
        found = _for_purpose(folder, splits, purpose, len(found))
    parts = {path: list(map(tidy, folders)) for path, folders in found.items() if folders}
    if not parts:
        place = "its splits have" if splits else "it has"
        raise SpirulaError(f"{folder}: {place} no class folders; put each class's images in a sub-folder of its name")
    if loose := [path for path in found if path not in parts]:
        log.warning("left out %d image(s) that lie in no class folder, such as %s", len(loose), loose[0])
    if not splits:
        class_folders = {found[path][0] for path in parts}
        if empty := _folders_without_images(folder, class_folders | review_folders):
            log.warning("these folders hold no image that can be read, and so are no classes: %s", ", ".join(empty))
    groups = [folders[1] if len(folders) > 1 else None for folders in parts.values()]
    return Labelled(list(parts), [folders[0] for folders in parts.values()], groups, [None] * len(parts))


def _folders_without_images(top: FilePath, classes: set[str]) -> list[str]:
    others = (name for name in sorted(os.listdir(top)) if name not in classes and not is_skipped(name))
    return [name for name in others if os.path.isdir(path := os.path.join(top, name)) and not has_images(path)]


def _folders(top: FilePath, path: str) -> Folders:
    """Return the names of the folders between `top` and the file at `path`."""
    return tuple(path[len(os.path.join(top, "")) :].split(os.sep)[:-1])


def _for_purpose(
    folder: FilePath, splits: dict[Split, dict[str, Folders]], purpose: Purpose, total: int
) -> dict[str, Folders]:
    if purpose == "test":
        return _test_images(splits) or splits.get("train", {})
    if purpose == "all":
        return {path: folders for images in splits.values() for path, folders in images.items()}
    if "train" not in splits:
        raise SpirulaError(f"{folder}: it holds splits, but none to train on; give the folder that holds the classes")
    if others := total - len(splits["train"]):
        log.warning("%s is split, so only its train/ images are learnt, and not the other %s", folder, f"{others:,}")
    return splits["train"]


def _test_images(splits: dict[Split, dict[str, Folders]]) -> dict[str, Folders]:
    """Return the images of the test split or, if it is missing or has no classes, those of the validation split."""
    return next((images for images in (splits.get("test"), splits.get("val")) if images and any(images.values())), {})


def _for_each_page(values: Any, noun: str, pages: Pages) -> Sequence[Any]:
    if isinstance(values, str) or not isinstance(values, Iterable):
        raise OptionError(f"{noun} must be a list with one entry for each image, not {values!r}")
    return pages.per_page([value.item() if isinstance(value, np.generic) else value for value in values], noun)
