"""A complex Gabor filter: a plane wave under a Gaussian envelope, with scikit-image's size and scale.

The wave is separable into a row filter and a column filter. So is an envelope that is round or aligned with an axis,
and the cost of filtering then grows with the kernel's width and not with its area. Any other envelope is the sum of a
few separable terms, which a singular value decomposition finds.

With many terms, convolution by Fourier transform is quicker. But it would spread a NaN, or the rounding error of a huge
value, over the whole image, so it is used only for images that have neither.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from spirula.aliases import Array
from spirula.kernels.gabor import add_separable

_FEW_TERMS = 2  # up to this many separable terms are quicker than a Fourier transform
_OUTLIER_RATIO = 1000  # a magnitude above this many times the median of the non-zero ones counts as huge
_NEGLIGIBLE = 1e-13  # a term is dropped if its singular value is below this fraction of the largest


def sigma_for(frequency: float, bandwidth: float = 1) -> float:
    """Return the envelope's standard deviation, in pixels, for a half-amplitude bandwidth of `bandwidth` octaves."""
    return math.sqrt(math.log(2) / 2) / math.pi / math.tanh(bandwidth * math.log(2) / 2) / frequency


class _Term(NamedTuple):
    """One separable term of the kernel. Each array holds a real part and then an imaginary one."""

    down: Array
    across: Array
    factor: Array


@dataclass(frozen=True)
class GaborFilter:
    frequency: float  # in cycles per pixel
    theta: float  # the wave's direction in radians: 0 is along a row, and π/2 is down a column
    sigma_along: float
    sigma_across: float
    deviations: float = 3  # the kernel is cut off at this many standard deviations
    phase: float = 0

    @cached_property
    def reach(self) -> tuple[int, int]:
        """How many rows and columns the kernel extends from its centre."""
        sine, cosine = math.sin(self.theta), math.cos(self.theta)
        along, across = self.deviations * self.sigma_along, self.deviations * self.sigma_across
        rows, columns = max(abs(across * cosine), abs(along * sine), 1), max(abs(along * cosine), abs(across * sine), 1)
        return math.ceil(rows), math.ceil(columns)

    def __call__(self, padded: Array) -> tuple[Array, Array]:
        """Return the real and imaginary responses. `padded` is a float image with a border of `reach` added to it."""
        shape = padded.shape[0] - 2 * self.reach[0], padded.shape[1] - 2 * self.reach[1]
        if len(self._terms) > _FEW_TERMS and _is_safe_for_fft(padded):
            import cv2

            real, imaginary = (cv2.filter2D(padded, -1, part, anchor=(0, 0)) for part in self._mirrored_kernel)
            return real[: shape[0], : shape[1]].copy(), imaginary[: shape[0], : shape[1]].copy()
        real, imaginary = np.zeros(shape, padded.dtype), np.zeros(shape, padded.dtype)
        for term in self._terms:
            down, across, factor = (each.astype(padded.dtype) for each in term)
            add_separable(padded, down, across, factor, real, imaginary)
        return real, imaginary

    def _envelope(self, y: Array, x: Array) -> Array:
        sine, cosine = math.sin(self.theta), math.cos(self.theta)
        along, across = (x * cosine + y * sine) / self.sigma_along, (y * cosine - x * sine) / self.sigma_across
        return np.asarray(np.exp(-(along**2 + across**2) / 2) / (2 * np.pi * self.sigma_along * self.sigma_across))

    def _wave(self, y: Array | int, x: Array | int) -> Array:
        return np.asarray(np.exp(2j * np.pi * self.frequency * (x * math.cos(self.theta) + y * math.sin(self.theta))))

    @cached_property
    def _mirrored_kernel(self) -> Array:
        """The full kernel, flipped because OpenCV's `filter2D` correlates and does not convolve."""
        y, x = (np.arange(side, -side - 1, -1) for side in self.reach)
        return _real_and_imaginary(
            self._envelope(y[:, np.newaxis], x) * self._wave(y[:, np.newaxis], x) * np.exp(1j * self.phase)
        )

    @cached_property
    def _terms(self) -> list[_Term]:
        y, x = (np.arange(side + 1) for side in self.reach)
        right, left = (self._envelope(y[:, np.newaxis], each) for each in (x, -x))
        # The envelope is the sum of a part that is even in both x and y and one that is odd in both, so one quadrant
        # defines it. `add_separable` needs Hermitian filters. An odd factor times the wave becomes Hermitian when it is
        # multiplied by i. Doing that to both factors flips the term's sign, which dividing by `unit**2` undoes.
        even, odd = (np.linalg.svd(part, full_matrices=False) for part in (right + left, right - left))
        down, across = self._wave(y, 0), self._wave(0, x)
        return [
            _Term(
                _real_and_imaginary(unit * column * down),
                _real_and_imaginary(unit * row * across),
                _real_and_imaginary(weight * np.exp(1j * self.phase)),
            )
            for unit, part in ((1, even), (1j, odd))
            for column, weight, row in zip(part.U.T, part.S / 2 / unit**2, part.Vh, strict=True)
            if abs(weight) > _NEGLIGIBLE * even.S[0]
        ]


def _real_and_imaginary(values: Array) -> Array:
    return np.array([values.real, values.imag])


def _is_safe_for_fft(image: Array) -> bool:
    """Whether the image is finite and has no huge values. The median is estimated from a sample."""
    sample = np.abs(image[::7, ::7])
    peak = max(float(image.max()), -float(image.min()))
    return bool(math.isfinite(peak) and sample.any() and peak <= _OUTLIER_RATIO * np.median(sample[sample > 0]))
