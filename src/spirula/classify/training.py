"""From labelled images to a model."""

import logging
from collections.abc import Iterable
from dataclasses import replace
from numbers import Real
from typing import Any, Unpack

import numpy as np

from spirula import defaults
from spirula.aliases import Array, Bands, Label
from spirula.batch import Running
from spirula.classifiers.base import Classifier, Scores
from spirula.classifiers.catalogue import find_classifier
from spirula.classifiers.examples import Examples
from spirula.classify.calibration import Calibration
from spirula.classify.crops import crop_examples
from spirula.classify.describing import as_examples, describe_labelled
from spirula.classify.heads import Head, fit_heads, has_color
from spirula.classify.judge import Judge
from spirula.classify.model import Model
from spirula.classify.report import Report
from spirula.descriptors.base import Descriptor
from spirula.descriptors.catalogue import DescriptorLike
from spirula.descriptors.catalogue import descriptor as find_descriptor
from spirula.errors import OptionError
from spirula.fitting import adapted, fitted
from spirula.images.labels import Labelled, gather
from spirula.threads import limiting_libraries

log = logging.getLogger(__name__)


def train(
    images: Any,
    labels: Iterable[Label] | None = None,
    descriptor: DescriptorLike = defaults.CLASSIFYING,
    classifier: str | None = None,
    groups: Iterable[Any] | None = None,
    masks: Iterable[Any] | None = None,
    *,
    bands: Bands = None,
    false_alarms: float = defaults.FALSE_ALARMS,
    skip_unreadable: bool = False,
    **running: Unpack[Running],
) -> Model:
    """Learn the classes of a folder of class folders, of a CSV file, or of paths or arrays with their `labels`.

    Images of one specimen share a value in `groups`, as the pages of a stack do by themselves. `masks` marks the region
    to learn in each image, which may be listed once for each class that it shows. `bands` chooses some bands, counted
    from 1. At most about `false_alarms` of new images of the known classes will be marked unknown. The model's `report`
    says how well it should do.
    """
    if not isinstance(false_alarms, Real) or not 0 <= false_alarms < 1:
        raise OptionError(f"the rate of false alarms is a share from 0 to below 1, such as 0.05, not {false_alarms!r}")
    chosen = find_descriptor(descriptor)
    rule, labelled = find_classifier(classifier, chosen.metric), gather(images, labels, groups, masks, "train")
    with limiting_libraries(running.get("jobs")):
        chosen = fitted(adapted(chosen, labelled.images, bands), labelled.images, labelled.labels)
        return _train(labelled, chosen, rule, float(false_alarms), skip_unreadable, running)


def _train(
    labelled: Labelled,
    chosen: Descriptor,
    rule: Classifier,
    false_alarms: float,
    skip_unreadable: bool,
    running: Running,
) -> Model:
    labelled, views = describe_labelled(labelled, chosen, skip_unreadable, **running)
    examples, progress = as_examples(labelled, views, chosen), running.get("progress") or (lambda *step: None)
    progress("Learning", 0, 2)
    heads = fit_heads(rule, examples)
    progress("Learning", 1, 2)
    crops, sides = examples.take(np.arange(0)), np.empty(0)
    if chosen.pools_windows:
        crops, sides = crop_examples(labelled, examples, chosen, running.get("jobs"))
    judges: list[Judge] = []
    probabilities = np.full((len(examples), examples.class_count), np.nan)
    for head, seen in reversed(heads):  # the main head last, so that it has the last word on its images
        usable = has_color(crops.views, crops.parts) if len(seen) < len(examples) else np.ones(len(crops), bool)
        judge, found = _calibrate(head, examples.take(seen), crops.take(usable), sides[usable], false_alarms)
        judges.insert(0, judge)
        probabilities[seen] = found
    checked = np.flatnonzero(np.isfinite(probabilities[:, 0]))
    report = Report.of(labelled, checked, probabilities[checked], false_alarms)
    progress("Learning", 2, 2)
    for note in report.notes:
        log.warning("%s", note)
    return Model(chosen, rule.spec, labelled.classes, judges, report)


def _calibrate(head: Head, examples: Examples, crops: Examples, sides: Array, rate: float) -> tuple[Judge, Array]:
    """The judge, and each example's probabilities with its group held out: NaN where that leaves its class empty."""
    queries = replace(
        examples,
        views=[*examples.views, *crops.views],
        classes=np.r_[examples.classes, crops.classes],
        groups=np.r_[examples.groups, crops.groups],
    )
    sides = np.r_[np.zeros(len(examples)), sides]
    scores = np.array(head.held_out(examples, queries))
    valid = np.isfinite(scores[0, np.arange(len(queries)), queries.classes])

    def learn(chosen: Array) -> Calibration:
        return Calibration.learn(Scores(*scores[:, chosen]), queries.classes[chosen], rate)

    checked = np.flatnonzero(valid & (sides == 0))
    judge = Judge(head, learn(checked), {int(side): learn(valid & (sides == side)) for side in set(sides[valid]) - {0}})
    probabilities = np.full((len(examples), examples.class_count), np.nan)
    probabilities[checked] = judge.whole.probabilities(Scores(*scores[:, checked]))
    return judge, probabilities
