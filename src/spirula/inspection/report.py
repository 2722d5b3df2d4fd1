"""Choose an inspector's threshold, and report what its user should know about that."""

import math
from dataclasses import asdict, dataclass
from typing import Self

import numpy as np

from spirula.aliases import Array
from spirula.inspection.peak_distribution import LEAST_EXCEEDANCES, PeakDistribution
from spirula.inspection.sampling import FEWEST_GROUPS
from spirula.inspection.training import InspectorState, scores_of_bad

# The limits within which bad images may move the threshold:
_MOST_RATE = 0.3  # down to this rate of false alarms
_STRICTEST = 5  # and up to the rate that was asked for, divided by this
_MARGIN = 0.5  # the threshold lies at least this far below the score of the faintest bad image that it catches


@dataclass(frozen=True)
class InspectorReport:
    """The result of training an inspector, which is its `report`.

    Attributes
    ----------
    images : int
        The number of good images.
    groups : int
        The number of groups among them. An image without a named group is one by itself.
    false_alarms : float
        The rate that was asked for.
    threshold : float
        The score above which an image is defective.
    bad_images : int
        The number of flawed images that helped to set the threshold.
    notes : list of str
        How the threshold was found, and how far to trust it.
    suspects : list of str
        The names of the good images that look flawed, and were left out. A file never stores them.

    Examples
    --------
    >>> report = spirula.train_inspector("good").report  # doctest: +SKIP
    >>> round(report.threshold, 2), report.suspects  # doctest: +SKIP
    (2.97, [])
    """

    images: int
    groups: int
    false_alarms: float
    threshold: float
    bad_images: int
    notes: list[str]
    suspects: list[str]

    @classmethod
    def of(cls, state: InspectorState, rate: float, suspects: list[str]) -> Self:
        distribution = state.distribution
        groups = len(np.unique(state.images[:, 1]))
        threshold = distribution.threshold(rate)
        notes = []
        if groups < FEWEST_GROUPS:
            notes.append(
                "With under three groups or images, their parts checked each other, so expect more false alarms."
            )
        elif rate * len(distribution.scores) < LEAST_EXCEEDANCES:
            needed = math.ceil(LEAST_EXCEEDANCES / rate)
            notes.append(
                f"Reading off {100 * rate:g}% of false alarms takes {needed:,} good images, "
                "so the threshold is fitted to the tail of these and of their parts."
            )
        if state.bad:
            scores = scores_of_bad(state)
            threshold = _threshold_with_bad(distribution, rate, scores)
            notes.append(
                f"The bad images set the threshold. It catches {np.sum(scores > threshold)} of the {len(scores)}, "
                f"and about {distribution.rate_at(threshold):.1%} of good images."
            )
        return cls(len(state.images), groups, rate, threshold, len(state.bad), notes, suspects)

    def as_stored(self) -> dict[str, object]:
        """Return the fields as a dict, without `suspects`, since a model's file keeps no name of an image."""
        return {name: value for name, value in asdict(self).items() if name != "suspects"}


def _threshold_with_bad(distribution: PeakDistribution, rate: float, bad_scores: Array) -> float:
    """Return the threshold for `rate`, moved so that it catches the bad images that can be caught."""
    threshold = distribution.threshold(rate)
    lowest = min(distribution.threshold(_MOST_RATE), threshold)
    catchable = bad_scores[bad_scores > lowest + _MARGIN]
    if not len(catchable):
        return threshold
    faintest = float(catchable.min())
    if len(catchable) == len(bad_scores):
        # Bad images that are easy to see say nothing about fainter flaws, so they raise the threshold only a little.
        threshold = min((threshold + faintest) / 2, distribution.threshold(rate / _STRICTEST))
    return min(threshold, faintest - _MARGIN)
