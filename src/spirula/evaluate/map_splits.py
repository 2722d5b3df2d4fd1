"""Divide annotated images into those to train on and those to test on. An image is never on both sides."""

import logging
import os
from collections import defaultdict
from dataclasses import replace
from pathlib import PurePath
from typing import Any, NamedTuple

import numpy as np

from spirula.aliases import ImageSource
from spirula.annotations import Annotated, Legend, Marks, gather_annotated
from spirula.annotations.gathering import pair_annotations
from spirula.annotations.inputs import Annotations, ClassNames
from spirula.annotations.legend_table import legends_in
from spirula.annotations.marks import UNMARKED
from spirula.errors import OptionError, SpirulaError
from spirula.images.arrays import is_path
from spirula.images.folders import check_folder
from spirula.images.sources import Images, image_name, path_and_page
from spirula.images.splits import Split, name_splits

log = logging.getLogger(__name__)


class Pairs(NamedTuple):
    """Images and their annotations, which are yet to be read."""

    images: list[ImageSource]
    annotations: list[Any]
    legends: list[str]  # the paths of the tables of class names that were found among the annotations

    def read(self, names: ClassNames, known: Legend | None = None) -> Annotated:
        naming = self.legends if names is None else names
        return gather_annotated(self.images, self.annotations, names=naming, known=known, complete=True)


def find_pairs(images: Images, annotations: Annotations | None) -> dict[Split | None, Pairs]:
    """Pair the images with their annotations, and sort them by the split that their folders name, or under None.

    Without `annotations`, `images` must be a folder that holds both.
    """
    if annotations is None:
        if not is_path(images) or os.path.isfile(images):
            raise OptionError("the images have no annotations: give those too, or a folder with images/ and labels/")
        annotations = check_folder(images)
    pairs = pair_annotations(images, annotations)
    legends = legends_in(annotations)
    folders: list[tuple[str, ...]] = [() for _ in pairs]
    if is_path(images) and os.path.isdir(images):
        folders = [PurePath(str(image)).relative_to(images).parts[:-1] for image, _ in pairs]
    kinds = name_splits({name for names in folders for name in names})
    found: dict[Split | None, Pairs] = defaultdict(lambda: Pairs([], [], legends))
    for (image, annotation), names in zip(pairs, folders, strict=True):
        part = found[next((kinds[name] for name in names if name in kinds), None)]
        part.images.append(image)
        part.annotations.append(annotation)
    if not found:
        raise SpirulaError(f"{annotations!s}: none of its annotations is of these images; name each after its image")
    return dict(found)


def choose(splits: dict[Split | None, Pairs], *wanted: Split) -> Pairs:
    """Return the first of the `wanted` splits that exists, or all the pairs if none does."""
    kind = next((kind for kind in wanted if kind in splits), None)
    parts = list(splits.values()) if kind is None else [splits[kind]]
    images = [image for part in parts for image in part.images]
    if len(parts) < len(splits):
        purpose = "learning from" if kind == "train" else "testing on"
        log.warning("%s the %d image(s) of the %s split", purpose, len(images), kind, extra={"routine": True})
    return Pairs(images, [each for part in parts for each in part.annotations], parts[0].legends)


def make_folds(annotated: Annotated, count: int, seed: int) -> list[tuple[Annotated, list[Marks]]]:
    """Return the training marks and the test pages of each of at most `count` folds. Every page is tested once.

    The pages of one file stay in one fold, unless there is no other file.
    """
    pages = annotated.pages
    if len(pages) < 2:
        raise SpirulaError("only one image is annotated, and it cannot be both learnt and tested: annotate another")
    files = [path_and_page(page.image)[0] or id(page.image) for page in pages]
    numbers: dict[object, int] = {}
    groups = np.array([numbers.setdefault(file, len(numbers)) for file in files])
    if len(numbers) > 1:
        folds = np.random.default_rng(seed).permutation(len(numbers))[groups] % count
    else:
        log.warning("all the pages are of one stack, so the figures may be too high for another specimen")
        folds = np.arange(len(pages)) * count // len(pages)  # Neighbouring pages are alike, so they stay together.
    splits = []
    for fold in np.unique(folds):
        learnt = [pages[n] for n in np.flatnonzero(folds != fold)]
        tested = [pages[n] for n in np.flatnonzero(folds == fold)]
        part = _with_own_classes(annotated.legend, learnt)
        if len(part.legend.classes) < 2:
            name = image_name(tested[0].image)
            raise SpirulaError(f"without {name} only one class is left to learn: mark each class in several images")
        splits.append((part, tested))
    return splits


def _with_own_classes(legend: Legend, pages: list[Marks]) -> Annotated:
    """Return these pages with a legend of only the classes that they mark, renumbered to suit it."""
    kept = sorted({index for page in pages for index in page.marked_classes})
    new_index = {UNMARKED: UNMARKED} | {old: new for new, old in enumerate(kept)}
    class_indices = {tag: new_index[index] for tag, index in pages[0].class_indices.items() if index in new_index}
    return Annotated(
        Legend([legend.classes[n] for n in kept], [legend.values[n] for n in kept], [legend.colors[n] for n in kept]),
        [replace(page, class_indices=class_indices, unmarked_index=new_index[page.unmarked_index]) for page in pages],
    )
