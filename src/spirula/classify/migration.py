"""Convert the contents of an older model file to the present format.

The values here are those of earlier releases, and must never change.
"""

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


def _calibration(sharpness: float, threshold: float, max_novelty: float, *baseline: float) -> list[float]:
    """Return a row for `Calibration.from_row`, from a row of format 1.

    In that format every class had a spread of 1 and no tolerance, unevenness had no weight, and nothing was a mixture.
    """
    count = len(baseline)
    by_class = [*baseline, *[0] * count, *[1] * count, *[-1e9] * count]
    return [sharpness, max_novelty, 0, *by_class, threshold, np.inf]
