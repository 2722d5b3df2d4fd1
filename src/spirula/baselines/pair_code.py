"""The joint code of two 8-bit patterns, which does not change when both are rotated together.

Both are rotated by the shift that makes the first one largest. If several shifts do, it is the one that makes the
second largest. The code is 59 × riu2(first) + u2(rotated second): 590 bins, of which 492 can occur.

After Qi, Xiao, Guo and Zhang, ECCV 2012. The rule for ties is ours, since taking the smallest shift is not invariant.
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
    """Return the joint code of every pair, as a 256 × 256 table indexed by the first pattern and then the second."""
    codes, shifts = np.arange(256)[:, np.newaxis], np.arange(8)
    rotations = (codes >> shifts | codes << 8 - shifts) & 255
    largest = (rotations[:, np.newaxis] << 8 | rotations).max(axis=2)
    return np.asarray(59 * byte_table("riu2").astype(np.uint16)[codes] + byte_table("u2")[largest & 255], np.uint16)
