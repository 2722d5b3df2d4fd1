"""What a model says of one image."""

import itertools
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from spirula.aliases import Label

type Reason = Literal["pattern", "colour", "brightness", "size", "mixture"]

SURE = 0.9  # the confidence below which a prediction is doubtful
RUNNERS_UP = 2
_EXPLANATIONS: dict[Reason, str] = {
    "pattern": "its pattern is like none of the classes",
    "colour": "its pattern is known, but not in this colour",
    "brightness": "its pattern is known, but not at this brightness",
    "size": "its size is far from that of the training images",
    "mixture": "it is a mixture of two classes",
}


@dataclass(frozen=True)
class Prediction:
    label: Label  # the likeliest class, even for an unknown image
    confidence: float  # the chance that the label is right; an unknown image has flat scores
    unknown: bool  # whether it belongs to none of the classes
    scores: dict[Label, float]  # every class's probability, highest first
    path: Path | None = None
    page: int | None = None  # of a stack, counted from 0
    reason: Reason | None = None  # why it is unknown

    @property
    def explanation(self) -> str | None:
        """The `reason`, in a sentence."""
        return None if self.reason is None else _EXPLANATIONS[self.reason]

    @property
    def doubtful(self) -> bool:
        """Whether it is known, but with a confidence below 0.9."""
        return not self.unknown and self.confidence < SURE

    @property
    def runners_up(self) -> list[tuple[Label, float]]:
        """The next two classes, with their probabilities."""
        return list(itertools.islice(self.scores.items(), 1, 1 + RUNNERS_UP))
