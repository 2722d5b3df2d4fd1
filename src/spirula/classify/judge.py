"""A head with its calibrations: for whole images, and for a map's windows of several sizes."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from spirula.aliases import Array
from spirula.classify.calibration import Calibration, Constants
from spirula.classify.heads import Head


@dataclass(frozen=True)
class Judge:
    head: Head
    whole: Calibration
    windows: dict[int, Calibration] = field(default_factory=dict)  # by the window's side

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
