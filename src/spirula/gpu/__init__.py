"""The LBP family, `texture` and distances on an NVIDIA GPU. Nothing here but `check_device` is imported without one."""

import os
from importlib.util import find_spec

from spirula.errors import SpirulaError, missing_extra, unknown_choice


def check_device(device: str) -> str:
    """A GPU that is absent is an error: work never falls back to the processor."""
    if device not in ("cpu", "cuda"):
        raise unknown_choice("device", device, ["cpu", "cuda"])
    if device == "cuda" and os.environ.get("NUMBA_ENABLE_CUDASIM") != "1":
        if find_spec("numba_cuda") is None:
            raise missing_extra("the device cuda", "gpu")
        from numba import cuda

        if not cuda.is_available():
            raise SpirulaError("no CUDA GPU was found: check its driver with nvidia-smi, or use the device cpu")
    return device
