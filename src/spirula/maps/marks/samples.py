"""A weighted sample of the marked pixels, which is all that a model keeps of its images.

It holds their features but not their places, so no picture can be rebuilt from a model's file.
"""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from spirula.aliases import Array

FARTHEST = 32  # pixels: a greater depth is not measured

# A class that covers more is likelier, but a rare one must still be found. These were chosen on NASA's micrographs.
_AREA_POWER, _LEAST_SHARE = 0.75, 0.03


class Samples(NamedTuple):
    """Each array has a row for each pixel, in the order of the keys."""

    features: Array
    labels: Array
    keys: Array  # a hash of the page and the place, by which a pixel is known when it is marked again
    weights: Array  # the marked pixels that the row stands for
    pages: Array  # each one's fingerprint
    rounds: Array  # 0 for the first marks, and one more for each `add`
    strokes: Array  # the same number for the pixels of one connected mark
    halves: Array  # which end of its mark the pixel lies in
    depths: Array  # the distance to a border between two marked classes
    is_full: Array  # whether nearly all of the pixel's tile is marked

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        """Of two rows for one pixel, the later one stays."""
        rows = cls(*(np.concatenate(each[::-1]) for each in zip(*parts, strict=True)))
        return rows.take(np.unique(rows.keys, return_index=True)[1])

    def take(self, rows: Array | slice) -> Self:
        return type(self)(*(each[rows] for each in self))

    @property
    def is_dense(self) -> bool:
        """Whether most come from full label images, which show the classes' borders and their real areas."""
        return bool(np.average(self.is_full, weights=self.weights) > 0.5)

    def importance(self) -> Array:
        """How much each row counts in learning. They sum to 1.

        Within a class, each set of marks counts as the root of its area, so a correction is heard among full labels.
        """
        sets = np.unique(
            self.pages + (self.rounds.astype(np.uint64) << 16) + self.labels.astype(np.uint64), return_inverse=True
        )[1]
        within = self.weights / np.sqrt(np.bincount(sets, self.weights))[sets]
        areas = np.bincount(self.labels, self.weights)
        shares = areas**_AREA_POWER if self.is_dense else np.sign(areas)
        shares = np.maximum(shares / shares.sum(), _LEAST_SHARE)
        found = within * shares[self.labels] / np.bincount(self.labels, within)[self.labels]
        return np.asarray(found / found.sum())

    def thinned(self, count: int) -> Self:
        """At most `count` rows, by priority sampling (Duffield, Lund and Thorup, JACM 54(6), 2007)."""
        if len(self.keys) <= count:
            return self
        # A rare class keeps more than its share, because its rows are drawn more often in learning.
        importance = self.importance()
        importance /= np.sqrt(np.bincount(self.labels, importance))[self.labels]
        priorities = importance / (((self.keys & np.uint64(2**32 - 1)) + 1) / 2**32)
        threshold = np.partition(priorities, -count - 1)[-count - 1]
        weights = self.weights * np.maximum(threshold / importance, 1)
        return self._replace(weights=weights.astype(np.float32)).take(priorities > threshold)


class Marked(NamedTuple):
    """The samples for both kinds of labeller."""

    pixels: Samples  # with the features of the pyramid
    nodes: Samples  # with those of texture, for each step: first a node's own, then pooled more widely
