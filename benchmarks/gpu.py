"""Verify the GPU code on a card, then time it beside one processor core.

pip install -e ".[gpu,test]" && python benchmarks/gpu.py
"""

from measuring import picture, row, seconds

# isort: split
import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np
from numba import config, cuda

import spirula

if __name__ == "__main__":
    if config.ENABLE_CUDASIM or not cuda.is_available():
        sys.exit("this needs a CUDA GPU")
    subprocess.run([sys.executable, "-m", "pytest", Path(__file__).parents[1] / "tests/test_gpu.py"], check=True)
    row("descriptor", "images", "from", "gigapixels a second", "times one core")
    for spec, shape, count in (("lbp", (2048, 2048), 256), ("s4lbp", (2048, 2048), 256), ("texture", (480, 640), 1024)):
        stack = np.stack([picture(*shape)] * count)
        one_core = seconds(partial(spirula.describe, stack[:8], spec, jobs=1))[0] * count / 8
        for place, images in (("the card", cuda.to_device(stack)), ("the host", stack)):
            [taken] = seconds(partial(spirula.describe, images, spec, device="cuda"), budget=2)
            row(spec, f"{count} × {shape}", place, stack.size / taken / 1e9, one_core / taken)
    database = np.random.default_rng(0).random((200_000, 1024), np.float32)
    for metric in ("l1", "l2", "canberra", "chi2"):
        search = partial(spirula.nearest, database[:256], metric=metric, jobs=1)
        card, core = seconds(partial(search, cuda.to_device(database), device="cuda"), partial(search, database))
        row(f"nearest, {metric}", "256 × 200,000", "the card", "", core / card)
