"""Write a `Model` to its file, and read it back.

The file calls each fitted classifier a "head", and the training set its "memory".
"""

from typing import Any

import numpy as np

from spirula.aliases import Array, FilePath
from spirula.classifiers.catalogue import find_tuned
from spirula.classify import migration
from spirula.classify.calibrated_classifier import CalibratedClassifier
from spirula.classify.calibration import Calibration, Constants
from spirula.classify.evidence import Evidence
from spirula.classify.fitted_classifier import FittedClassifier
from spirula.classify.report import Report
from spirula.classify.state import ModelState
from spirula.classify.training_set import TrainingSet
from spirula.descriptors.base import MAX_SIZE, Descriptor
from spirula.descriptors.catalogue import DescriptorLike
from spirula.descriptors.function import Function
from spirula.descriptors.record import DescriptorRecord, section
from spirula.model_file import FORMAT_VERSION, damaged, write_archive


def make_header(state: ModelState) -> dict[str, Any]:
    classifiers = [
        {
            "classifier": each.fitted.classifier.spec,
            "weights": each.fitted.weights,
            "sizes": list(each.sizes),
            "windows": list(each.windows),
            "constants": each.whole.constants._asdict(),
        }
        for each in state.classifiers
    ]
    return {
        "format": FORMAT_VERSION,
        "descriptor": state.descriptor.spec,
        "bands": state.descriptor.intake.needs,
        "size": state.classifiers[0].fitted.size,
        "classifier": state.classifier,
        "classes": state.classes,
        "heads": classifiers,
        "report": state.report.as_dict() | {"suspects": []},
    }


def summarise_header(path: FilePath, header: dict[str, Any]) -> dict[str, Any]:
    """Return what `spirula info` shows of a model, from its header alone. `path` is for the error message."""
    try:
        facts = {name: header[name] for name in ("format", "descriptor", "size", "classifier", "classes")}
        report = {name: value for name, value in header["report"].items() if name != "suspects"}
        return {
            "kind": "model",
            **facts,
            "bands": header.get("bands", "grey or RGB"),
            "weights": header["heads"][0]["weights"],
            **report,
        }
    except (LookupError, TypeError, AttributeError) as problem:
        raise damaged(path) from problem


def write(path: FilePath, state: ModelState) -> None:
    record = DescriptorRecord.of(state.descriptor)
    arrays = record.arrays | {f"memory/{name}": array for name, array in state.training_set.items()}
    for number, calibrated in enumerate(state.classifiers):
        arrays |= {f"head{number}/{name}": array for name, array in calibrated.fitted.state.items()}
        calibrations = *calibrated.sizes.values(), *calibrated.windows.values()
        arrays[f"calibration{number}"] = np.array([each.as_row() for each in calibrations])
    write_archive(path, make_header(state) | {"record": record.fields}, arrays)


def restore(
    path: FilePath, header: dict[str, Any], arrays: dict[str, Array], given: DescriptorLike | None
) -> ModelState:
    """Rebuild a model's state from the contents of its file, and check it. `given` is the user's own descriptor."""
    try:
        if header["format"] == 1:
            migration.from_format_1(header, arrays)
        record = DescriptorRecord.load(header["record"], arrays)
    except (LookupError, TypeError, ValueError, AttributeError) as problem:
        raise damaged(path) from problem
    descriptor = record.restore(path, given)
    try:
        classifiers = [
            _restore_classifier(number, header, arrays, descriptor) for number in range(len(header["heads"]))
        ]
        if not classifiers:
            raise ValueError("there is no classifier")
        # The size is checked before a vector of that size is made. A function's may depend on the image.
        if header["size"] != descriptor.size and not (isinstance(descriptor, Function) and header["size"] <= MAX_SIZE):
            raise ValueError("the size is not the descriptor's")
        for calibrated in classifiers:  # arrays that do not fit together fail here, and not on the user's first image
            evidence = Evidence.plain(calibrated.fitted.score([np.ones((1, header["size"]), np.float32)]))
            class_count = len(set(header["classes"]))
            whole = calibrated.whole
            if whole.probabilities(evidence, 0).shape[1] != class_count or len(whole.baseline) != class_count:
                raise ValueError("the classes do not match")
        if training_set := section(arrays, "memory"):
            TrainingSet.check(training_set, header["size"], len(header["classes"]))
        report = Report.from_dict(header["report"])
        return ModelState(descriptor, header["classifier"], header["classes"], classifiers, report, training_set)
    except Exception as problem:
        raise damaged(path) from problem


def _restore_classifier(
    number: int, header: dict[str, Any], arrays: dict[str, Array], descriptor: Descriptor
) -> CalibratedClassifier:
    stored = header["heads"][number]
    state = section(arrays, f"head{number}")
    layout = descriptor.parts, descriptor.optional_parts, descriptor.metric, header["size"]
    fitted = FittedClassifier(find_tuned(stored["classifier"]), stored["weights"], state, *layout)
    found = [Calibration.from_row(row, Constants(**stored["constants"])) for row in arrays[f"calibration{number}"]]
    count = len(stored["sizes"])
    sizes = dict(zip(stored["sizes"], found[:count], strict=True))
    windows = dict(zip(stored["windows"], found[count:], strict=True))
    return CalibratedClassifier(fitted, sizes, windows)
