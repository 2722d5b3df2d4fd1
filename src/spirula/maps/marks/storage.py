"""The state of a `PixelModel`, and its form in a file."""

from collections.abc import Mapping
from dataclasses import asdict
from typing import Any, NamedTuple

import numpy as np

from spirula.aliases import Array
from spirula.annotations import Legend
from spirula.dense.channels import Channels
from spirula.dense.pages import PageReader
from spirula.descriptors.intake import InputSpec
from spirula.descriptors.record import section
from spirula.maps.marks.features import STEPS
from spirula.maps.marks.methods import Labeller, Method, Structure, Textures
from spirula.maps.marks.samples import Samples, TrainingSamples
from spirula.maps.structure import pyramid
from spirula.maps.structure.labeller import StructureLabeller
from spirula.maps.texture.cells import feature_count
from spirula.maps.texture.labeller import TextureLabeller


class ModelState(NamedTuple):
    legend: Legend
    reader: PageReader
    training: TrainingSamples
    method: Method
    labeller: Labeller


def pack(state: ModelState) -> tuple[dict[str, Any], dict[str, Array]]:
    """Return the header and the arrays of a model's file."""
    header = asdict(state.legend) | {
        "intake": state.reader.intake.as_dict(),
        "channels": asdict(state.reader.channels),
    }
    header["structure" if isinstance(state.method, Structure) else "textures"] = state.method._asdict()
    sections = {name: samples._asdict() for name, samples in state.training._asdict().items()}
    sections["labeller"] = state.labeller.as_arrays()
    return header, {f"{name}/{key}": array for name, arrays in sections.items() for key, array in arrays.items()}


def unpack(header: Mapping[str, Any], arrays: dict[str, Array]) -> ModelState:
    """Rebuild the state from the results of `pack`. It raises some exception if they are damaged."""
    colors = [None if color is None else (color[0], color[1], color[2]) for color in header["colors"]]
    legend = Legend(header["classes"], header["values"], colors)
    channels = Channels(**header["channels"])
    reader = PageReader(InputSpec.from_dict(header["intake"]), channels)
    training = TrainingSamples(*(Samples(**section(arrays, name)) for name in TrainingSamples._fields))
    method: Method
    labeller: Labeller
    if "structure" in header:
        method = Structure(**header["structure"])
        labeller = StructureLabeller.from_arrays(channels, section(arrays, "labeller"))
    else:
        method = Textures(**header["textures"])
        labeller = TextureLabeller.from_arrays(channels, method.step, section(arrays, "labeller"))
    state = ModelState(legend, reader, training, method, labeller)
    _check(state)
    return state


def _check(state: ModelState) -> None:
    """Raise an error if the arrays do not fit together, so that it comes on loading and not on the first image."""
    legend, channels = state.legend, state.reader.channels
    sizes = sum(pyramid.level_sizes(channels)), 2 * len(STEPS) * feature_count(channels)
    for samples, size in zip(state.training, sizes, strict=True):
        if samples.features.shape[1] != size or len({len(each) for each in samples}) > 1:
            raise ValueError("the samples do not match")
        if not np.isin(samples.labels, range(len(legend.classes))).all():
            raise ValueError("the samples have other classes")
    if not state.labeller.class_count == len(set(legend.classes)) == len(legend.values) == len(legend.colors):
        raise ValueError("the classes do not match")
    one_sample = state.method.samples(state.training).take(slice(1))
    state.labeller.predict(state.method.inputs(one_sample))
