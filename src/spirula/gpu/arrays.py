"""Arrays that are on the GPU already, such as those of CuPy and PyTorch."""

from typing import Any

from numba import config, cuda

from spirula.errors import OptionError
from spirula.images.arrays import LUMA_BY_TYPE, is_on_gpu

type DeviceArray = Any  # Numba's array in the GPU's memory


def as_device_array(array: Any) -> DeviceArray:
    """Return Numba's view of an array of CuPy or PyTorch, which must be fit for the kernels. Nothing is copied."""
    view = _view(array)
    if view.dtype not in LUMA_BY_TYPE or not view.flags["C_CONTIGUOUS"]:
        raise OptionError("an array on the GPU must be contiguous, and uint8, uint16, uint32, float32 or float64")
    return view


def to_host(array: Any) -> Any:
    """Copy an array from the GPU to the host, whatever its dtype. Return anything else as it is."""
    return _view(array).copy_to_host() if is_on_gpu(array) else array


def _view(array: Any) -> DeviceArray:
    view = array if hasattr(array, "copy_to_host") else cuda.as_cuda_array(array)
    if not config.ENABLE_CUDASIM:
        _require_current_device(array)
    # The library that made the array may still be writing to it on a stream of its own. PyTorch does not say which
    # stream that is, so wait for them all.
    cuda.synchronize()
    return view


def _require_current_device(array: Any) -> None:
    ours = cuda.get_current_device().id
    device = getattr(array, "device", None)
    theirs = getattr(device, "id", getattr(device, "index", None))  # CuPy's name, then PyTorch's
    if isinstance(theirs, int) and theirs != ours:
        raise OptionError(f"the array is on GPU {theirs}, and Spirula works on GPU {ours}: move it there")


def flat(array: DeviceArray) -> DeviceArray:
    return array.reshape(array.size)
