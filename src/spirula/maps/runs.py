"""The runs of equal labels along a map's rows. Neighbours mostly agree, so runs are far fewer than pixels."""

from typing import NamedTuple

import numpy as np

from spirula.aliases import Array


class Runs(NamedTuple):
    starts: Array  # positions in the flattened array, in order
    lengths: Array
    values: Array


def find_runs(values: Array) -> Runs:
    """Return the runs of a 2-D array. A run never continues into the next row.

    >>> find_runs(np.array([[7, 7, 2], [2, 2, 2]])).lengths.tolist()
    [2, 1, 3]
    """
    is_start = np.ones(values.shape, bool)
    np.not_equal(values[:, 1:], values[:, :-1], out=is_start[:, 1:])
    starts = np.flatnonzero(is_start)
    return Runs(starts, np.diff(starts, append=values.size), values.ravel()[starts])
