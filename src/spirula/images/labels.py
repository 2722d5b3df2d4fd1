"""Images with their labels, from folder names, from a CSV file or from the caller's lists."""

import logging
import os
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, Self

import numpy as np

from spirula.aliases import FilePath, ImageSource, Label
from spirula.errors import OptionError, SpirulaError
from spirula.images.arrays import is_path
from spirula.images.folders import find_images, has_images, is_skipped, walk
from spirula.images.label_table import read_table
from spirula.images.names import DOUBTFUL_FOLDER, UNKNOWN_FOLDER, folder_names, near_twins, spell_twins, tidy, unify
from spirula.images.sources import Pages, all_pages, is_single, list_images, list_masks, path_and_page
from spirula.images.splits import Folders, Split, find_splits

log = logging.getLogger(__name__)

type Purpose = Literal["train", "test", "all"]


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
        return sorted_classes(self.labels)

    def take(self, numbers: Iterable[int]) -> Self:
        chosen = list(numbers)
        return type(self)(*([column[number] for number in chosen] for column in vars(self).values()))

    def __add__(self, other: Self) -> Self:
        return type(self)(*([*mine, *vars(other)[name]] for name, mine in vars(self).items()))


def sorted_classes(labels: Iterable[Label]) -> list[Label]:
    return sorted(set(labels), key=lambda label: (isinstance(label, str), label))


def gather(
    images: Any, labels: Any = None, groups: Any = None, masks: Any = None, purpose: Purpose = "all"
) -> Labelled:
    """Without `labels`, `images` is a folder of class folders or a CSV file. A stack stands for its pages.

    Of a folder that is split, `purpose` takes the training images, the test images or all.
    """
    if isinstance(images, Labelled):
        return images
    if labels is not None:
        sources = list_images(images)
        found = Labelled(sources, [None] * len(sources), [None] * len(sources), [None] * len(sources))
    elif is_path(images):
        found = _from_table(images) if os.path.isfile(images) else _from_folders(images, purpose)
    else:
        raise OptionError("the images have no labels: pass labels too, or a folder with a sub-folder for each class")
    if not found:
        raise SpirulaError("there are no images: give at least one for each class")
    pages = all_pages(found.images)
    labels = [labels] if is_single(images) and np.isscalar(labels) else labels
    labels = _for_each_page(found.labels if labels is None else labels, "labels", pages)
    groups = groups_of_pages(found.groups if groups is None else groups, pages)
    for number, label in enumerate(labels):
        if not isinstance(label, str | int | float) or label != label:
            raise OptionError(f"label {number} is {label!r}: a label is text or a number")
    labels = unify(labels)
    _warn_of_twins(labels)
    return Labelled(
        pages.images, labels, groups, list_masks(masks, images, pages) or pages.spread(found.masks, "masks")
    )


def groups_of_pages(groups: Any, pages: Pages) -> list[Hashable]:
    """Each page's group: the one that is given, or else its stack, or else None."""
    given = [None] * len(pages.images) if groups is None else unify(_for_each_page(groups, "groups", pages))
    return [
        _stack_of(image) if group is None or group != group else group
        for image, group in zip(pages.images, given, strict=True)
    ]


def respelt(labelled: Labelled, classes: Sequence[Label]) -> Labelled:
    """With the labels that a model has already: a folder named 7, or a%2Fb, holds its class 7, or a/b."""
    known: dict[Label, Label] = {name: label for label, name in folder_names(classes).items()}
    known |= {str(label): label for label in classes} | {label: label for label in classes}
    labels = [known.get(label, label) for label in unify(labelled.labels, known=known)]
    _warn_of_twins([*classes, *labels])
    return replace(labelled, labels=labels)


def _warn_of_twins(labels: Iterable[Label]) -> None:
    if twins := near_twins(set(labels)):
        log.warning(
            "some classes have nearly the same name (%s); if they are one, spell them alike", spell_twins(twins)
        )


def _stack_of(image: ImageSource) -> Hashable:
    """The pages of a stack show one specimen, and so form a group."""
    path, page = path_and_page(image)
    return None if page is None or path is None else ("stack", os.path.realpath(path))


def has_test_split(images: Any) -> bool:
    """Whether it is a folder that has classes both to train on and to test on."""
    if not is_path(images) or not os.path.isdir(images):
        return False
    paths = (entry.path for entry in walk(os.fspath(images)))
    splits = find_splits({path: folders for path in paths if (folders := _folders(images, path))}) or {}
    return "train" in splits and bool(_test_images(splits))


def _from_table(path: FilePath) -> Labelled:
    rows = read_table(path)
    return Labelled(*([row[column] for row in rows] for column in range(4)))


def _from_folders(folder: FilePath, purpose: Purpose) -> Labelled:
    """The first folder below `folder` or its split names an image's class, and the second, if any, its group."""
    found = {path: _folders(folder, path) for path in find_images(folder)}
    if unreviewed := {path for path, folders in found.items() if {UNKNOWN_FOLDER, DOUBTFUL_FOLDER} & {*folders[:1]}}:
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
    if not splits and (
        empty := _folders_without_images(folder, {UNKNOWN_FOLDER, DOUBTFUL_FOLDER, *(found[path][0] for path in parts)})
    ):
        log.warning("these folders hold no image that can be read, and so are no classes: %s", ", ".join(empty))
    groups = [folders[1] if len(folders) > 1 else None for folders in parts.values()]
    return Labelled(list(parts), [folders[0] for folders in parts.values()], groups, [None] * len(parts))


def _folders_without_images(top: FilePath, classes: set[str]) -> list[str]:
    others = (name for name in sorted(os.listdir(top)) if name not in classes and not is_skipped(name))
    return [name for name in others if os.path.isdir(path := os.path.join(top, name)) and not has_images(path)]


def _folders(top: FilePath, path: str) -> Folders:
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
    """Those of the test split or, if that is missing or has no classes, of the validation split."""
    return next((images for images in (splits.get("test"), splits.get("val")) if images and any(images.values())), {})


def _for_each_page(values: Any, noun: str, pages: Pages) -> Sequence[Any]:
    if isinstance(values, str) or not isinstance(values, Iterable):
        raise OptionError(f"{noun} must be a list with one entry for each image, not {values!r}")
    return pages.spread([value.item() if isinstance(value, np.generic) else value for value in values], noun)
