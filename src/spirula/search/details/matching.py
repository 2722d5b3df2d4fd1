"""Geometric verification: find the points of a query that have the same arrangement in an image."""

from typing import NamedTuple

import numpy as np

from spirula.aliases import Array
from spirula.kernels.point_matches import find_consensus, match_codes
from spirula.search.details.points import Points

# Two codes match up to the first Hamming distance. The second is the width of the Gaussian that weighs a match.
_MOST_DISTANCE, _SPREAD = 38, 24
_WEIGHTS = np.exp(-((np.arange(_MOST_DISTANCE + 1, dtype=np.float32) / _SPREAD) ** 2))
_TRIES = 60  # this many of the best matches are each tried as a hypothesis


class Consensus(NamedTuple):
    """The inliers: the heaviest set of matches that agree on one rotation, scale and shift."""

    weight: float  # the sum of their weights, to which two equal codes add 1
    own: Array  # their frames in the query
    other: Array  # their frames in the image


def consensus(query: Points, image: Points, slack: float) -> Consensus:
    """Match the points, and keep the inliers.

    `slack` is the fraction by which distances between points may differ, as they do between two views of a scene.
    """
    found = np.empty((len(query.codes), 3), np.int32)
    found = found[: match_codes(query.codes, image.codes, _MOST_DISTANCE, found)]
    rows, columns, distances = found[found[:, 2].argsort(kind="stable")].T
    own, other = query.frames[rows], image.frames[columns]
    agrees = np.empty(len(found), bool)
    weight = find_consensus(own, other, _WEIGHTS[distances], _TRIES, slack, agrees)
    return Consensus(weight, own[agrees], other[agrees])
