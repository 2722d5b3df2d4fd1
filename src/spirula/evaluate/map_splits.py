"""Divide annotated images into those to learn from and those to test on. An image never lies on both sides."""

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
from spirula.annotations.legend_table import legends_in
from spirula.annotations.marks import UNMARKED
from spirula.errors import OptionError, SpirulaError
from spirula.images.arrays import is_path
from spirula.images.folders import check_folder
from spirula.images.sources import image_name, path_and_page
from spirula.images.splits import Split, name_splits

log = logging.getLogger(__name__)


class Pairs(NamedTuple):
    """Images and their annotations, which are yet to be read."""

    images: list[ImageSource]
    annotations: list[Any]
    legends: list[str]  # the paths of the tables that lie among them

    def read(self, names: Any, known: Legend | None = None) -> Annotated:
        names = self.legends if names is None else names
        return gather_annotated(self.images, self.annotations, names=names, known=known, complete=True)


def find_pairs(images: Any, annotations: Any) -> dict[Split | None, Pairs]:
    """The pairs in each split of a folder, and under None those in no split. A folder may hold its own annotations."""
    if annotations is None:
        if not is_path(images) or os.path.isfile(images):
            raise OptionError("the images have no annotations: give those too, or a folder with images/ and labels/")
        annotations = check_folder(images)
    pairs, legends = pair_annotations(images, annotations), legends_in(annotations)
    is_folder = is_path(images) and os.path.isdir(images)
    folders = [PurePath(str(image)).relative_to(images).parts[:-1] if is_folder else () for image, _ in pairs]
    kinds = name_splits({name for names in folders for name in names})
    found: dict[Split | None, Pairs] = defaultdict(lambda: Pairs([], [], legends))
    for (image, annotation), names in zip(pairs, folders, strict=True):
        part = found[next((kinds[name] for name in names if name in kinds), None)]
        part.images.append(image)
        part.annotations.append(annotation)
    if not found:
        raise SpirulaError(f"{annotations}: none of its annotations is of these images; name each after its image")
    return dict(found)


def choose(splits: dict[Split | None, Pairs], *wanted: Split) -> Pairs:
    """The first of the `wanted` splits that there is, or else all the pairs."""
    kind = next((kind for kind in wanted if kind in splits), None)
    parts = list(splits.values()) if kind is None else [splits[kind]]
    images = [image for part in parts for image in part.images]
    if len(parts) < len(splits):
        purpose = "learning from" if kind == "train" else "testing on"
        log.warning("%s the %d image(s) of the %s split", purpose, len(images), kind, extra={"routine": True})
    return Pairs(images, [each for part in parts for each in part.annotations], parts[0].legends)


def make_folds(annotated: Annotated, count: int, seed: int) -> list[tuple[Annotated, list[Marks]]]:
    """What to learn and what to test in each of at most `count` turns. Every page is tested once."""
    pages, numbers = annotated.pages, dict[object, int]()
    if len(pages) < 2:
        raise SpirulaError("only one image is annotated, and it cannot be both learnt and tested: annotate another")
    files = [path_and_page(page.image)[0] or id(page.image) for page in pages]
    groups = np.array([numbers.setdefault(file, len(numbers)) for file in files])
    if len(numbers) > 1:
        folds = np.random.default_rng(seed).permutation(len(numbers))[groups] % count
    else:
        log.warning("all the pages are of one stack, so the figures may be too high for another specimen")
        folds = np.arange(len(pages)) * count // len(pages)  # Neighbouring pages are alike, so they stay together.
    turns = []
    for fold in np.unique(folds):
        learnt, tested = ([pages[n] for n in np.flatnonzero(side)] for side in (folds != fold, folds == fold))
        part, name = _with_own_classes(annotated.legend, learnt), image_name(tested[0].image)
        if len(part.legend.classes) < 2:
            raise SpirulaError(f"without {name} only one class is left to learn: mark each class in several images")
        turns.append((part, tested))
    return turns


def _with_own_classes(legend: Legend, pages: list[Marks]) -> Annotated:
    """Without the classes that only other pages mark."""
    kept = sorted({place for page in pages for place in page.marked_places})
    moved = {UNMARKED: UNMARKED} | {old: new for new, old in enumerate(kept)}
    places = {tag: moved[place] for tag, place in pages[0].places.items() if place in moved}
    return Annotated(
        Legend([legend.classes[n] for n in kept], [legend.values[n] for n in kept], [legend.colors[n] for n in kept]),
        [replace(page, places=places, rest=moved[page.rest]) for page in pages],
    )
