"""Bring the contents of an older model file to the present format. The values here are history: never change them."""

from typing import Any

import numpy as np

from spirula.aliases import Array
from spirula.descriptors.record import fields_of_format_1


def from_format_1(header: dict[str, Any], arrays: dict[str, Array]) -> None:
    """Add, in place, the constants that the release which wrote format 1 had in its code."""
    header["record"] = fields_of_format_1(header["descriptor"], band_counts=(1, 3))
    for number, head in enumerate(header["heads"]):
        head["constants"] = {"rivals": 3, "lead": 0.8, "usual_sharpness": 7.0, "doubt": 0.1}
        if head["classifier"].startswith("lrc"):
            arrays[f"head{number}/pooling"] = np.array([2.0, 1e-7])
