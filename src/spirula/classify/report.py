"""What training learnt of its own images, each judged with its group held out."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Any, NamedTuple, Self

import numpy as np

from spirula.aliases import Array, Label
from spirula.classify.learning import Course
from spirula.classify.lessons import Kind
from spirula.classify.thresholds import enough_for

_SUSPECT = 0.9  # the confidence in another class at which a label is doubted
_NAMED_CLASSES = 10


class ClassReport(NamedTuple):
    label: Label
    images: int
    specimens: int | None  # that training found, if the class had no groups and plainly has several
    accuracy: float | None  # None if none of its images could be checked


class Confusion(NamedTuple):
    label: Label
    predicted: Label
    images: int


class Suspect(NamedTuple):
    image: str
    label: Label
    predicted: Label
    confidence: float


@dataclass(frozen=True)
class Report:
    images: int
    checked: int  # an image cannot be checked if its class has no other group
    accuracy: float | None  # to expect on new images in the same proportions; None if nothing could be checked
    false_alarms: float
    confusions: list[Confusion]
    notes: list[str]
    suspects: list[Suspect] = field(default_factory=list)  # never stored: they are the user's own paths
    by_class: list[ClassReport] = field(default_factory=list)  # empty in a model of format 1

    @property
    def per_class(self) -> dict[Label, float]:
        """The accuracy of each class that could be checked."""
        return {each.label: each.accuracy for each in self.by_class if each.accuracy is not None}

    @property
    def mean_accuracy(self) -> float | None:
        """The mean of `per_class`, in which a rare class counts as much as a common one."""
        return float(np.mean(list(self.per_class.values()))) if self.per_class else None

    @classmethod
    def of(
        cls, course: Course, probabilities: Array, classes: list[Label], names: Mapping[int, str], false_alarms: float
    ) -> Self:
        """`probabilities` has a row for each lesson. `names` has the images that can be named, by their sources."""
        lessons, truth = course.lessons, course.examples.classes
        held_out = np.array([each.kind == Kind.ORIGINAL for each in lessons]) & np.isfinite(probabilities[:, 0])
        checked = held_out & np.array([each.is_whole for each in lessons])
        winners, confidences = probabilities.argmax(axis=1), probabilities.max(axis=1)
        wrong, count = winners != truth, len(classes)
        sizes, tests = course.examples.class_sizes, np.bincount(truth[checked], minlength=count)
        right = np.bincount(truth[checked & ~wrong], minlength=count) / np.maximum(tests, 1)
        rated = (tests > 0) & (count > 1)
        by_class = [
            ClassReport(
                classes[n], int(sizes[n]), int(course.specimens[n]) or None, float(right[n]) if rated[n] else None
            )
            for n in range(count)
        ]
        pairs = Counter(zip(truth[checked & wrong].tolist(), winners[checked & wrong].tolist(), strict=True))
        suspects = [
            Suspect(names[lessons[n].source], classes[truth[n]], classes[winners[n]], float(confidences[n]))
            for n in np.flatnonzero(held_out & wrong & (confidences >= _SUSPECT))
            if lessons[n].source in names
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

    def as_dict(self) -> dict[str, Any]:
        """Plain values, for JSON."""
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
