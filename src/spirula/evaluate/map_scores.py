"""Compare maps with the truth, a square at a time, and sum up the counts."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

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
    """The figures of some pixels, each from 0 to 1. A pixel that was mapped as unknown is wrong."""

    classes: list[Label]
    confusion: Array = field(repr=False)  # a row for each true class, a column for each mapped one and last for unknown
    unmarked: int  # the pixels that are not scored, since they have no mark or no data

    @property
    def pixels(self) -> int:
        return int(self.confusion.sum())

    @property
    def accuracy(self) -> float:
        return float(self.confusion.trace() / self.pixels)

    @property
    def unknown_share(self) -> float:
        return float(self.confusion[:, UNKNOWN].sum() / self.pixels)

    @property
    def iou(self) -> dict[Label, float]:
        """The intersection over the union, for each class that the truth marks."""
        return {label: figures["iou"] for label, figures in self.per_class.items()}

    @property
    def mean_iou(self) -> float:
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

    def as_dict(self) -> dict[str, Any]:
        """Plain values, for JSON."""
        figures = {"accuracy": self.accuracy, "mean_iou": self.mean_iou, "iou": self.iou}
        return figures | {"unknown": self.unknown_share, "pixels": self.pixels, "unmarked": self.unmarked}


@dataclass(frozen=True, eq=False)
class ImageScores(Scores):
    image: ImageSource = field(repr=False)
    name: str

    def as_dict(self) -> dict[str, Any]:
        return {"image": self.name} | super().as_dict()


class Comparison(NamedTuple):
    """One image's scores, and small copies of its truth and its map, which are SKIPPED where nothing is scored."""

    scores: ImageScores
    truth: Array
    mapped: Array


@dataclass(frozen=True, eq=False)
class MapResult(Scores):
    """The pixels of all the test images, pooled."""

    legend: Legend = field(repr=False)
    folds: int  # the models that were trained, which is 0 if one was given
    images: list[ImageScores] = field(repr=False)
    left_out: list[ImageSource] = field(repr=False)  # because the model had learnt from them
    worst: list[Comparison] = field(repr=False)  # the least accurate first

    def as_dict(self) -> dict[str, Any]:
        return super().as_dict() | {
            "classes": self.classes,
            "per_class": self.per_class,
            "confusion": self.confusion.tolist(),
            "folds": self.folds,
            "images": [each.as_dict() for each in self.images],
            "left_out": [image_name(image) for image in self.left_out],
        }


def compare(found: TextureMap, truth: Marks, classes: list[Label], name: str) -> Comparison:
    """`found` is a map of the marked pixels. `classes` are those of the truth, and include all of the map's."""
    count, factor = len(classes), min(PREVIEW_SIDE / max(truth.shape), 1)
    columns = np.array([*map(classes.index, found.classes), UNKNOWN], np.int16)
    confusion = np.zeros((count, count + 1), np.int64)
    small = tuple(max(round(side * factor), 1) for side in truth.shape)
    previews = [Preview(small, truth.shape, SKIPPED) for _ in range(2)]
    for box in found.boxes:
        true, mapped, is_skipped = truth.read(box), found.read(box), ~found.read_valid(box)
        mapped = mapped if found.classes == classes else columns[mapped]
        for preview, codes in zip(previews, (true, mapped), strict=True):
            np.putmask(codes, is_skipped, SKIPPED)
            preview.add(box, codes)
        # Two codes side by side make one number, so that the runs of pairs are found in one pass.
        runs = find_runs(np.stack([true, mapped], axis=-1).view(np.int32)[..., 0])
        pairs = runs.values.view(np.int16).reshape(-1, 2)
        is_scored = pairs[:, 0] != SKIPPED
        np.add.at(confusion, tuple(pairs[is_scored].T), runs.lengths[is_scored])
    unmarked = truth.shape[0] * truth.shape[1] - int(confusion.sum())
    scores = ImageScores(classes, confusion, unmarked, truth.image, name)
    return Comparison(scores, previews[0].codes, previews[1].codes)
