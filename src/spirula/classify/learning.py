"""From lessons to judges: fit the heads, and calibrate each on lessons that were held out in folds."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from spirula.aliases import Array, Progress
from spirula.classifiers.balance import starved_trials
from spirula.classifiers.base import Classifier, Scores
from spirula.classifiers.examples import Examples, assign_folds, groups_per_class
from spirula.classifiers.specimens import find_specimens
from spirula.classify import thresholds
from spirula.classify.calibration import Calibration, Constants
from spirula.classify.evidence import Evidence, examine
from spirula.classify.heads import Head, fit_heads
from spirula.classify.judge import Judge
from spirula.classify.lessons import COPIES, RESTAGED, Kind, Lesson, as_examples
from spirula.classify.misleading import without_misleading_copies
from spirula.descriptors.base import Descriptor

_FOLDS, _FEWEST_FOLDS = 5, 3
_TAIL_GAIN = 1.6  # times what the average image gains from more lessons: the strangest gain the most
_MOST_GAIN = 0.4  # in spreads
_LEAST_MEASURED = 15  # images in a fold, from which that gain can be told
_BORROWING = 6  # images, up to which a class cannot tell by itself what is usual in it
_LEAST_CROPS = 20
_TOLERATED = Kind.JPEG, Kind.BLUR, Kind.NOISE  # room for two changes at once would let strangers in
_MANY_ROWS = 8000  # from which a class loses little by a larger fold


class Course(NamedTuple):
    """The lessons, ready to be learnt."""

    descriptor: Descriptor
    lessons: list[Lesson]
    examples: Examples  # of all the lessons
    learnt: Array  # which of them the classifier learns from
    specimens: Array  # how many were found in each class


def plan_course(
    lessons: Sequence[Lesson], named_groups: set[int], descriptor: Descriptor, rule: Classifier, class_count: int
) -> Course:
    specimens = np.zeros(class_count, np.int64)
    if rule.is_adaptive:
        lessons = without_misleading_copies(lessons)
        originals = [each for each in lessons if each.kind == Kind.ORIGINAL]
        examples = as_examples(originals, descriptor, class_count)
        found = find_specimens(examples, np.isin(examples.groups, list(named_groups)))
        np.maximum.at(specimens, examples.classes, found + 1)
        # A group is never divided: all of it goes with one of its images.
        first = examples.groups.max() + 1 + specimens.cumsum() - specimens
        groups = {each.group: int(first[each.label] + n) for each, n in zip(originals, found, strict=True) if n >= 0}
        lessons = [replace(each, group=groups[each.group]) if each.group in groups else each for each in lessons]
    kinds = (Kind.ORIGINAL, *COPIES, *[Kind.WINDOW] * (descriptor.window_pixels > 0 and rule.is_adaptive))
    learnt = np.array([each.kind in kinds for each in lessons])
    return Course(descriptor, list(lessons), as_examples(lessons, descriptor, class_count), learnt, specimens)


def learn(course: Course, rule: Classifier, rate: float, progress: Progress | None) -> tuple[list[Judge], Array]:
    """The judges, and each lesson's probabilities with its group held out: NaN where that leaves its class empty."""
    examples, constants = course.examples, Constants(sorted({*thresholds.RATES, rate} - {0}))
    originals = examples.take(examples.originals)
    count = _FEWEST_FOLDS if originals.view_counts.sum() > _MANY_ROWS else _FOLDS
    # With few groups in each class, all classes lose one at once, and none is judged against stronger rivals.
    count = int(np.clip(np.median(groups_per_class(originals.classes, originals.groups)), _FEWEST_FOLDS, count))
    folds = np.zeros(examples.groups.max() + 1, np.int64)
    folds[originals.groups] = assign_folds(originals.classes, originals.groups, count)
    count, report = folds.max() + 1, progress or (lambda *step: None)
    report("Learning", 0, count + 1)
    heads, steps = fit_heads(rule, examples.take(course.learnt)), itertools.count(1)

    def tick() -> None:
        report("Learning", next(steps), count + (len(heads) - 1) * min(count, _FEWEST_FOLDS) + 1)

    tick()
    judges: list[Judge] = []
    probabilities = np.full((len(examples), examples.class_count), np.nan, np.float32)
    for head, seen in reversed(heads):  # the main head last, so that it has the last word on its images
        usable = np.flatnonzero(head.is_complete(examples.views) | (head is heads[-1][0]))
        learnt = examples.take(course.learnt).take(seen).weighed(head.weights)
        numbers = [number for number in usable.tolist() if course.lessons[number].kind not in RESTAGED]
        asked = [course.lessons[number] for number in numbers]
        own_folds = folds if head is heads[0][0] else folds % _FEWEST_FOLDS  # the second head is seldom asked
        evidence = _hold_out(head, learnt, asked, course.descriptor, own_folds, tick)
        valid = np.isfinite(evidence.costs[np.arange(len(asked)), [each.label for each in asked]])
        asked, evidence = list(itertools.compress(asked, valid)), evidence.take(valid)
        side = round(np.median([each.side for each in course.lessons if each.kind == Kind.ORIGINAL]))
        judge = _calibrate(head, learnt, asked, evidence, side, constants)
        probabilities[np.array(numbers)[valid]] = judge.whole.probabilities(evidence, 0)
        judges.insert(0, _allow_for_folds(judge, learnt, asked, evidence, own_folds))
        del evidence  # with many classes it is large
    return judges, probabilities


