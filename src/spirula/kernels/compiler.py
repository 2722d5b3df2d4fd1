"""Compile a loop with Numba on first use, and cache it safely on disk.

Numba keeps one unlocked cache index per function name, so processes that compile variants of one function at
once can load each other's code. It also misses edits to helpers in other files. Here every variant has a name
of its own, made from its argument types and from all the kernels' sources.
"""

import hashlib
import logging
import threading
from collections.abc import Callable
from functools import cache
from pathlib import Path
from types import FunctionType
from typing import Any, cast

import numba
import numpy as np
from numba.core.runtime import rtsys
from numba.extending import register_jitable

log = logging.getLogger(__name__)
_compiling = threading.Lock()


def is_compiling() -> bool:
    """Return whether some thread is compiling a kernel just now, or loading one from the cache."""
    return _compiling.locked()


class Kernel:
    """A function that is compiled once per combination of argument types, and runs without the GIL.

    Only parameters whose names start with ``out`` may be written to. The other arrays are typed read-only, so
    that one variant serves writable and read-only input.
    """

    _packages: tuple[str, ...] = ("kernels",)  # whose sources may go into the compiled code

    def __init__(self, function: Callable[..., Any], source: str = "", fastmath: tuple[str, ...] = ()) -> None:
        self.function = function
        self._source = source
        self._options: dict[str, Any] = {"nogil": True, "error_model": "numpy", "fastmath": set(fastmath)}
        self._variants: dict[tuple[object, ...], Callable[..., Any]] = {}

    def __call__(self, *arguments: Any) -> Any:
        key = tuple([value.dtype if type(value) is np.ndarray else type(value) for value in arguments])
        variant = self._variants.get(key)
        if variant is None:
            variant = self._add_variant(key, arguments)
        return variant(*arguments)

    def _add_variant(self, key: tuple[object, ...], arguments: tuple[Any, ...]) -> Callable[..., Any]:
        with _compiling:
            if key not in self._variants:
                self._variants[key] = self._compile(arguments)
        return self._variants[key]

    def _signature(self, arguments: tuple[Any, ...]) -> tuple[Any, ...]:
        return tuple(map(_numba_type, self.function.__code__.co_varnames, arguments, strict=False))

    def _jit(self, *signature: Any, cache: bool = False) -> Any:
        return numba.njit(*signature, cache=cache, no_cfunc_wrapper=True, **self._options)

    def _compile(self, arguments: tuple[Any, ...]) -> Any:
        original = self.function
        signature = self._signature(arguments)
        identity = f"{_sources_digest(self._packages)} {self._source} {signature}"
        function = FunctionType(original.__code__, original.__globals__)
        function.__qualname__ = f"{original.__name__}_{hashlib.sha256(identity.encode()).hexdigest()[:20]}"
        try:
            return self._load_or_compile(function, signature)
        except Exception as problem:  # a read-only home or a full disk; a real fault recurs on the next line
            log.debug("compiling %s without a cache: %s", original.__name__, problem)
            return self._jit(signature)(function)

    def _load_or_compile(self, function: FunctionType, signature: tuple[Any, ...]) -> Any:
        dispatcher = self._jit(cache=True)(function)
        if not any(Path(dispatcher.stats.cache_path).glob(f"*{function.__qualname__}*.nbi")):
            _announce()
        elif _load_directly(dispatcher, signature):
            return dispatcher
        try:
            dispatcher.compile(signature)
        except Exception:
            dispatcher.recompile()  # empties a damaged cache entry
            dispatcher.compile(signature)
        dispatcher.disable_compile()
        return dispatcher


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Decorate a loop whose arithmetic runs exactly as written."""
    return cast(Function, Kernel(function))


def fused_kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Decorate a loop that may fuse a multiplication with an addition."""
    return cast(Function, Kernel(function, fastmath=("contract",)))


def summing_kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Decorate a loop whose floating-point sums may be reordered, which lets them vectorise."""
    return cast(Function, Kernel(function, fastmath=("contract", "reassoc", "nsz")))


def helper[Function: Callable[..., Any]](function: Function) -> Function:
    """Decorate a function that kernels call."""
    return cast(Function, register_jitable(error_model="numpy", forceinline=True)(function))


def generated_kernel(source: str, name: str, namespace: dict[str, Any]) -> Kernel:
    """The function `name` that `source` defines. Numba files its cache under this module."""
    scope = {**namespace, "__name__": __name__}
    exec(compile(source, __file__, "exec"), scope)
    return Kernel(scope[name], source)


def _load_directly(dispatcher: Any, signature: tuple[Any, ...]) -> bool:
    """Load cached code without setting up Numba's compiler, which would be a third of a short command's time.

    This uses two private names. If they change, or the entry is damaged, the usual way takes over.
    """
    try:
        rtsys.initialize(dispatcher.targetctx)
        dispatcher.add_overload(dispatcher._cache._load_overload(signature, dispatcher.targetctx))
    except Exception as problem:
        log.debug("loading a kernel the usual way: %r", problem)
        return False
    dispatcher.disable_compile()
    return True


@cache
def _announce() -> None:
    log.warning("Spirula is compiling for this machine. That takes a few seconds, once.", extra={"routine": True})


def _numba_type(parameter: str, value: Any) -> Any:
    if isinstance(value, np.ndarray):
        element = numba.from_dtype(value.dtype)
        return numba.types.Array(element, value.ndim, "C", readonly=not parameter.startswith("out"))
    return numba.typeof(value)


@cache
def _sources_digest(packages: tuple[str, ...]) -> str:
    sources = sorted(path for package in packages for path in (Path(__file__).parents[1] / package).glob("*.py"))
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()
