"""Linear discriminant analysis. Leading axes hold independent problems, which are solved together."""

from typing import NamedTuple, Self

import numpy as np

from spirula.aliases import Array


class Moments(NamedTuple):
    """All that the analysis needs to know of some labelled rows."""

    counts: Array  # (classes,)
    means: Array  # (classes, features)
    covariance: Array  # (features, features), pooled within the classes

    @classmethod
    def of(cls, features: Array, labels: Array, classes: int) -> Self:
        """Compute the moments of rows of features. A row with a negative label is left out."""
        return cls.from_products(products(features, labels, classes), classes)

    @classmethod
    def from_products(cls, summed: Array, classes: int) -> Self:
        """Compute the moments from the result of `products`, or from a sum of such results."""
        counts = np.diagonal(summed, 0, -2, -1)[..., -classes:]
        sums = summed[..., -classes:, :-classes]
        means = sums / np.maximum(counts, 1e-9)[..., np.newaxis]
        scatter = summed[..., :-classes, :-classes] - means.mT @ sums
        return cls(counts, means, scatter / np.maximum(counts.sum(axis=-1), 1e-9)[..., np.newaxis, np.newaxis])

    def shrunk(self, share: float, floor: Array | float) -> Self:
        """Return a copy with each variance raised by a `share` of itself and by `floor`, to make it invertible."""
        covariance = self.covariance.copy()
        diagonal = np.arange(self.covariance.shape[-1])
        covariance[..., diagonal, diagonal] += share * np.abs(covariance[..., diagonal, diagonal]) + floor
        return self._replace(covariance=covariance)


class Discriminant(NamedTuple):
    """A linear classifier. Its scores are log likelihoods, up to a term that all the classes share."""

    weights: Array  # (classes, features)
    biases: Array

    @classmethod
    def fit(cls, moments: Moments) -> Self:
        counts, means, covariance = moments
        present = (counts > 0)[..., np.newaxis]
        centre = (means * present).sum(axis=-2, keepdims=True) / np.maximum(present.sum(axis=-2, keepdims=True), 1)
        offsets = (means - centre) * present
        weights = np.linalg.solve(covariance, offsets.mT).mT
        return cls(weights.astype(np.float32), -np.vecdot(weights, centre + offsets / 2).astype(np.float32))

    def scores(self, features: Array) -> Array:
        """Return the scores, with the classes along the first axis, where `features` has the features."""
        scores = self.weights @ features.reshape(len(features), -1)
        scores += self.biases[:, np.newaxis]
        return np.asarray(scores.reshape(-1, *features.shape[1:]))


def products(features: Array, labels: Array, classes: int, dtype: type = np.float64) -> Array:
    """Return XᵀX, where each row of X is a row of features followed by its one-hot label.

    That matrix holds all the `Moments`, and those of several sets of rows can simply be added.
    """
    rows: Array = np.concatenate([features, labels[..., np.newaxis] == np.arange(classes)], axis=-1, dtype=dtype)
    rows[labels < 0] = 0
    return np.asarray(rows.mT @ rows)


def variance_floor(features: Array) -> Array:
    """Return a tiny variance for each column of features, to stand in where a flat area has none."""
    return np.asarray(1e-4 * features.var(axis=0, dtype=np.float64) + 1e-9)
