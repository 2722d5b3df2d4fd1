"""Binarised statistical image features (BSIF).

The grey image is correlated with `bits` filters of `side` × `side` pixels, wrapping round at the borders. Filter i
gives the bit [response > 0], the first filter the top one. Fitting draws 50,000 patches, removes each one's mean,
whitens them on their leading axes and runs FastICA; a filter's largest entry is made positive.

Kannala and Rahtu, ICPR 2012. They learn once, from natural photographs; here the filters come from the training
images, so histograms do not match theirs bin for bin. A response within rounding of 0 counts as 0.
"""

import math
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import cv2
import numpy as np

from spirula.aliases import Array, ImageSource, Label
from spirula.baselines import rings
from spirula.baselines.learning import Learner
from spirula.descriptors.base import Histograms
from spirula.descriptors.histograms import as_frequencies
from spirula.descriptors.naming import binary
from spirula.errors import OptionError
from spirula.images.regions import float_grey

_PATCHES = 50_000


@dataclass(frozen=True)
class Bsif(Learner, Histograms):
    name = "bsif"
    side: int = 11
    bits: int = 10

    def __post_init__(self) -> None:
        self.require("side", 3, 41)
        self.require("bits", 1, min(16, self.side**2 - 1))
        if not self.side % 2:
            raise OptionError(f"bsif: side must be odd, not {self.side}")

    @property
    def size(self) -> int:
        return 1 << self.bits

    @property
    def feature_names(self) -> list[str]:
        return binary(range(self.size), self.bits)

    def fit(self, images: Sequence[ImageSource], labels: Sequence[Label] | None = None) -> Self:
        from sklearn.decomposition import FastICA

        per_image = math.ceil(_PATCHES / max(len(images), 1))
        patches = self.collect(images, lambda image: self._patches(image, per_image)).astype(float)
        patches -= patches.mean(axis=1, keepdims=True)
        variances, axes = (each[..., -self.bits :] for each in np.linalg.eigh(patches.T @ patches / len(patches)))
        if variances[0] <= 1e-9 * variances[-1]:
            raise self.nothing_to_learn()
        whitening = (axes / np.sqrt(variances)).T
        # FastICA does not converge on nearly Gaussian patches. They have no best rotation, so any result will do.
        with warnings.catch_warnings(action="ignore"):
            filters = FastICA(whiten=False, random_state=0).fit(patches @ whitening.T).components_ @ whitening
        filters *= np.sign(np.take_along_axis(filters, np.abs(filters).argmax(axis=1, keepdims=True), 1))
        return self.with_state({"filters": filters.reshape(-1, self.side, self.side).astype(np.float32)})

    def compute(self, image: Array, mask: Array | None) -> Array:
        self.require_size(image, self.side, self.side)
        reach = self.side // 2
        grey = float_grey(image)
        padded = np.pad(grey - grey.mean(), reach, "wrap")
        codes = np.zeros(grey.shape, np.uint16)
        rounding = 4e-6 * np.abs(grey).max()
        for weights in self.learnt("filters"):
            responses = cv2.filter2D(padded, -1, weights)[reach:-reach, reach:-reach]
            codes <<= 1
            codes |= responses > rounding * np.abs(weights).sum()
        return as_frequencies(rings.count(codes, mask, 0, (1, self.size), lambda strip: strip[np.newaxis], self))

    def _patches(self, image: Array, count: int) -> Array:
        self.require_size(image, self.side, self.side)
        windows = np.lib.stride_tricks.sliding_window_view(float_grey(image), (self.side, self.side))
        rows, columns = np.random.default_rng(0).integers(windows.shape[:2], size=(count, 2)).T
        return np.asarray(windows[rows, columns]).reshape(count, -1)
