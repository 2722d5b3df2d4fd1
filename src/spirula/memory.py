"""Refuse work whose vectors cannot fit in memory, before the system kills the process for it."""

import os

from spirula.errors import OptionError


def require_memory(rows: int, size: int) -> None:
    if not hasattr(os, "sysconf"):  # Windows does not overcommit, so NumPy's own error comes in time
        return
    needed, installed = 4 * rows * size, os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    if needed > installed:
        raise OptionError(
            f"{rows:,} vectors of {size:,} values need {needed / 1e9:,.0f} GB, and this machine has "
            f"{installed / 1e9:,.0f}: use fewer images or a shorter descriptor, such as one with mapping=u2"
        )
