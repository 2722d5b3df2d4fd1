"""Get along with the system's memory."""

import os

import numpy as np

from spirula.errors import OptionError


def keep_freed_blocks() -> None:
    """Free one large block, untouched. glibc then reuses smaller ones instead of handing each back to the system.

    Otherwise every temporary image faults in fresh pages, which doubles the time of `texture`. See mallopt(3).
    """
    np.empty(30 << 20, np.uint8)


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
