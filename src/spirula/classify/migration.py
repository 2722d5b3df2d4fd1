"""Bring the contents of an older model file to the present format. The values here are history: never change them."""

from typing import Any

import numpy as np

from spirula.aliases import Array
from spirula.descriptors.record import fields_of_format_1


def from_format_1(header: dict[str, Any], arrays: dict[str, Array]) -> None:
    """Add, in place, the constants that the release which wrote format 1 had in its code."""
    header["record"] = fields_of_format_1(header["descriptor"], band_counts=(1, 3))
    header["report"]["by_class"] = []
    rates = [header["report"]["false_alarms"] or 0.05]  # at a rate of 0, the threshold is infinite
    for number, head in enumerate(header["heads"]):
        constants = {
            "rivals": 3,
            "lead": 0.8,
            "usual_sharpness": 7.0,
            "doubt": 0.1,
            "flatness": None,
            "window_margin": 0,
        }
        head |= {"sizes": [0], "constants": constants | {"rates": rates, "mixture_rate": rates[0]}}
        arrays[f"calibration{number}"] = np.array([_calibration(*row) for row in arrays[f"calibration{number}"]])
        if head["classifier"].startswith("lrc"):
            arrays[f"head{number}/pooling"] = np.array([2.0, 1e-7])


def _calibration(sharpness: float, threshold: float, strangest: float, *usual: float) -> list[float]:
    """Every class had a spread of 1 and no tolerance, unevenness had no weight, and nothing was a mixture."""
    return [
        sharpness,
        strangest,
        0,
        *usual,
        *[0] * len(usual),
        *[1] * len(usual),
        *[-1e9] * len(usual),
        threshold,
        np.inf,
    ]
