"""The result of classifying one image."""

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
    """A model's answer for one image, as `Model.predict` gives it.

    Attributes
    ----------
    label : str, int, float or bool
        The likeliest class, even if the image is unknown.
    confidence : float
        The probability that the label is right.
    unknown : bool
        Whether the image is like none of the classes.
    scores : dict
        Every class's probability, highest first. Those of an unknown image are nearly equal, but still in order.
    path : Path or None
        The image's file, if it has one.
    page : int or None
        The page of a stack, counted from 0.
    reason : {"pattern", "colour", "brightness", "size", "mixture"} or None
        Why the image is unknown.

    Examples
    --------
    >>> prediction = Prediction("oak", 0.8, False, {"oak": 0.8, "ash": 0.15, "elm": 0.05})
    >>> prediction.label, prediction.doubtful, prediction.runners_up
    ('oak', True, [('ash', 0.15), ('elm', 0.05)])
    """

    label: Label
    confidence: float
    unknown: bool
    scores: dict[Label, float]
    path: Path | None = None
    page: int | None = None
    reason: Reason | None = None

    @property
    def explanation(self) -> str | None:
        """The `reason` in words, or None if the image is known.

        Examples
        --------
        >>> Prediction("oak", 0.5, True, {"oak": 0.5, "ash": 0.5}, reason="mixture").explanation
        'it is a mixture of two classes'
        """
        return None if self.reason is None else _EXPLANATIONS[self.reason]

    @property
    def doubtful(self) -> bool:
        """Whether the image is known, but the confidence is below 0.9.

        Examples
        --------
        >>> Prediction("oak", 0.95, False, {"oak": 0.95, "ash": 0.05}).doubtful
        False
        """
        return not self.unknown and self.confidence < SURE

    @property
    def runners_up(self) -> list[tuple[Label, float]]:
        """The second and third class, as a list of (label, probability). It is shorter if there are fewer classes.

        Examples
        --------
        >>> Prediction("oak", 0.95, False, {"oak": 0.95, "ash": 0.05}).runners_up
        [('ash', 0.05)]
        """
        return list(itertools.islice(self.scores.items(), 1, 1 + RUNNERS_UP))
