"""The LBP family, `texture` and distances on an NVIDIA GPU. The submodules are imported only when one is used."""

import os
from importlib.util import find_spec

from spirula.errors import SpirulaError, missing_extra, unknown_choice


def check_device(device: str) -> str:
    """Return `device` if it can be used. A missing GPU is an error, so that work never falls back to the CPU unseen."""
    if device not in ("cpu", "cuda"):
        raise unknown_choice("device", device, ["cpu", "cuda"])
    if device == "cuda" and os.environ.get("NUMBA_ENABLE_CUDASIM") != "1":
        if find_spec("numba_cuda") is None:
            raise missing_extra("the device cuda", "gpu")
        from numba import cuda

        if not cuda.is_available():
            raise SpirulaError("no CUDA GPU was found: check its driver with nvidia-smi, or use the device cpu")
    return device
