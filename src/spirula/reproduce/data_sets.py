"""Open a folder for a reproduction, and tell whether it is one of the papers' data sets."""

import re
from collections import Counter
from typing import NamedTuple, Unpack

import numpy as np

from spirula.aliases import FilePath
from spirula.batch import RunOptions
from spirula.classifiers.examples import members_of
from spirula.classify.describing import number_classes, readable
from spirula.errors import SpirulaError
from spirula.images.labels import Labelled, gather
from spirula.images.raster import open_image

_CLUTTER = "257.clutter"  # Caltech-256's background, which is no class
# A data set is known by its number of classes, the images in each, and the shorter and longer sides of an image.
_SHAPES = {(25, 40, 480, 640): "UIUC", (61, 92, 200, 200): "CUReT", (10, 100, 256, 384): "Wang"}


class DataSet(NamedTuple):
    labelled: Labelled
    name: str | None  # None unless it is one of the papers' data sets
    smallest_class: int  # the number of images in the smallest class

    @property
    def note(self) -> str:
        counts = f"{len(self.labelled):,} images in {len(self.labelled.classes)} classes"
        if self.name:
            return f"{self.name}, known by its layout: {counts}. The paper's figures stand beside the measured ones."
        return f"{counts}. This is none of the paper's data sets, so there are no printed figures to compare with."


def open_data_set(folder: FilePath, skip_unreadable: bool, **run_options: Unpack[RunOptions]) -> DataSet:
    found = gather(folder)
    found = readable(
        found.take(n for n, label in enumerate(found.labels) if label != _CLUTTER), skip_unreadable, **run_options
    )
    sizes = Counter(found.labels)
    smallest = min(sizes.values())
    if len(sizes) < 2 or smallest < 2:
        raise SpirulaError("a reproduction needs two classes or more, each with at least two images")
    name = None
    if len(sizes) == 256 and smallest >= 80 and all(re.match(r"\d{3}\.", str(label)) for label in sizes):
        name = "Caltech-256"
    elif smallest == max(sizes.values()):
        sides = sorted(open_image(found.images[0]).level_shapes[0])
        name = _SHAPES.get((len(sizes), smallest, sides[0], sides[1]))
    return DataSet(found, name, smallest)


def at_most(labelled: Labelled, count: int) -> Labelled:
    """A seeded sample of up to `count` images of each class."""
    random = np.random.default_rng(0)
    kept = [random.permutation(members)[:count] for members in members_of(number_classes(labelled))]
    return labelled.take(np.sort(np.concatenate(kept)))
