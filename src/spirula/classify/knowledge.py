"""All that a model holds, and how it grows from labelled images."""

import logging
from typing import NamedTuple, Unpack

from spirula.aliases import Array, Label
from spirula.batch import RunOptions
from spirula.classifiers.base import Classifier
from spirula.classify.collecting import Collection, collect
from spirula.classify.judge import Judge
from spirula.classify.learning import learn, plan_course
from spirula.classify.report import Report
from spirula.descriptors.base import Descriptor
from spirula.images.labels import Labelled

log = logging.getLogger(__name__)


class Knowledge(NamedTuple):
    descriptor: Descriptor
    classifier: str
    classes: list[Label]
    judges: list[Judge]
    report: Report
    memory: dict[str, Array]  # packed; empty in a model of format 1


def acquire(
    labelled: Labelled,
    descriptor: Descriptor,
    rule: Classifier,
    false_alarms: float,
    skip_unreadable: bool,
    known: Collection,
    **run_options: Unpack[RunOptions],
) -> Knowledge:
    """Learn `labelled` together with what is `known`."""
    memory, classes, names = collect(labelled, descriptor, rule, skip_unreadable, known, **run_options)
    course = plan_course(memory.lessons, set(memory.named_groups.values()), descriptor, rule, len(classes))
    judges, probabilities = learn(course, rule, false_alarms, run_options.get("progress"))
    report = Report.of(course, probabilities, classes, names, false_alarms)
    for note in report.notes:
        log.warning("%s", note)
    return Knowledge(descriptor, rule.spec, classes, judges, report, memory.pack())
