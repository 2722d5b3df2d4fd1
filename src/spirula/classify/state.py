"""Everything that a model holds, and the steps that compute it from labelled images."""

import logging
from typing import NamedTuple, Unpack

from spirula.aliases import Array, Label
from spirula.batch import RunOptions
from spirula.classifiers.base import Classifier
from spirula.classify.calibrated_classifier import CalibratedClassifier
from spirula.classify.collecting import Collected, collect
from spirula.classify.learning import fit_and_calibrate, prepare_training
from spirula.classify.report import Report
from spirula.descriptors.base import Descriptor
from spirula.images.labels import Labelled

log = logging.getLogger(__name__)


class ModelState(NamedTuple):
    descriptor: Descriptor
    classifier: str  # the specification that the user gave, before tuning
    classes: list[Label]
    classifiers: list[CalibratedClassifier]  # the main one, and perhaps a fallback for grey images
    report: Report
    training_set: dict[str, Array]  # as `TrainingSet.pack` gives it; empty in a model of format 1


def fit_model(
    labelled: Labelled,
    descriptor: Descriptor,
    classifier: Classifier,
    false_alarms: float,
    skip_unreadable: bool,
    known: Collected,
    **run_options: Unpack[RunOptions],
) -> ModelState:
    """Train on the `labelled` images together with the samples that are `known` from earlier training."""
    training_set, classes, names = collect(labelled, descriptor, classifier, skip_unreadable, known, **run_options)
    data = prepare_training(
        training_set.samples, set(training_set.named_groups.values()), descriptor, classifier, len(classes)
    )
    classifiers, probabilities = fit_and_calibrate(data, classifier, false_alarms, run_options.get("progress"))
    report = Report.of(data, probabilities, classes, names, false_alarms)
    for note in report.notes:
        log.warning("%s", note)
    return ModelState(descriptor, classifier.spec, classes, classifiers, report, training_set.pack())
