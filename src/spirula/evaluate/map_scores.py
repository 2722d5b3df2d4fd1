"""Compare maps with the truth, a tile at a time, and sum up the counts."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from spirula.aliases import Array, ImageSource, Label
from spirula.annotations import Legend, Marks
from spirula.images.sources import image_name
from spirula.maps import UNKNOWN, TextureMap
from spirula.maps.previews import Preview
from spirula.maps.runs import find_runs
from spirula.maps.store import SKIPPED

PREVIEW_SIDE = 720


@dataclass(frozen=True, eq=False)
class Scores:
    """The figures of some pixels, which `MapResult` explains. A pixel that was mapped as unknown counts as wrong."""

    classes: list[Label]
    confusion: Array = field(repr=False)  # a row for each true class, a column for each mapped one and last for unknown
    unmarked: int  # the pixels that are not scored, since they have no mark or no data

    @property
    def pixels(self) -> int:
        """The number of pixels that were scored."""
        return int(self.confusion.sum())

    @property
    def accuracy(self) -> float:
        """The share of those that were mapped as their true class."""
        return float(self.confusion.trace() / self.pixels)

    @property
    def unknown_share(self) -> float:
        """The share of the scored pixels that were mapped as unknown."""
        return float(self.confusion[:, UNKNOWN].sum() / self.pixels)

    @property
    def iou(self) -> dict[Label, float]:
        """The intersection over the union, for each class that the truth marks."""
        return {label: figures["iou"] for label, figures in self.per_class.items()}

    @property
    def mean_iou(self) -> float:
        """The unweighted mean of `iou`."""
        return float(np.mean(list(self.iou.values())))

    @property
    def per_class(self) -> dict[Label, dict[str, float]]:
        """The IoU, precision, recall and shares of each class that the truth marks."""
        counts = np.c_[self.confusion.diagonal(), self.confusion.sum(axis=1), self.confusion.sum(axis=0)[:UNKNOWN]]
        pixels = self.pixels
        return {
            label: {
                "iou": right / (true + mapped - right),
                "precision": right / max(mapped, 1),
                "recall": right / true,
                "true_share": true / pixels,
                "mapped_share": mapped / pixels,
            }
            for label, (right, true, mapped) in zip(self.classes, counts.tolist(), strict=True)
            if true
        }

    def as_dict(self) -> dict[str, object]:
        """Return the figures as plain values for JSON."""
        figures = {"accuracy": self.accuracy, "mean_iou": self.mean_iou, "iou": self.iou}
        return figures | {"unknown": self.unknown_share, "pixels": self.pixels, "unmarked": self.unmarked}


@dataclass(frozen=True, eq=False)
class ImageScores(Scores):
    """The figures of one test image, with the `image` as it was given and its `name`."""

    image: ImageSource = field(repr=False)
    name: str

    def as_dict(self) -> dict[str, object]:
        return {"image": self.name} | super().as_dict()


class Comparison(NamedTuple):
    """One image's scores, and previews of its truth and its map. Pixels that are not scored are SKIPPED in both."""

    scores: ImageScores
    truth: Array
    mapped: Array


@dataclass(frozen=True, eq=False)
class MapResult(Scores):
    """The result of `evaluate_map`, over the pooled pixels of all the test images.

    Attributes
    ----------
    accuracy : float
        The share of the scored pixels that were mapped as their true class. Unknown pixels count as wrong.
    iou : dict
        The intersection over the union of each class that the truth marks.
    mean_iou : float
        Their unweighted mean.
    per_class : dict
        The ``iou``, ``precision``, ``recall``, ``true_share`` and ``mapped_share`` of each of those classes.
    unknown_share : float
        The share of the scored pixels that were mapped as unknown.
    classes : list
        The labels, in the order of `confusion`.
    confusion : array of shape (classes, classes + 1)
        Counts of pixels, with a row for each true class and a column for each mapped one. The last column is unknown.
    pixels, unmarked : int
        The numbers of pixels that were scored, and that were not because they have no mark or no data.
    legend : Legend
        The classes with their values and colours.
    folds : int
        The number of models that were trained, which is 0 if a model was given.
    images : list of ImageScores
        The same figures for each test image.
    left_out : list of images
        The test images that were left out because the model had learnt from them.
    worst : list of Comparison
        Previews of up to twelve images, the least accurate first.
    """

    legend: Legend = field(repr=False)
    folds: int
    images: list[ImageScores] = field(repr=False)
    left_out: list[ImageSource] = field(repr=False)
    worst: list[Comparison] = field(repr=False)

    def as_dict(self) -> dict[str, object]:
        return super().as_dict() | {
            "classes": self.classes,
            "per_class": self.per_class,
            "confusion": self.confusion.tolist(),
            "folds": self.folds,
            "images": [each.as_dict() for each in self.images],
            "left_out": [image_name(image) for image in self.left_out],
        }


def compare(found: TextureMap, truth: Marks, classes: list[Label], name: str) -> Comparison:
    """Score the map `found` of an image's marked pixels. `classes` are those of the truth, and include the map's."""
    count = len(classes)
    factor = min(PREVIEW_SIDE / max(truth.shape), 1)
    columns = np.array([*map(classes.index, found.classes), UNKNOWN], np.int16)
    confusion = np.zeros((count, count + 1), np.int64)
    small = tuple(max(round(side * factor), 1) for side in truth.shape)
    previews = [Preview(small, truth.shape, SKIPPED) for _ in range(2)]
    for box in found.boxes:
        true, mapped = truth.read(box), found.read(box)
        is_skipped = ~found.read_valid(box)
        mapped = mapped if found.classes == classes else columns[mapped]
        for preview, codes in zip(previews, (true, mapped), strict=True):
            np.putmask(codes, is_skipped, SKIPPED)
            preview.add(box, codes)
        # Each true and mapped int16 are viewed as one int32, so that one pass finds the runs of equal pairs.
        runs = find_runs(np.stack([true, mapped], axis=-1).view(np.int32)[..., 0])
        pairs = runs.values.view(np.int16).reshape(-1, 2)
        is_scored = pairs[:, 0] != SKIPPED
        np.add.at(confusion, tuple(pairs[is_scored].T), runs.lengths[is_scored])
    unmarked = truth.shape[0] * truth.shape[1] - int(confusion.sum())
    scores = ImageScores(classes, confusion, unmarked, truth.image, name)
    return Comparison(scores, previews[0].codes, previews[1].codes)
