"""The model file: a NumPy ``.npz`` archive of plain arrays, one of which is a JSON header."""

import json
import os
import zipfile
from typing import Any

import numpy as np

from spirula.aliases import Array, FilePath, Label
from spirula.atomic import replacing
from spirula.classifiers.catalogue import find_classifier
from spirula.classify import migration
from spirula.classify.calibration import Constants
from spirula.classify.heads import Head
from spirula.classify.judge import Judge, as_table, from_table
from spirula.classify.report import Report
from spirula.descriptors.base import MAX_SIZE, Descriptor
from spirula.descriptors.catalogue import DescriptorLike
from spirula.descriptors.function import Function
from spirula.descriptors.record import DescriptorRecord, section
from spirula.errors import MissingFileError, StoreError, newer_format

FORMAT_VERSION = 2
_HEADER = "spirula-model"


def make_header(
    descriptor: Descriptor, classifier: str, classes: list[Label], judges: list[Judge], report: Report
) -> dict[str, Any]:
    heads = [
        {
            "classifier": each.head.classifier.spec,
            "weights": each.head.weights,
            "windows": list(each.windows),
            "constants": each.whole.constants._asdict(),
        }
        for each in judges
    ]
    return {
        "format": FORMAT_VERSION,
        "descriptor": descriptor.spec,
        "bands": descriptor.intake.needs,
        "size": judges[0].head.size,
        "classifier": classifier,
        "classes": classes,
        "heads": heads,
        "report": report.as_dict() | {"suspects": []},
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


def write(path: FilePath, header: dict[str, Any], descriptor: Descriptor, judges: list[Judge]) -> None:
    record = DescriptorRecord.of(descriptor)
    arrays = record.arrays | {_HEADER: np.frombuffer(json.dumps(header | {"record": record.fields}).encode(), np.uint8)}
    for number, judge in enumerate(judges):
        arrays |= {f"head{number}/{name}": array for name, array in judge.head.state.items()}
        arrays[f"calibration{number}"] = as_table([judge.whole, *judge.windows.values()])
    with replacing(path) as file:
        np.savez(file, allow_pickle=False, **arrays)


def read(path: FilePath, given: DescriptorLike | None) -> tuple[Descriptor, str, list[Label], list[Judge], Report]:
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
            scores = judge.head.score([np.ones((1, header["size"]), np.float32)])
            if not judge.whole.probabilities(scores).shape[1] == len(set(header["classes"])) == len(judge.whole.usual):
                raise ValueError("the classes do not match")
        return descriptor, header["classifier"], header["classes"], judges, Report.from_dict(header["report"])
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
    classifier = find_classifier(stored["classifier"])
    head = Head(classifier, stored["weights"], state, descriptor.parts, descriptor.metric, header["size"])
    whole, *windows = from_table(arrays[f"calibration{number}"], Constants(**stored["constants"]))
    return Judge(head, whole, dict(zip(stored["windows"], windows, strict=True)))


def _damaged(path: FilePath) -> StoreError:
    return StoreError(f"{path}: the model is damaged; restore it, or train it again")
