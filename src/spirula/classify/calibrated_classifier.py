"""A fitted classifier with its calibrations: for images of several sizes, and for the windows of a map."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from spirula.aliases import Array
from spirula.classifiers.examples import members_of
from spirula.classify.calibration import Calibration, log_softmax
from spirula.classify.evidence import Evidence, examine
from spirula.classify.fitted_classifier import BRIGHTNESS, COLOR, FittedClassifier, route
from spirula.classify.prediction import Reason
from spirula.descriptors.base import Description, Descriptor
from spirula.images.ranges import Certainty

# Sizes are rounded to so many steps an octave, so that images or windows of about one size share a calibration.
_STEPS = 8
_WINDOW_STEPS = 2
_ODD_SIZE = 3.0  # an unknown image gets the reason "size" if its side is off the training images' by this factor


class Verdict(NamedTuple):
    ranking: Array  # the classes' indices, the likeliest first
    probabilities: Array
    reason: Reason | None  # None for a known image


@dataclass(frozen=True)
class CalibratedClassifier:
    fitted: FittedClassifier
    # By an image's side. The largest key is the side of the training images, or 0 if that is not known.
    sizes: dict[int, Calibration]
    # By a window's side. It is empty if the descriptor describes a window just as it does an image.
    windows: dict[int, Calibration]

    @property
    def whole(self) -> Calibration:
        """The calibration for images of the size of the training images."""
        return self.sizes[max(self.sizes)]

    def for_side(self, side: float, is_window: bool = False) -> Calibration:
        """Return the calibration for an image or window of this side, interpolated between the nearest two.

        A small image's histograms are noisy, so it lies farther from every class than a large one does.
        """
        known = self.windows if is_window and self.windows else self.sizes
        sides = sorted(known)
        # An image's noise falls with its area, so the interpolation is linear in 1/area. A small window also shows less
        # of a coarse texture, so for windows it is linear in the log of the side.
        lengths = np.maximum([side, *sides], 1)
        coordinates = np.log(lengths) if is_window else -(lengths**-2.0)
        position = float(np.interp(coordinates[0], coordinates[1:], range(len(sides))))
        below, above = known[sides[int(position)]], known[sides[int(np.ceil(position))]]
        return below.towards(above, position % 1)

    def verdicts(
        self, described: Sequence[Description], descriptor: Descriptor, rate: float
    ) -> Iterator[tuple[int, Verdict]]:
        """Yield each image's index and its verdict at this rate of false alarms, in no set order."""
        views = [each.views for each in described]
        everything = examine(self.fitted.score, views, [each.quarters for each in described], descriptor)
        # The steps count from the training images' side, so that an image of that side gets its calibration exactly.
        usual_side = max(*self.sizes, 1)
        steps = np.rint(_STEPS * np.log2([each.side / usual_side for each in described]))
        for images in members_of(steps):
            side = usual_side * 2 ** (steps[images[0]] / _STEPS)
            calibration = self.for_side(side)
            evidence = everything.take(images)
            some = [views[number] for number in images]
            certainties = np.array([described[number].certainty for number in images])
            self.allow_for_range(evidence, some, certainties, calibration, rate)
            rankings = np.argsort(evidence.costs, axis=1, kind="stable")
            reasons = self._reasons(evidence, some, side, calibration, rate)
            found = map(Verdict, rankings, calibration.probabilities(evidence, rate), reasons, strict=True)
            yield from zip(images.tolist(), found, strict=True)

    def allow_for_range(
        self, evidence: Evidence, views: Sequence[Array], certainties: Array, calibration: Calibration, rate: float
    ) -> None:
        """Change `evidence` in place to ignore the brightness of images whose range of values cannot be trusted.

        Those are the images whose range is unknown, and those whose range was guessed and which look novel with it.
        """
        if not self.fitted.can_ignore(BRIGHTNESS) or (certainties == Certainty.SURE).all():
            return
        is_novel = calibration.excess(evidence, rate or calibration.constants.mixture_rate) > 0
        untrusted = np.flatnonzero((certainties == Certainty.NONE) | (is_novel & (certainties == Certainty.LIKELY)))
        if len(untrusted):
            fair, favoured = self.fitted.score_without(BRIGHTNESS, [views[number] for number in untrusted.tolist()])
            # Without brightness the winner has a smaller margin, which must not make the image look novel.
            fair_distance = calibration.adjusted_distance(Evidence.plain(fair))
            lost_margin = fair_distance - calibration.adjusted_distance(Evidence.plain(favoured))
            evidence.costs[untrusted] = fair.costs
            evidence.distances[untrusted] = fair.distances - lost_margin[:, np.newaxis]

    def _reasons(
        self, evidence: Evidence, views: Sequence[Array], side: float, calibration: Calibration, rate: float
    ) -> list[Reason | None]:
        """Return why each image is unknown, or None for one that is known."""
        usual_side = max(self.sizes) or side
        is_odd_size = max(side / usual_side, usual_side / side) > _ODD_SIZE
        excess = calibration.excess(evidence, rate)
        mixed = calibration.is_mixed(evidence, rate)
        reasons = np.full(len(views), None)
        reasons[excess > 0] = "size" if is_odd_size else "pattern"
        reasons[mixed] = "mixture"
        # Brightness is the reason if the image is known with its class's usual brightness. Otherwise colour is, if the
        # image is known with both the usual brightness and the usual colour.
        for reason, own_parts, replaced in (
            ("brightness", BRIGHTNESS, BRIGHTNESS),
            ("colour", COLOR, BRIGHTNESS + COLOR),
        ):
            unexplained = np.flatnonzero((excess > 0) & ~mixed & (reasons != "brightness"))
            if len(unexplained) and self.fitted.can_ignore(own_parts):
                _, (costs, distances) = self.fitted.score_without(replaced, [views[n] for n in unexplained.tolist()])
                left = calibration.excess(evidence.take(unexplained)._replace(costs=costs, distances=distances), rate)
                # Any image gains a little from being given the usual values, so the gain must be over two spreads.
                spread = calibration.spread[costs.argmin(axis=1)]
                reasons[unexplained[(left <= 0) & (excess[unexplained] - left > 2 * spread)]] = reason
        return list(reasons)


def fitted_of(classifiers: Sequence[CalibratedClassifier]) -> list[FittedClassifier]:
    return [calibrated.fitted for calibrated in classifiers]


def score_windows(
    classifiers: Sequence[CalibratedClassifier],
    rate: float,
    views: Sequence[Array],
    sides: Array,
    certainty: Certainty,
    is_window: bool,
) -> tuple[Array, Array]:
    """Return each window's log probability for each class, and a value that is above 0 if the window is unknown."""
    log_probabilities = np.empty((len(views), len(classifiers[0].whole.baseline)))
    novelty = np.empty(len(views))
    for choice, indices in route(fitted_of(classifiers), views):
        calibrated = classifiers[choice]
        steps = np.rint(_WINDOW_STEPS * np.log2(sides[indices]))
        everything = Evidence.plain(calibrated.fitted.score([views[number] for number in indices]))
        for same_size in members_of(steps):
            calibration = calibrated.for_side(2 ** (steps[same_size[0]] / _WINDOW_STEPS), is_window)
            evidence = everything.take(same_size)
            own = indices[same_size]
            certainties = np.full(len(own), certainty)
            calibrated.allow_for_range(evidence, [views[number] for number in own], certainties, calibration, rate)
            log_probabilities[own] = log_softmax(evidence.costs * calibration.sharpness)
            novelty[own] = np.maximum(calibration.excess(evidence, rate) - calibration.constants.window_margin, -1)
    return log_probabilities, novelty
