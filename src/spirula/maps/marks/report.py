"""How well a model should map, judged on marks that were held out as whole images or whole strokes."""

from dataclasses import dataclass, fields
from typing import Any, Literal, NamedTuple, Self

import numpy as np

from spirula.aliases import Array, Label
from spirula.dense.channels import Channels
from spirula.maps.marks.methods import Method
from spirula.maps.marks.samples import Marked, Samples

_FOLDS = 4


class MarkedClass(NamedTuple):
    label: Label
    pixels: int  # that are marked; an estimate, where the marks are very many
    strokes: int  # connected marks
    accuracy: float | None  # None if none of its marks could be checked
    iou: float | None  # None unless full label images were held out


@dataclass(frozen=True)
class MarksReport:
    images: int
    held_out: Literal["images", "strokes"] | None  # None if nothing could be checked
    accuracy: float | None  # on the marked pixels that could be checked
    by_class: list[MarkedClass]
    notes: list[str]

    @property
    def per_class(self) -> dict[Label, float]:
        """The accuracy of each class that could be checked."""
        return {each.label: each.accuracy for each in self.by_class if each.accuracy is not None}

    @property
    def mean_accuracy(self) -> float | None:
        """The mean of `per_class`, in which a rare class counts as much as a common one."""
        return float(np.mean(list(self.per_class.values()))) if self.per_class else None

    @classmethod
    def of(cls, marked: Marked, method: Method, channels: Channels, classes: list[Label]) -> Self:
        samples, count = method.samples(marked), len(classes)
        recurs = [len(np.unique(samples.pages[samples.labels == each])) > 1 for each in np.unique(samples.labels)]
        by_image = all(recurs) or (samples.is_dense and sum(recurs) > 1)
        folds, confusions = _folds(samples, by_image), np.zeros((count, count))
        for fold in np.unique(folds[folds >= 0]):
            learnt = samples.take(folds != fold)
            asked = samples.take((folds == fold) & np.isin(samples.labels, learnt.labels))
            if len(asked.keys):
                found = method.fit(learnt, channels, count).predict(method.inputs(asked))
                np.add.at(confusions, (asked.labels, found), asked.weights)
        right, checked, pixels = confusions.diagonal(), confusions.sum(axis=1), marked.pixels
        unions = checked + confusions.sum(axis=0) - right
        by_class = [
            MarkedClass(
                label,
                round(float(pixels.weights[pixels.labels == number].sum())),
                len(np.unique(pixels.strokes[pixels.labels == number])),
                float(right[number] / checked[number]) if checked[number] else None,
                float(right[number] / unions[number]) if checked[number] and by_image and samples.is_dense else None,
            )
            for number, label in enumerate(classes)
        ]
        images = len(np.unique(pixels.pages))
        if not checked.any():
            return cls(images, None, None, by_class, _notes(by_class, samples.is_dense))
        accuracy = float(right.sum() / checked.sum())
        return cls(images, "images" if by_image else "strokes", accuracy, by_class, _notes(by_class, samples.is_dense))

    @classmethod
    def from_dict(cls, values: dict[str, Any]) -> Self:
        found = {each.name: values[each.name] for each in fields(cls)}
        found["by_class"] = [MarkedClass(**each) for each in found["by_class"]]
        return cls(**found)

    def as_dict(self) -> dict[str, Any]:
        """Plain values, for JSON."""
        return vars(self) | {"mean_accuracy": self.mean_accuracy, "by_class": [row._asdict() for row in self.by_class]}


def _folds(samples: Samples, by_image: bool) -> Array:
    """Each row's fold, or −1 for one that is always learnt."""
    if by_image:
        return np.asarray(np.unique(samples.pages, return_inverse=True)[1] % _FOLDS)
    folds = np.full(len(samples.keys), -1)
    # In a full label image, each mark borders on the others, so none of them can be held out fairly.
    for label in np.unique(samples.labels[~samples.is_full]):
        own = (samples.labels == label) & ~samples.is_full
        strokes = np.unique(samples.strokes[own], return_inverse=True)[1]
        folds[own] = strokes % _FOLDS if strokes.any() else -1
    return folds


def _notes(by_class: list[MarkedClass], is_dense: bool) -> list[str]:
    remedy = "label a second image that shows every class" if is_dense else "give each class two separate strokes"
    unchecked = [str(each.label) for each in by_class if each.accuracy is None]
    if len(unchecked) == len(by_class):
        return [f"too few marks to estimate the accuracy: {remedy}"]
    return [f"the estimate leaves out {', '.join(unchecked)}: {remedy}"] if unchecked else []
