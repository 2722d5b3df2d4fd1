"""Vocabularies of visual words."""

import warnings

import numpy as np

from spirula.aliases import Array

SAMPLES = 100_000
_BATCH = 4096


def learn_words(points: Array, count: int) -> Array:
    """Return the centres of a seeded k-means: `count` of them, or fewer if there are too few points."""
    from sklearn.cluster import MiniBatchKMeans

    means = MiniBatchKMeans(
        min(count, len(points)), init="random", batch_size=_BATCH, max_iter=10, n_init=1, random_state=0
    )
    with warnings.catch_warnings(action="ignore"):  # scikit-learn warns of duplicate points
        return np.asarray(means.fit(points).cluster_centers_, np.float32)


def nearest_words(points: Array, words: Array) -> Array:
    """Return the index of each point's nearest word, which is the w that maximises p·w − |w|² / 2."""
    halves = np.vecdot(words, words) / 2
    batches = np.array_split(points, len(points) // _BATCH + 1)
    return np.concatenate([(batch @ words.T - halves).argmax(axis=1) for batch in batches])


def word_frequencies(points: Array, words: Array, count: int) -> Array:
    """Return the fraction of the points that is nearest to each word, or zeros if there are no points."""
    return np.asarray(np.bincount(nearest_words(points, words), minlength=count) / max(len(points), 1), np.float32)


def unit_rows(rows: Array) -> Array:
    return np.asarray(rows / np.maximum(np.sqrt(np.vecdot(rows, rows)), 1e-12)[..., np.newaxis])
