"""Bags of SIFT and LBP features, compared by histogram intersection.

``sift-lbp-patch`` follows each keypoint's SIFT vector with the 64 ``u2`` labels of LBP(8, 1) in the 8 × 8 patch round
it, both at unit length, and counts the nearest of `words` k-means centres.

``sift-lbp-image`` has two vocabularies: a `share` of the words for SIFT vectors, and the rest for the ``u2`` histograms
of 16 × 16 blocks, 8 pixels apart. Its two histograms sum to `share` and to the rest.

After Yuan, Yu, Qin and Wan, ICIP 2011, and Yu, Qin, Wan and Zhang, Neurocomputing 120, 2013. The scaling, the blocks
and the share are our choices. An image is brought to 8 bits and to at most 1,024 pixels a side. One without keypoints
has zeros for them.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import cv2
import numpy as np

from spirula.aliases import Array, ImageSource, Label, Metric
from spirula.baselines.learning import Learner
from spirula.baselines.words import SAMPLES, learn_words, unit_rows, word_frequencies
from spirula.descriptors.lbp import Circle
from spirula.descriptors.naming import numbered
from spirula.images.eight_bit import grey_bytes, shrunk
from spirula.kernels.counting import count_codes

_LONGEST_SIDE = 1024
_STEP = 8
_LABELS = Circle(mapping="u2")


def intersection(first: Array, second: Array) -> float:
    """Return the histogram intersection as a distance: the larger of the two sums, minus what the two share."""
    return float(np.abs(first - second).sum() + abs(first.sum() - second.sum())) / 2


@dataclass(frozen=True)
class _Bag(Learner):
    pixel_form = "bytes"
    sees_layout = True
    drift = 0.5  # keypoints come and go with rounding
    words: int = 200

    def __post_init__(self) -> None:
        self.require("words", 2, 100_000)

    @property
    def size(self) -> int:
        return self.words

    @property
    def feature_names(self) -> list[str]:
        return numbered("word", self.words)

    @property
    def metric(self) -> Metric:
        return intersection

    def _prepare(self, image: Array, mask: Array | None) -> tuple[Array, Array | None]:
        grey = shrunk(grey_bytes(image), _LONGEST_SIDE)
        self.require_size(grey, 2 * _STEP + 2, 2 * _STEP + 2)
        return grey, None if mask is None else shrunk(mask.view(np.uint8), _LONGEST_SIDE)


@dataclass(frozen=True)
class SiftLbpPatch(_Bag):
    name = "sift-lbp-patch"

    def fit(self, images: Sequence[ImageSource], labels: Sequence[Label] | None = None) -> Self:
        points = self.collect(images, lambda image: patch_features(*self._prepare(image, None)), SAMPLES)
        return self.with_state({"words": learn_words(points, self.words)})

    def compute(self, image: Array, mask: Array | None) -> Array:
        points = patch_features(*self._prepare(image, mask))
        return word_frequencies(points, self.learnt("words"), self.words)[np.newaxis]


@dataclass(frozen=True)
class SiftLbpImage(_Bag):
    name = "sift-lbp-image"
    share: float = 0.6

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require("share", 1 / self.words, 1 - 1 / self.words)

    @property
    def feature_names(self) -> list[str]:
        return numbered("sift_word", self._vocabulary_sizes[0]) + numbered("lbp_word", self._vocabulary_sizes[1])

    @property
    def _vocabulary_sizes(self) -> tuple[int, int]:
        """The sizes of the SIFT vocabulary and of the LBP one."""
        return round(self.share * self.words), self.words - round(self.share * self.words)

    def fit(self, images: Sequence[ImageSource], labels: Sequence[Label] | None = None) -> Self:
        sift = self.collect(images, lambda image: _keypoints(*self._prepare(image, None))[1], SAMPLES)
        lbp = self.collect(images, lambda image: block_histograms(*self._prepare(image, None)), SAMPLES)
        return self.with_state(
            {"sift": learn_words(sift, self._vocabulary_sizes[0]), "lbp": learn_words(lbp, self._vocabulary_sizes[1])}
        )

    def compute(self, image: Array, mask: Array | None) -> Array:
        grey, covered = self._prepare(image, mask)
        sift = word_frequencies(_keypoints(grey, covered)[1], self.learnt("sift"), self._vocabulary_sizes[0])
        lbp = word_frequencies(block_histograms(grey, covered), self.learnt("lbp"), self._vocabulary_sizes[1])
        return np.concatenate([self.share * sift, (1 - self.share) * lbp])[np.newaxis]


def patch_features(grey: Array, covered: Array | None) -> Array:
    """Return a row for each keypoint whose patch fits in the image: its SIFT vector, then its 64 LBP labels."""
    positions, sift = _keypoints(grey, covered)
    patches = np.lib.stride_tricks.sliding_window_view(_LABELS.codes(grey)[0], (8, 8))
    corners = positions - 5  # half a patch up and left, and 1 more for the border that has no codes
    inside = ((corners >= 0) & (corners < patches.shape[:2])).all(axis=1)
    return np.hstack([sift[inside], unit_rows(patches[*corners[inside].T].reshape(-1, 64).astype(np.float32))])


def block_histograms(grey: Array, covered: Array | None) -> Array:
    """Return the LBP histogram of each 16 × 16 block. With a mask, only blocks whose centres it covers are kept."""
    labels = _LABELS.codes(grey)
    rows, columns = (np.arange(0, side + 1, _STEP) for side in labels.shape[1:])
    counts = np.zeros((1, len(rows) - 1, len(columns) - 1, _LABELS.size), np.uint32)
    count_codes(labels, None, 0, rows, columns, counts)
    strips = counts[0, :-1] + counts[0, 1:]
    histograms = ((strips[:, :-1] + strips[:, 1:]) / (2 * _STEP) ** 2).astype(np.float32)
    if covered is not None:
        histograms = histograms[covered[np.ix_(rows[1:-1], columns[1:-1])] > 0]
    return histograms.reshape(-1, _LABELS.size)


def _keypoints(grey: Array, covered: Array | None) -> tuple[Array, Array]:
    """Return the (row, column) of each SIFT keypoint, and its vector at unit length."""
    points, vectors = cv2.SIFT.create().detectAndCompute(grey, covered)
    positions = np.rint([point.pt[::-1] for point in points]).astype(np.int64).reshape(-1, 2)
    return positions, unit_rows(vectors) if points else np.empty((0, 128), np.float32)
