"""A head with its calibrations: for whole images, and for a map's windows of several sizes."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from spirula.aliases import Array
from spirula.classifiers.base import Scores
from spirula.classify.calibration import Calibration, Constants
from spirula.classify.heads import Head, route
from spirula.images.ranges import Certainty


@dataclass(frozen=True)
class Judge:
    head: Head
    whole: Calibration
    windows: dict[int, Calibration] = field(default_factory=dict)  # by the window's side

    def score(self, views: Sequence[Array], certainties: Array, calibration: Calibration) -> Scores:
        """Brightness is left out for an image whose range is not known, or was guessed and makes it a stranger."""
        scores = self.head.score(views)
        if not self.head.can_ignore_brightness or (certainties == Certainty.SURE).all():
            return scores
        strange = calibration.strangeness(scores) > calibration.threshold
        blind = np.flatnonzero((certainties == Certainty.NONE) | (strange & (certainties == Certainty.LIKELY))).tolist()
        if blind:
            scores.costs[blind], scores.distances[blind] = self.head.score_without_brightness([views[n] for n in blind])
        return scores

    def for_window(self, side: int) -> Calibration:
        """A small window's histograms are noisy, so it lies farther from every class than a whole image does."""
        if not self.windows:
            return self.whole
        sides = sorted(self.windows)
        place = float(np.interp(np.log(side), np.log(sides), range(len(sides))))
        below, above, share = self.windows[sides[int(place)]], self.windows[sides[int(np.ceil(place))]], place % 1
        if not share:
            return below
        return from_table(np.array([[1 - share, share]]) @ as_table([below, above]), below.constants)[0]


def heads_of(judges: Sequence[Judge]) -> list[Head]:
    return [judge.head for judge in judges]


def as_table(calibrations: Sequence[Calibration]) -> Array:
    return np.array([[each.sharpness, each.threshold, each.strangest, *each.usual] for each in calibrations])


def from_table(table: Array, constants: Constants) -> list[Calibration]:
    return [Calibration(constants, float(row[0]), row[3:], float(row[1]), float(row[2])) for row in table]


def window_costs(judges: Sequence[Judge], views: Sequence[Array], side: int, certainty: Certainty) -> Array:
    """A column for each class, then one that is above 0 for a strange window."""
    found = np.empty((len(views), len(judges[0].whole.usual) + 1))
    for choice, places in route(heads_of(judges), views):
        calibration = judges[choice].for_window(side)
        scores = judges[choice].score([views[n] for n in places], np.full(len(places), certainty), calibration)
        found[places] = np.c_[scores.costs, np.maximum(calibration.strangeness(scores) - calibration.threshold, -1)]
    return found
