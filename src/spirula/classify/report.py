"""How well a model should do, estimated by cross-validation on its training images."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Any, NamedTuple, Self

import numpy as np

from spirula.aliases import Array, Label
from spirula.classify.learning import TrainingData
from spirula.classify.samples import Kind
from spirula.classify.thresholds import enough_for

_SUSPECT = 0.9  # an image may be mislabelled if it is predicted as another class with this confidence
_NAMED_CLASSES = 10  # the most that a note lists


class ClassReport(NamedTuple):
    """One class's row in a `Report`.

    Attributes
    ----------
    label : str, int, float or bool
        The class.
    images : int
        The number of its training images.
    specimens : int or None
        The number of specimens that training found, if the class had no named groups and clearly has several.
    accuracy : float or None
        The share of its held-out images that were predicted rightly, or None if none could be checked.
    """

    label: Label
    images: int
    specimens: int | None
    accuracy: float | None


class Confusion(NamedTuple):
    """The number of held-out `images` of the class `label` that were `predicted` as one other class."""

    label: Label
    predicted: Label
    images: int


class Suspect(NamedTuple):
    """An `image` that may be mislabelled: it has the `label`, but was `predicted` as another with this `confidence`."""

    image: str
    label: Label
    predicted: Label
    confidence: float


@dataclass(frozen=True)
class Report:
    """The result of cross-validation during training, which is a model's `report`.

    Attributes
    ----------
    images : int
        The number of training images.
    checked : int
        How many of them were tested. An image cannot be if its class has no other group, and a very large class is
        tested on a sample.
    accuracy : float or None
        The accuracy to expect on new images of the classes in the same proportions. None if nothing could be checked,
        or there is only one class.
    false_alarms : float
        The share of images of the known classes that the model should mark as unknown.
    confusions : list of Confusion
        The mistakes between each two classes, the commonest first.
    notes : list of str
        Warnings about the training set.
    suspects : list of Suspect
        The images that may be mislabelled, the surest first. A model's file never stores these names.
    by_class : list of ClassReport
        A row for each class. It is empty in a model of format 1.

    Examples
    --------
    >>> rows = [ClassReport("ash", 90, None, 1.0), ClassReport("oak", 10, None, 0.5)]
    >>> report = Report(100, 100, 0.95, 0.05, [Confusion("oak", "ash", 5)], [], by_class=rows)
    >>> report.accuracy, report.mean_accuracy, report.per_class
    (0.95, 0.75, {'ash': 1.0, 'oak': 0.5})
    """

    images: int
    checked: int
    accuracy: float | None
    false_alarms: float
    confusions: list[Confusion]
    notes: list[str]
    suspects: list[Suspect] = field(default_factory=list)
    by_class: list[ClassReport] = field(default_factory=list)

    @property
    def per_class(self) -> dict[Label, float]:
        """A dict from each class that could be checked to its accuracy."""
        return {each.label: each.accuracy for each in self.by_class if each.accuracy is not None}

    @property
    def mean_accuracy(self) -> float | None:
        """The balanced accuracy: the mean of `per_class`, in which a rare class counts as much as a common one."""
        return float(np.mean(list(self.per_class.values()))) if self.per_class else None

    @classmethod
    def of(
        cls,
        data: TrainingData,
        probabilities: Array,
        classes: list[Label],
        names: Mapping[int, str],
        false_alarms: float,
    ) -> Self:
        """Build the report from each sample's cross-validated `probabilities`.

        `names` holds the names of the new images, by their `Sample.source`. Only those can be suspects.
        """
        samples, truth = data.samples, data.examples.classes
        held_out = np.array([each.kind == Kind.ORIGINAL for each in samples]) & np.isfinite(probabilities[:, 0])
        checked = held_out & np.array([each.is_whole for each in samples])
        winners, confidences = probabilities.argmax(axis=1), probabilities.max(axis=1)
        wrong = winners != truth
        count = len(classes)
        sizes = data.examples.class_sizes
        tests = np.bincount(truth[checked], minlength=count)
        right = np.bincount(truth[checked & ~wrong], minlength=count) / np.maximum(tests, 1)
        rated = (tests > 0) & (count > 1)
        by_class = [
            ClassReport(
                classes[n], int(sizes[n]), int(data.specimens[n]) or None, float(right[n]) if rated[n] else None
            )
            for n in range(count)
        ]
        pairs = Counter(zip(truth[checked & wrong].tolist(), winners[checked & wrong].tolist(), strict=True))
        suspects = [
            Suspect(names[samples[n].source], classes[truth[n]], classes[winners[n]], float(confidences[n]))
            for n in np.flatnonzero(held_out & wrong & (confidences >= _SUSPECT))
            if samples[n].source in names
        ]
        return cls(
            int(sizes.sum()),
            int(checked.sum()),
            float(np.average(right[rated], weights=sizes[rated])) if rated.any() else None,
            false_alarms,
            [Confusion(classes[true], classes[taken], images) for (true, taken), images in pairs.most_common()],
            _notes(by_class, tests, false_alarms),
            sorted(suspects, key=lambda each: -each.confidence),
            by_class,
        )

    @classmethod
    def from_dict(cls, values: dict[str, Any]) -> Self:
        found = {each.name: values[each.name] for each in fields(cls)}
        for name, row in (("confusions", Confusion), ("suspects", Suspect), ("by_class", ClassReport)):
            found[name] = [row(**each) for each in found[name]]
        return cls(**found)

    def as_dict(self) -> dict[str, object]:
        """Return the report as plain values that JSON can hold."""
        tables = {name: _dicts(getattr(self, name)) for name in ("confusions", "suspects", "by_class")}
        return vars(self) | {"mean_accuracy": self.mean_accuracy} | tables


def _dicts(rows: Sequence[Any]) -> list[dict[str, Any]]:
    return [row._asdict() for row in rows]


def _notes(by_class: list[ClassReport], tests: Array, false_alarms: float) -> list[str]:
    if not tests.any():
        return [
            "too few images to estimate the accuracy or to set a threshold, so nothing will be marked unknown: "
            "give each class at least two images, from different groups"
        ]
    notes = []
    if tests.sum() < (needed := enough_for(false_alarms)):
        notes.append(
            f"too few images for {100 * false_alarms:g}% false alarms ({tests.sum()} could be checked, and that "
            f"needs {needed}): only images far from every class will be marked unknown"
        )
    if lonely := [each.label for each, count in zip(by_class, tests, strict=True) if not count]:
        notes.append(f"the estimates leave out classes with only one image or group: {_listed(lonely)}")
    if divided := [each.label for each in by_class if each.specimens]:
        notes.append(
            f"the images of {_listed(divided)} seem to show a few specimens each, so the estimates and the threshold "
            "for unknown images are those for a new specimen; name the groups if you know them"
        )
    return notes


def _listed(labels: list[Label]) -> str:
    more = f" and {len(labels) - _NAMED_CLASSES:,} more" if len(labels) > _NAMED_CLASSES else ""
    return ", ".join(map(str, labels[:_NAMED_CLASSES])) + more
