"""The model file: a NumPy ``.npz`` archive of plain arrays, one of which is a JSON header."""

import json
import os
import zipfile
from typing import Any

import numpy as np

from spirula.aliases import Array, FilePath
from spirula.atomic import replacing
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
from spirula.errors import MissingFileError, StoreError, newer_format

FORMAT_VERSION = 2
_HEADER = "spirula-model"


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
        raise _damaged(path) from problem


def write(path: FilePath, knowledge: Knowledge) -> None:
    record = DescriptorRecord.of(knowledge.descriptor)
    header = json.dumps(make_header(knowledge) | {"record": record.fields})
    arrays = record.arrays | {_HEADER: np.frombuffer(header.encode(), np.uint8)}
    arrays |= {f"memory/{name}": array for name, array in knowledge.memory.items()}
    for number, judge in enumerate(knowledge.judges):
        arrays |= {f"head{number}/{name}": array for name, array in judge.head.state.items()}
        calibrations = *judge.sizes.values(), *judge.windows.values()
        arrays[f"calibration{number}"] = np.array([each.as_row() for each in calibrations])
    with replacing(path) as file:
        np.savez(file, allow_pickle=False, **arrays)


def read(path: FilePath, given: DescriptorLike | None) -> Knowledge:
    header, arrays = read_archive(path)
    try:
        if header["format"] == 1:
            migration.from_format_1(header, arrays)
        record = DescriptorRecord.load(header["record"], arrays)
    except (LookupError, TypeError, ValueError, AttributeError) as problem:
        raise _damaged(path) from problem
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
        raise _damaged(path) from problem


def read_archive(path: FilePath) -> tuple[dict[str, Any], dict[str, Array]]:
    """The header and the arrays."""
    if not os.path.exists(path):
        raise MissingFileError(f"{path}: no such model; make one with `spirula train FOLDER -o FILE`")
    foreign = StoreError(f"{path}: it is not a Spirula model, or is cut short; give a file made by `spirula train`")
    if not os.path.isfile(path):
        raise foreign
    with open(path, "rb") as file:
        try:
            if not zipfile.is_zipfile(file):
                raise foreign
            file.seek(0)
            archive = np.load(file, allow_pickle=False)
            # Ours are never compressed, so no small file can unpack into a huge one.
            if _HEADER not in archive or any(member.compress_type for member in archive.zip.infolist()):
                raise foreign
            header = json.loads(archive[_HEADER].tobytes())
            if header["format"] > FORMAT_VERSION:
                raise newer_format(path, header["format"], FORMAT_VERSION)
            return header, dict(archive)
        except StoreError:
            raise
        except Exception as problem:
            raise _damaged(path) from problem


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


def _damaged(path: FilePath) -> StoreError:
    return StoreError(f"{path}: the model is damaged; restore it, or train it again")
