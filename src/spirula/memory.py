"""Get along with the system's memory."""

import ctypes
import os
import platform

import numpy as np

from spirula.errors import OptionError

_KEPT_BLOCK = 30 << 20
_TRIM_THRESHOLD, _MMAP_THRESHOLD = -1, -3


def keep_freed_blocks() -> None:
    """Make glibc reuse freed blocks. Otherwise every temporary image faults in fresh pages, which doubles some times.

    It does so for blocks up to the largest yet freed, unless a variable fixes its limits, as Dask does for its
    workers. See mallopt(3).
    """
    np.empty(_KEPT_BLOCK, np.uint8)
    if "MALLOC_TRIM_THRESHOLD_" in os.environ and platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).mallopt(_MMAP_THRESHOLD, _KEPT_BLOCK)
        ctypes.CDLL(None).mallopt(_TRIM_THRESHOLD, 2 * _KEPT_BLOCK)


def require_memory(rows: int, size: int) -> None:
    """Refuse vectors that cannot fit, before the system kills the process for them."""
    if not hasattr(os, "sysconf"):  # Windows does not overcommit, so NumPy's own error comes in time
        return
    needed, installed = 4 * rows * size, os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    if needed > installed:
        raise OptionError(
            f"{rows:,} vectors of {size:,} values need {needed / 1e9:,.0f} GB, and this machine has "
            f"{installed / 1e9:,.0f}: use fewer images or a shorter descriptor, such as one with mapping=u2"
        )
