"""Where an inspector's threshold lies, and what its user should know about that."""

import math
from dataclasses import asdict, dataclass
from typing import Any, Self

import numpy as np

from spirula.inspection.sampling import FEWEST_GROUPS
from spirula.inspection.tail import SEEN
from spirula.inspection.training import Learnt, scores_of_bad

_MOST_RATE = 0.3  # of false alarms, that bad images may bring
_STRICTEST = 5  # times fewer false alarms than were asked for, that plainly bad images may bring
_MARGIN = 0.5  # below the score of the faintest bad image


@dataclass(frozen=True)
class InspectorReport:
    images: int  # good ones
    groups: int
    false_alarms: float  # the rate that was asked for
    threshold: float
    bad_images: int
    notes: list[str]
    suspects: list[str]  # good images that look flawed, and were not learnt

    @classmethod
    def of(cls, learnt: Learnt, rate: float, suspects: list[str]) -> Self:
        tail, groups = learnt.tail, len(np.unique(learnt.images[:, 1]))
        threshold, notes = tail.threshold(rate), []
        if groups < FEWEST_GROUPS:
            notes.append(
                "With under three groups or images, their parts checked each other, so expect more false alarms."
            )
        elif rate * len(tail.scores) < SEEN:
            notes.append(
                f"Reading off {100 * rate:g}% of false alarms takes {math.ceil(SEEN / rate):,} good images, "
                "so the threshold is fitted to the tail of these and of their parts."
            )
        if learnt.bad:
            scores = scores_of_bad(learnt)
            lowest = min(tail.threshold(_MOST_RATE), threshold)
            if len(within_reach := scores[scores > lowest + _MARGIN]):
                faintest = float(within_reach.min())
                # A bad image that is plain to see says nothing of fainter flaws, so it raises the threshold little.
                raised = min((threshold + faintest) / 2, tail.threshold(rate / _STRICTEST))
                threshold = min(raised if len(within_reach) == len(scores) else threshold, faintest - _MARGIN)
            notes.append(
                f"The bad images set the threshold. It catches {np.sum(scores > threshold)} of the {len(scores)}, "
                f"and about {tail.rate_at(threshold):.1%} of good images."
            )
        return cls(len(learnt.images), groups, rate, threshold, len(learnt.bad), notes, suspects)

    def as_stored(self) -> dict[str, Any]:
        """A model keeps no name of an image."""
        return {name: value for name, value in asdict(self).items() if name != "suspects"}