def _hold_out(
    head: Head, learnt: Examples, asked: list[Lesson], descriptor: Descriptor, folds: Array, tick: Callable[[], None]
) -> Evidence:
    """`folds` has each group's."""
    own = folds[[each.group for each in asked]]
    found = Evidence.plain(Scores(*np.full((2, len(asked), learnt.class_count), np.inf, np.float32)))

    def score(seen: Examples, views: Sequence[Array]) -> Scores:
        return head.classifier.try_on(seen, head.weigh(views))

    for fold in range(folds.max() + 1):
        if len(places := np.flatnonzero(own == fold)):
            views, quarters = [asked[n].views for n in places], [asked[n].quarters for n in places]
            evidence = examine(partial(score, learnt.take(folds[learnt.groups] != fold)), views, quarters, descriptor)
            for whole, part in zip(found, evidence, strict=True):
                whole[places] = part
        tick()
    return found


def _calibrate(
    head: Head, learnt: Examples, asked: list[Lesson], evidence: Evidence, usual_side: int, constants: Constants
) -> Judge:
    classes, kinds = np.array([(each.label, each.kind) for each in asked], np.int64).reshape(-1, 2).T
    sides = np.array([round(each.side) for each in asked], np.int64)

    def learn_from(chosen: Array, prior: thresholds.Prior | None) -> Calibration:
        return thresholds.learn(evidence.take(chosen), classes[chosen], constants, prior, chosen is originals)

    originals = (kinds == Kind.ORIGINAL) & np.array([each.is_whole for each in asked], bool)
    whole = learn_from(originals, None)
    if not originals.any():
        return Judge(head, {usual_side: whole}, {})
    trials = starved_trials(head.classifier, learnt) if learnt.class_sizes.min() <= _BORROWING else ()
    if prior := thresholds.prior_for_rare(whole, trials, learnt.class_sizes):
        whole = learn_from(originals, prior)

    def by_side(chosen: Array) -> dict[int, Calibration]:
        found, counts = np.unique(sides[chosen], return_counts=True)
        enough = found[counts >= min(_LEAST_CROPS, int(counts.max(initial=0)))].tolist()
        return {side: learn_from(chosen & (sides == side), thresholds.prior_for_parts(whole)) for side in enough}

    crops = by_side((kinds == Kind.CROP) & (sides < usual_side))
    windows = by_side(kinds == Kind.WINDOW)

    def tolerating(found: Calibration, copies: Array) -> Calibration:
        return thresholds.tolerating(found, evidence.take(copies), classes[copies], kinds[copies])

    # A shrunken copy is judged as a small image, so it is the crops that must make room for it.
    if (shrunken := kinds == Kind.RESOLUTION).any():
        between = Judge(head, crops | {usual_side: whole}, {}).for_side(np.median(sides[shrunken]))
        tolerance = tolerating(between, shrunken).tolerance
        crops = {side: replace(each, tolerance=tolerance) for side, each in crops.items()}
    return Judge(head, crops | {usual_side: tolerating(whole, np.isin(kinds, _TOLERATED))}, windows)


def _allow_for_folds(judge: Judge, learnt: Examples, asked: list[Lesson], evidence: Evidence, folds: Array) -> Judge:
    """The head has learnt more than it had in any fold, so new images lie nearer to it than the held-out ones did.

    How much nearer follows from how much farther the first fold's images lie when it learns from only half as many.
    """
    first = np.array([each.kind == Kind.ORIGINAL and folds[each.group] == 0 for each in asked], bool)
    if folds.max() + 1 < _FOLDS or first.sum() < _LEAST_MEASURED:
        return judge
    lessons, head = list(itertools.compress(asked, first)), judge.head
    half = learnt.take(folds[learnt.groups] > _FOLDS // 2)
    scores = head.classifier.try_on(half, head.weigh([each.views for each in lessons]))
    if not (there := np.isfinite(scores.costs[np.arange(len(lessons)), [each.label for each in lessons]])).any():
        return judge
    before = judge.whole.remoteness(evidence.take(first).take(there))
    after = judge.whole.remoteness(Evidence.plain(scores).take(there))
    losses = (after - before) / judge.whole.spread[np.array([each.label for each in lessons])[there]]
    gain = np.clip(_TAIL_GAIN * losses.clip(-3, 3).mean() * np.log2(_FOLDS / (_FOLDS - 1)), 0, _MOST_GAIN)
    gain *= np.interp(judge.whole.constants.rates, (0.05, 0.3), (1, 0.4))  # the less strange gain less
    sizes, windows = (
        {side: replace(each, thresholds=each.thresholds - gain) for side, each in found.items()}
        for found in (judge.sizes, judge.windows)
    )
    return Judge(head, sizes, windows)
