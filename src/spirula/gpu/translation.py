"""Compile the CPU's own per-pixel functions for the GPU, so that their logic is written once."""

from collections.abc import Callable
from functools import cache
from types import FunctionType
from typing import Any, cast

import numpy as np
from numba import config, cuda, typeof

from spirula.kernels import arithmetic
from spirula.kernels.compiler import Kernel


def _add(left: Any, right: Any) -> Any:
    return type(left)(left + type(left)(right))


def _subtract(left: Any, right: Any) -> Any:
    return type(left)(left - type(left)(right))


def _simulated_multiply(left: Any, right: Any) -> Any:
    return type(left)(left * type(left)(right))


def _multiply(left: Any, right: Any) -> Any:
    """Multiply, and round as the CPU does. The GPU would fuse a plain product of floats with the next addition."""
    if isinstance(left, np.float32):
        return cuda.libdevice.fmul_rn(left, np.float32(right))
    if isinstance(left, np.float64):
        return cuda.libdevice.dmul_rn(left, np.float64(right))
    return type(left)(left * type(left)(right))


def _not_negative(value: Any) -> Any:
    return value >= type(value)(0)


def _count_ones(value: Any) -> Any:
    return cuda.popc(np.uint64(value))


def _simulated_count_ones(value: Any) -> int:
    return int(value).bit_count()


# The functions of `kernels.arithmetic` emit LLVM code for the CPU. These take their place, by each one's id.
_ARITHMETIC: dict[int, Callable[..., Any]] = {
    id(arithmetic.add): _add,
    id(arithmetic.subtract): _subtract,
    id(arithmetic.multiply): _simulated_multiply if config.ENABLE_CUDASIM else _multiply,
    id(arithmetic.not_negative): _not_negative,
    id(arithmetic.count_ones): _simulated_count_ones if config.ENABLE_CUDASIM else _count_ones,
}


def as_row(*values: Any) -> Any:
    """Return the values as a tuple, which stays in registers and which the CPU's functions can index like an array."""
    return values


class CudaKernel(Kernel):
    """A CUDA kernel, which is cached on disk as the CPU's are."""

    _packages = ("kernels", "descriptors", "gpu")

    def variant(self, arguments: tuple[Any, ...]) -> Any:
        """Return the kernel as compiled for the types of these arguments."""
        if config.ENABLE_CUDASIM:
            return cuda.jit(self.function)
        key = tuple([getattr(value, "_numba_type_", type(value)) for value in arguments])
        return self._variants[key] if key in self._variants else self._add_variant(key, arguments)

    def _signature(self, arguments: tuple[Any, ...]) -> tuple[Any, ...]:
        return tuple(map(typeof, arguments))

    def _jit(self, *signature: Any, cache: bool = False) -> Any:
        return cuda.jit(*signature, cache=cache)


def cuda_kernel(function: Callable[..., None], source: str = "") -> CudaKernel:
    """Decorate a CUDA kernel. It may call plain functions, the CPU's helpers, and its kernels on short slices.

    A generated function needs its `source`, so that the disk cache can tell it from others of the same name.
    """
    return CudaKernel(_translated(function), source)


@cache
def _device_function(function: Callable[..., Any]) -> Any:
    if config.ENABLE_CUDASIM and "cuda" not in function.__code__.co_names:
        return _translated(function)  # Decorated, it would have the simulator search its globals at every call.
    return cuda.jit(device=True)(_translated(function))


def _translated[Function: Callable[..., Any]](function: Function) -> Function:
    """Return a copy of `function` in which each of Spirula's functions that it calls is a CUDA device function."""
    scope = {**function.__globals__, "cuda": cuda}
    for name in function.__code__.co_names:
        called = _ARITHMETIC.get(id(scope.get(name)), scope.get(name))
        called = called.function if isinstance(called, Kernel) else called
        if isinstance(called, FunctionType) and called.__module__.startswith("spirula."):
            scope[name] = _device_function(called)
    return cast(Function, FunctionType(function.__code__, scope, function.__name__))
