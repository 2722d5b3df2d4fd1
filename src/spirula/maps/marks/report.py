"""Estimate a model's accuracy by cross-validation, in which whole images or whole strokes are held out."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any, Literal, NamedTuple, Self

import numpy as np

from spirula.aliases import Array, Label
from spirula.dense.channels import Channels
from spirula.maps.marks.methods import Method
from spirula.maps.marks.samples import Samples, TrainingSamples

_FOLDS = 4


class MarkedClass(NamedTuple):
    """One class's row of a `MarksReport`.

    Attributes
    ----------
    label : str or number
        The class.
    pixels : int
        The number of marked pixels. It is an estimate if there are very many.
    strokes : int
        The number of connected marks.
    accuracy : float or None
        The share of its held-out pixels that were labelled correctly, or None if none could be held out.
    iou : float or None
        The intersection over union. It is None unless fully labelled images were held out.
    """

    label: Label
    pixels: int
    strokes: int
    accuracy: float | None
    iou: float | None


@dataclass(frozen=True)
class MarksReport:
    """How well a `PixelModel` labels marks that were held out of its training.

    Attributes
    ----------
    images : int
        The number of training images.
    held_out : "images", "strokes" or None
        What was held out. It is None if there were too few marks to hold any out.
    accuracy : float or None
        The share of the held-out pixels that were labelled correctly.
    by_class : list of MarkedClass
        Each class's `label`, `pixels`, `strokes`, `accuracy` and `iou`.
    notes : list of str
        What the estimate leaves out, and how to mend that.

    Examples
    --------
    >>> report = spirula.train("mosaic.png", annotations="strokes").report  # doctest: +SKIP
    >>> report.held_out, report.accuracy  # doctest: +SKIP
    ('strokes', 1.0)
    """

    images: int
    held_out: Literal["images", "strokes"] | None
    accuracy: float | None
    by_class: list[MarkedClass]
    notes: list[str]

    @property
    def per_class(self) -> dict[Label, float]:
        """The accuracy of each class that had marks held out."""
        return {each.label: each.accuracy for each in self.by_class if each.accuracy is not None}

    @property
    def mean_accuracy(self) -> float | None:
        """The mean of `per_class`, in which a rare class counts as much as a common one. None if that is empty."""
        return float(np.mean(list(self.per_class.values()))) if self.per_class else None

    @classmethod
    def of(cls, training: TrainingSamples, method: Method, channels: Channels, classes: list[Label]) -> Self:
        """Cross-validate a method on the samples."""
        samples, pixels = method.samples(training), training.pixels
        # Whole images are held out if the classes are marked on more than one.
        recurs = [len(np.unique(samples.pages[samples.labels == each])) > 1 for each in np.unique(samples.labels)]
        by_image = all(recurs) or (samples.is_dense and sum(recurs) > 1)
        confusion = _cross_validate(samples, _folds(samples, by_image), method, channels, len(classes))
        right, tested = confusion.diagonal(), confusion.sum(axis=1)
        unions = tested + confusion.sum(axis=0) - right
        has_iou = by_image and samples.is_dense
        by_class = [
            MarkedClass(
                label,
                pixels=round(float(pixels.weights[pixels.labels == index].sum())),
                strokes=len(np.unique(pixels.strokes[pixels.labels == index])),
                accuracy=float(right[index] / tested[index]) if tested[index] else None,
                iou=float(right[index] / unions[index]) if tested[index] and has_iou else None,
            )
            for index, label in enumerate(classes)
        ]
        images = len(np.unique(pixels.pages))
        notes = _notes(by_class, samples.is_dense)
        if not tested.any():
            return cls(images, None, None, by_class, notes)
        return cls(images, "images" if by_image else "strokes", float(right.sum() / tested.sum()), by_class, notes)

    @classmethod
    def from_dict(cls, values: Mapping[str, object]) -> Self:
        """Rebuild a report from the result of `as_dict`."""
        found: dict[str, Any] = {each.name: values[each.name] for each in fields(cls)}
        found["by_class"] = [MarkedClass(**each) for each in found["by_class"]]
        return cls(**found)

    def as_dict(self) -> dict[str, object]:
        """Return the report as plain values, for JSON."""
        return vars(self) | {"mean_accuracy": self.mean_accuracy, "by_class": [row._asdict() for row in self.by_class]}


def _cross_validate(samples: Samples, folds: Array, method: Method, channels: Channels, classes: int) -> Array:
    """Return the confusion matrix of the held-out samples, in pixels, with a row for each true class."""
    confusion = np.zeros((classes, classes))
    for fold in np.unique(folds[folds >= 0]):
        train = samples.take(folds != fold)
        test = samples.take((folds == fold) & np.isin(samples.labels, train.labels))
        if len(test.keys):
            predicted = method.fit(train, channels, classes).predict(method.inputs(test))
            np.add.at(confusion, (test.labels, predicted), test.weights)
    return confusion


def _folds(samples: Samples, by_image: bool) -> Array:
    """Return each row's fold, or −1 for a row that is never held out."""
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
