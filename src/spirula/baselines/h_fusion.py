"""H-fusion: the H-descriptor in seven colour spaces, each reduced by PCA.

The spaces are RGB, HSV, YIQ, YCbCr, oRGB, I1I2I3 and DCS, whose axes are the Fisher discriminants of the training
pixels. Each channel's possible range becomes 0 to 255. Each reduced vector is standardised to mean 0 and deviation 1.

After Banerji, Sinha and Liu, Neurocomputing 117, 2013, up to their supervised Fisher step. The number of components
and the mapping of ranges are our choices. Zeros stand for DCS where there are no labels, and for the components that
too few training images leave undefined.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import cv2
import numpy as np

from spirula.aliases import Array, ImageSource, Label
from spirula.baselines.h_descriptor import HDescriptor
from spirula.baselines.learning import Learner
from spirula.descriptors.naming import numbered, product
from spirula.images.eight_bit import rgb_bytes

_LUMA = (0.299, 0.587, 0.114)
_LINEAR_SPACES = np.array(
    [
        [_LUMA, (0.596, -0.274, -0.322), (0.211, -0.523, 0.312)],  # YIQ
        [_LUMA, (-0.169, -0.331, 0.5), (0.5, -0.419, -0.081)],  # YCbCr
        [_LUMA, (0.5, 0.5, -1), (0.866, -0.866, 0)],  # oRGB
        [(1, 1, 1), (1, 0, -1), (-1, 2, -1)],  # I1I2I3
    ]
)
_SPACES = ("rgb", "hsv", "yiq", "ycbcr", "orgb", "i1i2i3", "dcs")
_PIXELS = 100_000
_H = HDescriptor()


@dataclass(frozen=True)
class HFusion(Learner):
    name = "h-fusion"
    pixel_form = "bytes"
    sees_layout = True
    drift = 0.2  # rounding in a colour space changes codes
    components: int = 256

    def __post_init__(self) -> None:
        self.require("components", 2, _H.size)

    @property
    def size(self) -> int:
        return len(_SPACES) * self.components

    @property
    def feature_names(self) -> list[str]:
        return product(_SPACES, numbered("pc", self.components))

    def fit(self, images: Sequence[ImageSource], labels: Sequence[Label] | None = None) -> Self:
        from sklearn.decomposition import PCA

        spaces = _LINEAR_SPACES
        if labels is not None and len(set(labels)) > 1:
            spaces = np.concatenate([spaces, [self._discriminant_axes(images, labels)]])
        raw = self.collect(images, lambda image: _descriptors(image, None, spaces)[np.newaxis]).swapaxes(0, 1)
        count = min(self.components, raw.shape[1] - 1)
        if count < 2 or not raw.std(axis=1).any(axis=1).all():
            raise self.nothing_to_learn()
        axes = np.stack([PCA(count, svd_solver="full").fit(each).components_ for each in raw])
        return self.with_state({"spaces": spaces, "means": raw.mean(axis=1), "axes": axes})

    def compute(self, image: Array, mask: Array | None) -> Array:
        centred = _descriptors(image, mask, self.learnt("spaces")) - self.learnt("means")
        reduced = (self.learnt("axes") @ centred[..., np.newaxis])[..., 0]
        reduced -= reduced.mean(axis=1, keepdims=True)
        vector = np.zeros((len(_SPACES), self.components), np.float32)
        vector[: len(reduced), : reduced.shape[1]] = reduced / np.maximum(reduced.std(axis=1, keepdims=True), 1e-12)
        return vector.reshape(1, -1)

    def _discriminant_axes(self, images: Sequence[ImageSource], labels: Sequence[Label]) -> Array:
        """Return the axes of the colour space DCS: the Fisher discriminants of the training pixels, the best first."""
        from scipy.linalg import eigh

        names = list(dict.fromkeys(labels))
        members = ([image for image, label in zip(images, labels, strict=True) if label == name] for name in names)
        pixels = [self.collect(each, _pixels, _PIXELS // len(names)).T for each in members]
        between = np.cov(np.transpose([each.mean(axis=1) for each in pixels]))
        within = np.mean([np.cov(each, ddof=0) for each in pixels], axis=0) + 1e-3 * np.eye(3)
        return np.asarray(eigh(between, within)[1].T[::-1])


def _pixels(image: Array) -> Array:
    return rgb_bytes(image).reshape(-1, 3)


def _descriptors(image: Array, mask: Array | None, spaces: Array) -> Array:
    return np.vstack([_H.compute(each, mask) for each in color_spaces(rgb_bytes(image), spaces)])


def color_spaces(rgb: Array, linear: Array) -> Iterator[Array]:
    """Yield the image as bytes in RGB, in HSV, and in each space that a matrix of `linear` defines."""
    yield rgb
    yield cv2.cvtColor(rgb, cv2.COLOR_RGB2HSV_FULL)
    for matrix in linear:
        scaled = matrix / np.abs(matrix).sum(axis=1, keepdims=True)
        yield cv2.transform(rgb, np.c_[scaled, -255 * np.minimum(scaled, 0).sum(axis=1)])
