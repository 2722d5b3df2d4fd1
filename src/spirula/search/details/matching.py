"""The geometric check: which points of a query lie in an image as they lie in the query."""

from typing import NamedTuple

import numpy as np

from spirula.aliases import Array
from spirula.kernels.point_matches import find_consensus, match_codes
from spirula.search.details.points import Points

_FARTHEST, _SPREAD = 38, 24  # bits, between two codes
_WEIGHTS = np.exp(-((np.arange(_FARTHEST + 1, dtype=np.float32) / _SPREAD) ** 2))
_TRIES = 60


class Consensus(NamedTuple):
    weight: float  # a perfect match adds 1
    own: Array  # the places of the matched points in the query
    other: Array  # and in the image


def consensus(query: Points, image: Points, slack: float) -> Consensus:
    """`slack` is the share by which distances may differ, as they do between two views of a scene."""
    found = np.empty((len(query.codes), 3), np.int32)
    found = found[: match_codes(query.codes, image.codes, _FARTHEST, found)]
    rows, columns, distances = found[found[:, 2].argsort(kind="stable")].T
    own, other, agrees = query.places[rows], image.places[columns], np.empty(len(found), bool)
    weight = find_consensus(own, other, _WEIGHTS[distances], _TRIES, slack, agrees)
    return Consensus(weight, own[agrees], other[agrees])
