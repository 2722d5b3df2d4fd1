"""An inspector's form in a file."""

from dataclasses import asdict
from typing import Any

import numpy as np

from spirula.aliases import Array
from spirula.dense.channels import Channels
from spirula.descriptors.intake import Intake
from spirula.descriptors.record import section
from spirula.inspection.learning import Detectors, Eye
from spirula.inspection.levels import Levels
from spirula.inspection.network import NetworkDetectors
from spirula.inspection.reading import SurfaceReader
from spirula.inspection.surface import SurfaceDetectors
from spirula.inspection.tail import Tail
from spirula.inspection.tiles import Sample, Tile
from spirula.inspection.training import Learnt

KINDS: dict[str, type[Detectors]] = {each.name: each for each in (SurfaceDetectors, NetworkDetectors)}


def pack(learnt: Learnt) -> tuple[dict[str, Any], dict[str, Array]]:
    """The header and the arrays."""
    detectors, samples = learnt.eye.detectors, [*learnt.samples, *learnt.bad]
    header = {
        "descriptor": detectors.name,
        "intake": learnt.reader.intake.as_dict(),
        "channels": asdict(learnt.reader.channels),
        "span": learnt.reader.span,
        "tail": learnt.tail[:-1],
        "samples": [[tile.box, tile.image_shape, image, group] for tile, image, group in samples],
        "good": len(learnt.samples),
    }
    sections = {"detectors": detectors.as_arrays(), "levels": learnt.eye.levels._asdict()}
    for number, (tile, _, _) in enumerate(samples):
        sections[f"sample{number}"] = {"values": tile.values.astype(np.float16), "usable": tile.usable}
    arrays = {f"{name}/{key}": array for name, own in sections.items() for key, array in own.items()}
    return header, arrays | {"scores": learnt.tail.scores, "images": learnt.images}


def unpack(header: dict[str, Any], arrays: dict[str, Array]) -> Learnt:
    reader = SurfaceReader(Intake.from_dict(header["intake"]), Channels(**header["channels"]), header["span"])
    eye = Eye(
        KINDS[header["descriptor"]].from_arrays(section(arrays, "detectors")), Levels(**section(arrays, "levels"))
    )
    eye.check()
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
    place, width, area = map(float, header["tail"])
    tail, good = Tail(place, width, area, arrays["scores"]), header["good"]
    return Learnt(reader, eye, tail, samples[:good], samples[good:], arrays["images"].reshape(-1, 2))
