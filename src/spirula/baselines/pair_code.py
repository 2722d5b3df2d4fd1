"""The joint code of two 8-bit patterns that does not change when both turn together.

Both are turned by the shift that makes the first one largest; among equal shifts, by the one that makes the second
largest. The code is 59 × riu2(first) + u2(turned second): 590 bins, of which 492 can occur.

After Qi, Xiao, Guo and Zhang, ECCV 2012. The rule for equal shifts is ours: taking the smallest is not invariant.
"""

from functools import cache

import numpy as np

from spirula.aliases import Array
from spirula.descriptors.mappings import bin_names, byte_table
from spirula.descriptors.naming import product

PAIR_BINS = 590


def pair_names(first: str, second: str) -> list[str]:
    """The names of the bins, from a word for each of the two patterns."""
    return product(first, bin_names("riu2", 8), second, bin_names("u2", 8))


@cache
def pair_table() -> Array:
    """Indexed by the first pattern, then the second."""
    codes, shifts = np.arange(256)[:, np.newaxis], np.arange(8)
    turns = (codes >> shifts | codes << 8 - shifts) & 255
    largest = (turns[:, np.newaxis] << 8 | turns).max(axis=2)
    return np.asarray(59 * byte_table("riu2").astype(np.uint16)[codes] + byte_table("u2")[largest & 255], np.uint16)
