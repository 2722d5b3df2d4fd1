"""A nearest-neighbour detector: the distance from the nearest of some good feature vectors, after whitening."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from spirula.aliases import Array

_BATCH = 1024  # vectors at a time, so that their distances stay in the processor's cache


class Prototypes(NamedTuple):
    """A small set of good feature vectors. Throughout this module, feature vectors are the columns of a matrix.

    Where good vectors are sparse, as those at an edge are, distances from a prototype are scaled down.
    """

    whitening: Array  # an affine map, whose last column is the offset
    terms: Array  # a row for each prototype, whose product with (x, 1, |x|²) is the scaled squared distance from x
    owners: Array  # the group that each prototype came from

    @classmethod
    def fit(cls, samples: Sequence[Array], owners: Sequence[int], count: int, ridge: float, noise: float) -> Self:
        """Choose up to `count` prototypes from the feature vectors of some tiles, whose groups are `owners`.

        Before whitening, each variance is raised by the share `ridge` of their mean, and by the square of `noise`.
        """
        features = np.hstack(samples)
        own = np.repeat(owners, [each.shape[1] for each in samples])
        mean = features.mean(axis=1, keepdims=True, dtype=np.float64)
        eigenvalues, axes = np.linalg.eigh((features - mean) @ (features - mean).T / features.shape[1])
        matrix = (axes / np.sqrt(eigenvalues.clip(0) + ridge * eigenvalues.mean() + noise**2)).T
        whitening = np.hstack([matrix, -matrix @ mean], dtype=np.float32)
        points = _expanded(whitening, features)
        chosen = _spread_out(points, count)
        found = cls(whitening, _terms(points[:, chosen]), own[chosen])
        # Each prototype's scale comes from the distances of the good vectors that are nearest to it. Vectors of its own
        # group are left out, since they are more like it than those of a new image will be.
        squares = found.terms @ points
        if len(set(owners)) > 1:
            squares[found.owners[:, np.newaxis] == own] = np.inf
        nearest, least = squares.argmin(axis=0), squares.min(axis=0).clip(0)
        nearest, least = nearest[np.isfinite(least)], least[np.isfinite(least)]
        usual = max(float(np.median(least)), 1.0)
        local_scales = (np.bincount(nearest, least, len(chosen)) + 2 * usual) / (
            np.bincount(nearest, None, len(chosen)) + 2
        )
        divisors = np.maximum(local_scales / usual, 1) ** 0.5
        return found._replace(terms=found.terms / divisors[:, np.newaxis].astype(np.float32))

    @classmethod
    def from_arrays(cls, arrays: dict[str, Array]) -> Self:
        found = cls(**arrays)
        if found.terms.shape != (len(found.owners), len(found.whitening) + 2) or not len(found.owners):
            raise ValueError("the prototypes do not match")
        return found

    def distances(self, features: Array, held_out_group: int | None = None) -> Array:
        """Return each position's distance from its nearest prototype, for an array of shape (features, rows, columns).

        The prototypes of `held_out_group` are left out, unless there are no others.
        """
        terms = self.terms
        if held_out_group is not None and (self.owners != held_out_group).any():
            terms = terms[self.owners != held_out_group]
        points = _expanded(self.whitening, features.reshape(len(features), -1))
        least = np.empty(points.shape[1], np.float32)
        for first in range(0, len(least), _BATCH):
            (terms @ points[:, first : first + _BATCH]).min(axis=0, out=least[first : first + _BATCH])
        return np.asarray(np.sqrt(np.maximum(least, 0)).reshape(features.shape[1:]))


def _expanded(whitening: Array, features: Array) -> Array:
    """Return the column (x, 1, |x|²) for each whitened vector x."""
    points = np.empty((len(whitening) + 2, features.shape[1]), np.float32)
    np.matmul(whitening[:, :-1], features, out=points[:-2])
    points[:-2] += whitening[:, -1:]
    points[-2] = 1
    points[-1] = np.einsum("ij,ij->j", points[:-2], points[:-2])
    return points


def _terms(points: Array) -> Array:
    """Return the row (−2p, |p|², 1) for each expanded point p. Its product with an expanded x is |x − p|²."""
    return np.ascontiguousarray(np.vstack([-2 * points[:-2], points[-1], points[-2]]).T)


def _spread_out(points: Array, count: int) -> Array:
    """Return the indices of `count` points that cover the set, so that rare appearances are kept.

    As in k-means++, each is drawn at random, here in proportion to the fourth power of its distance from those before.
    """
    random = np.random.default_rng(0)
    chosen = [int(points[-1].argmin())]  # the nearest to the mean
    squares = np.full(points.shape[1], np.inf, np.float32)
    for _ in range(min(count, points.shape[1]) - 1):
        np.minimum(squares, (_terms(points[:, chosen[-1:]]) @ points)[0], out=squares)
        chances = np.cumsum(np.square(squares), dtype=np.float64)
        chosen.append(int(np.searchsorted(chances, random.random() * chances[-1])))
    return np.array(chosen)
