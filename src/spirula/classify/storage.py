"""What a model that classifies keeps in its file."""

from typing import Any

import numpy as np

from spirula.aliases import Array, FilePath
from spirula.classifiers.catalogue import find_tuned
from spirula.classify import migration
from spirula.classify.calibration import Calibration, Constants
from spirula.classify.evidence import Evidence
from spirula.classify.heads import Head
from spirula.classify.judge import Judge
from spirula.classify.knowledge import Knowledge
from spirula.classify.memory import Memory
from spirula.classify.report import Report
from spirula.descriptors.base import MAX_SIZE, Descriptor
from spirula.descriptors.catalogue import DescriptorLike
from spirula.descriptors.function import Function
from spirula.descriptors.record import DescriptorRecord, section
from spirula.model_file import FORMAT_VERSION, damaged, write_archive


def make_header(knowledge: Knowledge) -> dict[str, Any]:
    heads = [
        {
            "classifier": each.head.classifier.spec,
            "weights": each.head.weights,
            "sizes": list(each.sizes),
            "windows": list(each.windows),
            "constants": each.whole.constants._asdict(),
        }
        for each in knowledge.judges
    ]
    return {
        "format": FORMAT_VERSION,
        "descriptor": knowledge.descriptor.spec,
        "bands": knowledge.descriptor.intake.needs,
        "size": knowledge.judges[0].head.size,
        "classifier": knowledge.classifier,
        "classes": knowledge.classes,
        "heads": heads,
        "report": knowledge.report.as_dict() | {"suspects": []},
    }


def summarise_header(path: FilePath, header: dict[str, Any]) -> dict[str, Any]:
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


def write(path: FilePath, knowledge: Knowledge) -> None:
    record = DescriptorRecord.of(knowledge.descriptor)
    arrays = record.arrays | {f"memory/{name}": array for name, array in knowledge.memory.items()}
    for number, judge in enumerate(knowledge.judges):
        arrays |= {f"head{number}/{name}": array for name, array in judge.head.state.items()}
        calibrations = *judge.sizes.values(), *judge.windows.values()
        arrays[f"calibration{number}"] = np.array([each.as_row() for each in calibrations])
    write_archive(path, make_header(knowledge) | {"record": record.fields}, arrays)


def restore(
    path: FilePath, header: dict[str, Any], arrays: dict[str, Array], given: DescriptorLike | None
) -> Knowledge:
    try:
        if header["format"] == 1:
            migration.from_format_1(header, arrays)
        record = DescriptorRecord.load(header["record"], arrays)
    except (LookupError, TypeError, ValueError, AttributeError) as problem:
        raise damaged(path) from problem
    descriptor = record.restore(path, given)
    try:
        judges = [_judge(number, header, arrays, descriptor) for number in range(len(header["heads"]))]
        if not judges:
            raise ValueError("there is no classifier")
        # The size is checked before a vector of that size is made. A function's may depend on the image.
        if header["size"] != descriptor.size and not (isinstance(descriptor, Function) and header["size"] <= MAX_SIZE):
            raise ValueError("the size is not the descriptor's")
        for judge in judges:  # arrays that do not fit together fail here, and not on the user's first image
            evidence = Evidence.plain(judge.head.score([np.ones((1, header["size"]), np.float32)]))
            if (
                not judge.whole.probabilities(evidence, 0).shape[1]
                == len(set(header["classes"]))
                == len(judge.whole.usual)
            ):
                raise ValueError("the classes do not match")
        if memory := section(arrays, "memory"):
            Memory.check(memory, header["size"], len(header["classes"]))
        report = Report.from_dict(header["report"])
        return Knowledge(descriptor, header["classifier"], header["classes"], judges, report, memory)
    except Exception as problem:
        raise damaged(path) from problem


def _judge(number: int, header: dict[str, Any], arrays: dict[str, Array], descriptor: Descriptor) -> Judge:
    stored, state = header["heads"][number], section(arrays, f"head{number}")
    layout = descriptor.parts, descriptor.optional_parts, descriptor.metric, header["size"]
    head = Head(find_tuned(stored["classifier"]), stored["weights"], state, *layout)
    found = [Calibration.from_row(row, Constants(**stored["constants"])) for row in arrays[f"calibration{number}"]]
    count = len(stored["sizes"])
    sizes, windows = (
        zip(stored["sizes"], found[:count], strict=True),
        zip(stored["windows"], found[count:], strict=True),
    )
    return Judge(head, dict(sizes), dict(windows))
