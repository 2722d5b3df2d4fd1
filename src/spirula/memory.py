"""Get along with the system's memory."""

import ctypes
import os
import platform
from functools import cache

import numpy as np

from spirula.errors import OptionError

_KEPT_BLOCK = 30 << 20
_TRIM_THRESHOLD, _MMAP_THRESHOLD = -1, -3


@cache
def keep_freed_blocks() -> None:
    """Make glibc reuse freed blocks. Otherwise every temporary image faults in fresh pages, which doubles some times.

    It does so for blocks up to the largest yet freed, so this only does what any large array would. See mallopt(3).
    """
    np.empty(_KEPT_BLOCK, np.uint8)


@cache
def keep_freed_blocks_in_worker() -> None:
    """Dask fixes glibc's limits for its workers by a variable, which `keep_freed_blocks` cannot move."""
    if "MALLOC_TRIM_THRESHOLD_" in os.environ and platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).mallopt(_MMAP_THRESHOLD, _KEPT_BLOCK)
        ctypes.CDLL(None).mallopt(_TRIM_THRESHOLD, 2 * _KEPT_BLOCK)


def require_memory(rows: int, size: int) -> None:
    remedy = "use fewer images or a shorter descriptor, such as one with mapping=u2"
    require_bytes(4 * rows * size, f"{rows:,} vectors of {size:,} values", remedy)


def require_bytes(needed: int, purpose: str, remedy: str) -> None:
    """Refuse what cannot fit, before the system kills the process for it."""
    if not hasattr(os, "sysconf"):  # Windows does not overcommit, so NumPy's own error comes in time
        return
    installed = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    if needed > installed:
        raise OptionError(
            f"{purpose} need {needed / 1e9:,.0f} GB, and this machine has {installed / 1e9:,.0f}: {remedy}"
        )
