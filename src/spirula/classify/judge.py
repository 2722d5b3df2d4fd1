"""A head with its calibrations: for images of several sizes, and for a map's windows."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from spirula.aliases import Array
from spirula.classifiers.examples import members_of
from spirula.classify.calibration import Calibration, log_softmax
from spirula.classify.evidence import Evidence, examine
from spirula.classify.heads import BRIGHTNESS, COLOR, Head, route
from spirula.classify.prediction import Reason
from spirula.descriptors.base import Description, Descriptor
from spirula.images.ranges import Certainty

_STEPS, _WINDOW_STEPS = 8, 2  # to the octave, within which images or windows share a calibration
_ODD_SIZE = 3.0  # times smaller or larger than the training images


class Verdict(NamedTuple):
    ranking: Array  # the classes' numbers, the likeliest first
    probabilities: Array
    reason: Reason | None  # None for a known image


@dataclass(frozen=True)
class Judge:
    head: Head
    sizes: dict[int, Calibration]  # by an image's side; the largest is that of the training images, or 0 if unknown
    windows: dict[int, Calibration]  # likewise; empty if a window is described as an image is

    @property
    def whole(self) -> Calibration:
        return self.sizes[max(self.sizes)]

    def for_side(self, side: float, is_window: bool = False) -> Calibration:
        """A small image's histograms are noisy, so it lies farther from every class than a large one does."""
        known = (is_window and self.windows) or self.sizes
        sides = sorted(known)
        # An image's noise falls with its area. A small window also shows less of a coarse texture.
        spacing = np.log(np.maximum([side, *sides], 1)) if is_window else -(np.maximum([side, *sides], 1) ** -2.0)
        place = float(np.interp(spacing[0], spacing[1:], range(len(sides))))
        return known[sides[int(place)]].towards(known[sides[int(np.ceil(place))]], place % 1)

    def verdicts(
        self, described: Sequence[Description], descriptor: Descriptor, rate: float
    ) -> Iterator[tuple[int, Verdict]]:
        """Each with its image's number, in no set order."""
        views = [each.views for each in described]
        everything = examine(self.head.score, views, [each.quarters for each in described], descriptor)
        # Steps count from the training images' side, which so has its own calibration exactly.
        usual_side = max(*self.sizes, 1)
        steps = np.rint(_STEPS * np.log2([each.side / usual_side for each in described]))
        for images in members_of(steps):
            side, some = usual_side * 2 ** (steps[images[0]] / _STEPS), [views[number] for number in images]
            calibration, evidence = self.for_side(side), everything.take(images)
            self.allow_for_range(evidence, some, np.array([described[n].certainty for n in images]), calibration, rate)
            rankings = np.argsort(evidence.costs, axis=1, kind="stable")
            reasons = self._reasons(evidence, some, side, calibration, rate)
            found = map(Verdict, rankings, calibration.probabilities(evidence, rate), reasons, strict=True)
            yield from zip(images.tolist(), found, strict=True)

    def allow_for_range(
        self, evidence: Evidence, views: Sequence[Array], certainties: Array, calibration: Calibration, rate: float
    ) -> None:
        """Score anew, without brightness, each image whose range is not known, or was guessed and makes it strange."""
        if not self.head.can_ignore(BRIGHTNESS) or (certainties == Certainty.SURE).all():
            return
        strange = calibration.excess(evidence, rate or calibration.constants.mixture_rate) > 0
        blind = np.flatnonzero((certainties == Certainty.NONE) | (strange & (certainties == Certainty.LIKELY)))
        if len(blind):
            fair, favoured = self.head.score_without(BRIGHTNESS, [views[number] for number in blind.tolist()])
            # The lead that brightness would have given must not be missed in the verdict.
            missed = np.subtract(*(calibration.remoteness(Evidence.plain(each)) for each in (fair, favoured)))
            evidence.costs[blind], evidence.distances[blind] = fair.costs, fair.distances - missed[:, np.newaxis]

    def _reasons(
        self, evidence: Evidence, views: Sequence[Array], side: float, calibration: Calibration, rate: float
    ) -> list[Reason | None]:
        reasons = np.full(len(views), None)
        usual_side = max(self.sizes) or side
        excess, is_odd = calibration.excess(evidence, rate), max(side / usual_side, usual_side / side) > _ODD_SIZE
        reasons[excess > 0] = "size" if is_odd else "pattern"
        reasons[mixed := calibration.is_mixed(evidence, rate)] = "mixture"
        for reason, parts in (("brightness", BRIGHTNESS), ("colour", BRIGHTNESS + COLOR)):
            open_ones = np.flatnonzero((excess > 0) & ~mixed & (reasons != "brightness"))
            if len(open_ones) and self.head.can_ignore(COLOR if reason == "colour" else parts):
                costs, distances = self.head.score_without(parts, [views[number] for number in open_ones.tolist()])[1]
                left = calibration.excess(evidence.take(open_ones)._replace(costs=costs, distances=distances), rate)
                # Any image gains a little from being given usual values, so a near miss proves nothing.
                spread = calibration.spread[costs.argmin(axis=1)]
                reasons[open_ones[(left <= 0) & (excess[open_ones] - left > 2 * spread)]] = reason
        return list(reasons)


def heads_of(judges: Sequence[Judge]) -> list[Head]:
    return [judge.head for judge in judges]


def judge_windows(
    judges: Sequence[Judge], rate: float, views: Sequence[Array], sides: Array, certainty: Certainty, is_window: bool
) -> tuple[Array, Array]:
    """Each class's log probability, and a value that is above 0 for a strange window."""
    likelihoods, strangeness = np.empty((len(views), len(judges[0].whole.usual))), np.empty(len(views))
    for choice, places in route(heads_of(judges), views):
        judge, steps = judges[choice], np.rint(_WINDOW_STEPS * np.log2(sides[places]))
        everything = Evidence.plain(judge.head.score([views[number] for number in places]))
        for some in members_of(steps):
            calibration = judge.for_side(2 ** (steps[some[0]] / _WINDOW_STEPS), is_window)
            evidence, own = everything.take(some), places[some]
            judge.allow_for_range(evidence, [views[n] for n in own], np.full(len(own), certainty), calibration, rate)
            likelihoods[own] = log_softmax(evidence.costs * calibration.sharpness)
            strangeness[own] = np.maximum(calibration.excess(evidence, rate) - calibration.constants.window_margin, -1)
    return likelihoods, strangeness
