"""All that a model of marks holds, and its form in a file."""

from dataclasses import asdict
from typing import Any, NamedTuple

import numpy as np

from spirula.aliases import Array
from spirula.annotations import Legend
from spirula.dense.channels import Channels
from spirula.dense.pages import PageReader
from spirula.descriptors.intake import Intake
from spirula.descriptors.record import section
from spirula.maps.marks.features import STEPS
from spirula.maps.marks.methods import Labeller, Method, Structure, Textures
from spirula.maps.marks.samples import Marked, Samples
from spirula.maps.structure import pyramid
from spirula.maps.structure.labeller import StructureLabeller
from spirula.maps.texture.cells import feature_count
from spirula.maps.texture.labeller import TextureLabeller


class Learnt(NamedTuple):
    legend: Legend
    reader: PageReader
    marked: Marked
    method: Method
    labeller: Labeller


def pack(learnt: Learnt) -> tuple[dict[str, Any], dict[str, Array]]:
    """The header and the arrays."""
    header = asdict(learnt.legend) | {
        "intake": learnt.reader.intake.as_dict(),
        "channels": asdict(learnt.reader.channels),
    }
    header["structure" if isinstance(learnt.method, Structure) else "textures"] = learnt.method._asdict()
    sections = {name: samples._asdict() for name, samples in learnt.marked._asdict().items()}
    sections["labeller"] = learnt.labeller.as_arrays()
    return header, {f"{name}/{key}": array for name, arrays in sections.items() for key, array in arrays.items()}


def unpack(header: dict[str, Any], arrays: dict[str, Array]) -> Learnt:
    colors = [None if color is None else (color[0], color[1], color[2]) for color in header["colors"]]
    legend, channels = Legend(header["classes"], header["values"], colors), Channels(**header["channels"])
    marked = Marked(*(Samples(**section(arrays, name)) for name in Marked._fields))
    reader, state = PageReader(Intake.from_dict(header["intake"]), channels), section(arrays, "labeller")
    if "structure" in header:
        learnt = Learnt(
            legend, reader, marked, Structure(**header["structure"]), StructureLabeller.from_arrays(channels, state)
        )
    else:
        method = Textures(**header["textures"])
        learnt = Learnt(legend, reader, marked, method, TextureLabeller.from_arrays(channels, method.step, state))
    _check(learnt)
    return learnt


def _check(learnt: Learnt) -> None:
    """Arrays that do not fit together fail here, and not on the user's first image."""
    legend, channels = learnt.legend, learnt.reader.channels
    sizes = sum(pyramid.level_sizes(channels)), 2 * len(STEPS) * feature_count(channels)
    for samples, size in zip(learnt.marked, sizes, strict=True):
        if samples.features.shape[1] != size or len({len(each) for each in samples}) > 1:
            raise ValueError("the samples do not match")
        if not np.isin(samples.labels, range(len(legend.classes))).all():
            raise ValueError("the samples have other classes")
    if not learnt.labeller.class_count == len(set(legend.classes)) == len(legend.values) == len(legend.colors):
        raise ValueError("the classes do not match")
    learnt.labeller.predict(learnt.method.inputs(learnt.method.samples(learnt.marked).take(slice(1))))
