"""A weighted sample of the marked pixels, which is all that a model keeps of its images.

It holds their features but not their coordinates, so no picture can be rebuilt from a model's file.
"""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from spirula.aliases import Array

FARTHEST = 32  # pixels: the greatest distance to a border that is measured

# A class's prior grows with its area, but more slowly, and has a floor, so that a rare class is still found. These were
# chosen on NASA's micrographs.
_AREA_POWER, _LEAST_SHARE = 0.75, 0.03


class Samples(NamedTuple):
    """Each array has a row for each sampled pixel. The names of the fields are those in a model's file."""

    features: Array
    labels: Array  # the index of the class
    keys: Array  # a hash of the page and the coordinates, by which a pixel is recognised when it is marked again
    weights: Array  # the number of marked pixels that the row stands for
    pages: Array  # the fingerprint of the page
    rounds: Array  # 0 for the first marks, and one more for each `add`
    strokes: Array  # a number that the pixels of one connected mark share
    halves: Array  # a boolean that says in which half of its mark the pixel lies
    depths: Array  # the distance to a border between two marked classes
    is_full: Array  # whether nearly all of the pixel's tile is marked

    @classmethod
    def concatenated(cls, parts: Sequence[Self]) -> Self:
        return cls(*(np.concatenate(arrays) for arrays in zip(*parts, strict=True)))

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        """Concatenate some samples and sort them by key. Where two parts have the same pixel, the later one wins."""
        rows = cls.concatenated(parts[::-1])
        return rows.take(np.unique(rows.keys, return_index=True)[1])

    def take(self, rows: Array | slice) -> Self:
        return type(self)(*(each[rows] for each in self))

    @property
    def is_dense(self) -> bool:
        """Whether most of the weight comes from full label images, which show the classes' borders and true areas."""
        return bool(np.average(self.is_full, weights=self.weights) > 0.5)

    def importance(self) -> Array:
        """Return each row's weight in training. The weights sum to 1.

        Within a class, the marks of one page and one round count as the square root of their area. That keeps a small
        correction from being drowned by full label images.
        """
        set_keys = self.pages + (self.rounds.astype(np.uint64) << 16) + self.labels.astype(np.uint64)
        _, sets = np.unique(set_keys, return_inverse=True)
        within = self.weights / np.sqrt(np.bincount(sets, self.weights))[sets]
        areas = np.bincount(self.labels, self.weights)
        # Strokes say nothing of the classes' areas, so then all the classes are equally likely.
        shares = areas**_AREA_POWER if self.is_dense else np.sign(areas)
        shares = np.maximum(shares / shares.sum(), _LEAST_SHARE)
        found = within * shares[self.labels] / np.bincount(self.labels, within)[self.labels]
        return np.asarray(found / found.sum())

    def thinned(self, count: int) -> Self:
        """Keep at most `count` rows, reweighted, by priority sampling (Duffield, Lund and Thorup, JACM 54(6), 2007)."""
        if len(self.keys) <= count:
            return self
        # A rare class keeps more than its share, because its rows are drawn more often in training.
        importance = self.importance()
        importance /= np.sqrt(np.bincount(self.labels, importance))[self.labels]
        uniform = ((self.keys & np.uint64(2**32 - 1)) + 1) / 2**32  # The keys are hashes, and serve as random numbers.
        priorities = importance / uniform
        threshold = np.partition(priorities, -count - 1)[-count - 1]
        weights = self.weights * np.maximum(threshold / importance, 1)
        return self._replace(weights=weights.astype(np.float32)).take(priorities > threshold)


class TrainingSamples(NamedTuple):
    """The samples for both kinds of labeller."""

    pixels: Samples  # with the features of the pyramid, for `Structure`
    nodes: Samples  # with those for `Textures`: for each step, a node's own, and then those pooled more widely
