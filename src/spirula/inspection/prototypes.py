"""How far a place lies from the nearest of some good ones, in whitened features."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from spirula.aliases import Array

_RUN = 1024  # places at a time, so that their distances stay in the processor's cache


class Prototypes(NamedTuple):
    """Places are columns. A prototype in a sparse part of the features, such as at an edge, has a wider reach."""

    whitening: Array  # its last column is added
    terms: Array  # a row for each prototype, whose product with (x, 1, |x|²) is the squared distance over the reach
    owners: Array  # the group that each came from

    @classmethod
    def fit(cls, samples: Sequence[Array], owners: Sequence[int], count: int, ridge: float, noise: float) -> Self:
        """From the places of some tiles. Variances are raised by a share `ridge` of their mean, and by `noise`."""
        features, own = np.hstack(samples), np.repeat(owners, [each.shape[1] for each in samples])
        mean = features.mean(axis=1, keepdims=True, dtype=np.float64)
        powers, axes = np.linalg.eigh((features - mean) @ (features - mean).T / features.shape[1])
        matrix = (axes / np.sqrt(powers.clip(0) + ridge * powers.mean() + noise**2)).T
        whitening = np.hstack([matrix, -matrix @ mean], dtype=np.float32)
        points = _expanded(whitening, features)
        chosen = _spread_out(points, count)
        found = cls(whitening, _terms(points[:, chosen]), own[chosen])
        # A place must not vouch for itself, nor for its neighbours in the same picture.
        squares = found.terms @ points
        if len(set(owners)) > 1:
            squares[found.owners[:, np.newaxis] == own] = np.inf
        nearest, least = squares.argmin(axis=0), squares.min(axis=0).clip(0)
        nearest, least = nearest[np.isfinite(least)], least[np.isfinite(least)]
        usual = max(float(np.median(least)), 1.0)
        reaches = (np.bincount(nearest, least, len(chosen)) + 2 * usual) / (np.bincount(nearest, None, len(chosen)) + 2)
        return found._replace(
            terms=found.terms / (np.maximum(reaches / usual, 1) ** _POWER)[:, np.newaxis].astype(np.float32)
        )

    @classmethod
    def from_arrays(cls, arrays: dict[str, Array]) -> Self:
        found = cls(**arrays)
        if found.terms.shape != (len(found.owners), len(found.whitening) + 2) or not len(found.owners):
            raise ValueError("the prototypes do not match")
        return found

    def distances(self, features: Array, without: int | None = None) -> Array:
        """For planes of features. The prototypes of the group `without` are left out, unless there are no others."""
        terms = self.terms if without is None or (self.owners == without).all() else self.terms[self.owners != without]
        points = _expanded(self.whitening, features.reshape(len(features), -1))
        least = np.empty(points.shape[1], np.float32)
        for first in range(0, len(least), _RUN):
            (terms @ points[:, first : first + _RUN]).min(axis=0, out=least[first : first + _RUN])
        return np.asarray(np.sqrt(np.maximum(least, 0)).reshape(features.shape[1:]))


_POWER = 0.5


def _expanded(whitening: Array, features: Array) -> Array:
    points = np.empty((len(whitening) + 2, features.shape[1]), np.float32)
    np.matmul(whitening[:, :-1], features, out=points[:-2])
    points[:-2] += whitening[:, -1:]
    points[-2], points[-1] = 1, np.einsum("ij,ij->j", points[:-2], points[:-2])
    return points


def _terms(points: Array) -> Array:
    return np.ascontiguousarray(np.vstack([-2 * points[:-2], points[-1], points[-2]]).T)


def _spread_out(points: Array, count: int) -> Array:
    """Each is drawn with a chance that grows steeply with its distance from those before, so rare looks are kept."""
    random, chosen = np.random.default_rng(0), [int(points[-1].argmin())]
    squares = np.full(points.shape[1], np.inf, np.float32)
    for _ in range(min(count, points.shape[1]) - 1):
        np.minimum(squares, (_terms(points[:, chosen[-1:]]) @ points)[0], out=squares)
        chances = np.cumsum(np.square(squares), dtype=np.float64)
        chosen.append(int(np.searchsorted(chances, random.random() * chances[-1])))
    return np.array(chosen)
