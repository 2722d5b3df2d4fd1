"""Linear discriminant analysis. Leading axes hold independent problems, which are solved together."""

from typing import NamedTuple, Self

import numpy as np

from spirula.aliases import Array


class Moments(NamedTuple):
    counts: Array  # (classes,)
    means: Array  # (classes, features)
    covariance: Array  # (features, features), within the classes

    @classmethod
    def of(cls, features: Array, labels: Array, classes: int) -> Self:
        """From rows of features. A row with a negative label is left out."""
        return cls.from_products(products(features, labels, classes), classes)

    @classmethod
    def from_products(cls, summed: Array, classes: int) -> Self:
        counts = np.diagonal(summed, 0, -2, -1)[..., -classes:]
        sums = summed[..., -classes:, :-classes]
        means = sums / np.maximum(counts, 1e-9)[..., np.newaxis]
        scatter = summed[..., :-classes, :-classes] - means.mT @ sums
        return cls(counts, means, scatter / np.maximum(counts.sum(axis=-1), 1e-9)[..., np.newaxis, np.newaxis])

    def shrunk(self, share: float, floor: Array | float) -> Self:
        """With each variance raised by a `share` of itself and by `floor`, so that the covariance can be inverted."""
        covariance, diagonal = self.covariance.copy(), np.arange(self.covariance.shape[-1])
        covariance[..., diagonal, diagonal] += share * np.abs(covariance[..., diagonal, diagonal]) + floor
        return self._replace(covariance=covariance)


class Discriminant(NamedTuple):
    """Its scores are log likelihoods, up to a term that all the classes share."""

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
        """The features, and then the classes, lie along the first axis."""
        scores = self.weights @ features.reshape(len(features), -1)
        scores += self.biases[:, np.newaxis]
        return np.asarray(scores.reshape(-1, *features.shape[1:]))


def products(features: Array, labels: Array, classes: int, kind: type = np.float64) -> Array:
    """The summed products of the features and the classes' indicators. They may be added up, and hold all moments."""
    rows: Array = np.concatenate([features, labels[..., np.newaxis] == np.arange(classes)], axis=-1, dtype=kind)
    rows[labels < 0] = 0
    return np.asarray(rows.mT @ rows)


def variance_floor(features: Array) -> Array:
    """For rows of features: a variance too small to matter, which stands in where a flat area has none."""
    return np.asarray(1e-4 * features.var(axis=0, dtype=np.float64) + 1e-9)
