"""Keep memory allocation quick, and refuse work that cannot fit in memory."""

import ctypes
import os
import platform
from functools import cache

import numpy as np

from spirula.errors import OptionError

_KEPT_BLOCK = 30 << 20  # bytes
_TRIM_THRESHOLD, _MMAP_THRESHOLD = -1, -3  # glibc's numbers for these two parameters of `mallopt`


@cache
def keep_freed_blocks() -> None:
    """Make glibc reuse large freed blocks instead of returning them to the system.

    Otherwise every temporary image faults in fresh pages, which doubles the time of some descriptors. glibc reuses
    blocks up to the size of the largest one freed so far (see mallopt(3)), so it is enough to allocate and free one
    large array. That changes nothing which any other large array would not change.
    """
    np.empty(_KEPT_BLOCK, np.uint8)


@cache
def keep_freed_blocks_in_worker() -> None:
    """Do what `keep_freed_blocks` does, in a Dask worker.

    Dask sets an environment variable that stops glibc from adjusting its thresholds, so they must be set directly.
    """
    if "MALLOC_TRIM_THRESHOLD_" in os.environ and platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).mallopt(_MMAP_THRESHOLD, _KEPT_BLOCK)
        ctypes.CDLL(None).mallopt(_TRIM_THRESHOLD, 2 * _KEPT_BLOCK)


def require_memory(rows: int, size: int) -> None:
    """Raise an error if a float32 matrix of `rows` × `size` is larger than the installed memory."""
    remedy = "use fewer images or a shorter descriptor, such as one with mapping=u2"
    require_bytes(4 * rows * size, f"{rows:,} vectors of {size:,} values", remedy)


def require_bytes(needed: int, purpose: str, remedy: str) -> None:
    """Raise an error if `needed` bytes exceed the installed memory, before the system kills the process for it."""
    if not hasattr(os, "sysconf"):  # Windows does not overcommit, so NumPy's own error comes in time
        return
    installed = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    if needed > installed:
        raise OptionError(
            f"{purpose} need {needed / 1e9:,.0f} GB, and this machine has {installed / 1e9:,.0f}: {remedy}"
        )
