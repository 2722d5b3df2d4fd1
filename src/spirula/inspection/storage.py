"""Convert an inspector's state to the contents of its file, and back.

The file calls the detectors' scales "levels", and the distribution of peaks "tail".
"""

from dataclasses import asdict
from typing import Any

import numpy as np

from spirula.aliases import Array
from spirula.dense.channels import Channels
from spirula.descriptors.intake import InputSpec
from spirula.descriptors.record import section
from spirula.inspection.heat import Detectors, HeatModel
from spirula.inspection.network import NetworkDetectors
from spirula.inspection.peak_distribution import PeakDistribution
from spirula.inspection.reading import SurfaceReader
from spirula.inspection.scales import Scales
from spirula.inspection.surface import SurfaceDetectors
from spirula.inspection.tiles import Sample, Tile
from spirula.inspection.training import InspectorState

KINDS: dict[str, type[Detectors]] = {each.name: each for each in (SurfaceDetectors, NetworkDetectors)}


def pack(state: InspectorState) -> tuple[dict[str, Any], dict[str, Array]]:
    """Return the header and the arrays for an inspector's file."""
    detectors = state.heat_model.detectors
    samples = [*state.samples, *state.bad]
    header = {
        "descriptor": detectors.name,
        "intake": state.reader.intake.as_dict(),
        "channels": asdict(state.reader.channels),
        "span": state.reader.span,
        "tail": [state.distribution.location, state.distribution.scale, state.distribution.area],
        "samples": [[tile.box, tile.image_shape, image, group] for tile, image, group in samples],
        "good": len(state.samples),
    }
    sections = {"detectors": detectors.as_arrays(), "levels": state.heat_model.scales._asdict()}
    for number, (tile, _, _) in enumerate(samples):
        sections[f"sample{number}"] = {"values": tile.values.astype(np.float16), "usable": tile.usable}
    arrays = {f"{name}/{key}": array for name, own in sections.items() for key, array in own.items()}
    return header, arrays | {"scores": state.distribution.scores, "images": state.images}


def unpack(header: dict[str, Any], arrays: dict[str, Array]) -> InspectorState:
    reader = SurfaceReader(InputSpec.from_dict(header["intake"]), Channels(**header["channels"]), header["span"])
    detectors = KINDS[header["descriptor"]].from_arrays(section(arrays, "detectors"))
    heat_model = HeatModel(detectors, Scales(**section(arrays, "levels")))
    heat_model.check()
    samples = []
    for number, (box, shape, image, group) in enumerate(header["samples"]):
        tile = Tile(
            arrays[f"sample{number}/values"].astype(np.float32),
            arrays[f"sample{number}/usable"],
            tuple(box),
            tuple(shape),
        )
        tile.check()
        samples.append(Sample(tile, image, group))
    location, scale, area = map(float, header["tail"])
    distribution = PeakDistribution(location, scale, area, arrays["scores"])
    good = header["good"]
    return InspectorState(
        reader, heat_model, distribution, samples[:good], samples[good:], arrays["images"].reshape(-1, 2)
    )
