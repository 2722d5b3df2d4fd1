"""What training learnt of its own images, each judged with its group held out."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import numpy as np

from spirula.aliases import Array, Label
from spirula.classify.calibration import enough_for
from spirula.images.labels import Labelled
from spirula.images.sources import image_name

_SUSPECT = 0.9  # the confidence in another class at which a label is doubted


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
    accuracy: float | None  # to expect on new images; None if nothing could be checked
    false_alarms: float
    confusions: list[Confusion]
    notes: list[str]
    suspects: list[Suspect] = field(default_factory=list)  # never stored: they are the user's own paths

    @classmethod
    def of(cls, labelled: Labelled, checked: Array, probabilities: Array, false_alarms: float) -> Self:
        """`probabilities` has a row for each of the images numbered in `checked`."""
        classes = labelled.classes
        wrong = [
            Suspect(image_name(labelled.images[n], n), labelled.labels[n], classes[row.argmax()], float(row.max()))
            for n, row in zip(checked.tolist(), probabilities, strict=True)
            if classes[row.argmax()] != labelled.labels[n]
        ]
        pairs = Counter((each.label, each.predicted) for each in wrong)
        return cls(
            len(labelled),
            len(checked),
            1 - len(wrong) / len(checked) if len(checked) and len(classes) > 1 else None,
            false_alarms,
            [Confusion(*pair, count) for pair, count in pairs.most_common()],
            _notes(labelled, checked, false_alarms),
            sorted((each for each in wrong if each.confidence >= _SUSPECT), key=lambda each: -each.confidence),
        )

    @classmethod
    def from_dict(cls, values: dict[str, Any]) -> Self:
        return replace(cls(**values), confusions=[Confusion(**each) for each in values["confusions"]], suspects=[])

    def as_dict(self) -> dict[str, Any]:
        """Plain values, for JSON."""
        return vars(self) | {"confusions": _dicts(self.confusions), "suspects": _dicts(self.suspects)}


def _dicts(rows: Sequence[Any]) -> list[dict[str, Any]]:
    return [row._asdict() for row in rows]


def _notes(labelled: Labelled, checked: Array, false_alarms: float) -> list[str]:
    if not len(checked):
        return [
            "too few images to estimate the accuracy or to set a threshold, so nothing will be marked unknown: "
            "give each class at least two images, from different groups"
        ]
    notes = []
    if len(checked) < (needed := enough_for(false_alarms)):
        notes.append(
            f"too few images for {100 * false_alarms:g}% false alarms ({len(checked)} could be checked, and that "
            f"needs {needed}): only images far from every class will be marked unknown"
        )
    seen = {labelled.labels[number] for number in np.asarray(checked).tolist()}
    if lonely := [str(label) for label in labelled.classes if label not in seen]:
        notes.append(f"the estimates leave out classes with only one image or group: {', '.join(lonely)}")
    return notes
