"""Learn fine structure from the features of marked pixels, and label every pixel of an image."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np

from spirula.aliases import Array, Box
from spirula.dense.boxes import around, slices
from spirula.dense.channels import Channels, Planes, blur
from spirula.dense.scan import Workers, scan_boxes, with_halo
from spirula.images.conversion import Pixels
from spirula.images.ranges import ValueRange
from spirula.images.raster import Raster
from spirula.kernels.labelling import add_enlarged
from spirula.maps.pieces import Piece
from spirula.maps.probabilities import as_bytes, best_of, empty_piece, softmax
from spirula.maps.structure import pyramid
from spirula.maps.structure.captions import without_captions
from spirula.maps.structure.exposure import LEVEL, class_histograms, find_gain
from spirula.maps.structure.network import Network

# These were chosen on NASA's micrographs, with their label images and with strokes drawn from those.
_BATCH = 256
_STEPS = 250, 2000  # the fewest and the most steps of training
_EXAMPLES_A_STEP = 24
# The standard deviations of the random changes of exposure with which the examples are augmented.
_GAIN = 0.2  # of the logarithm of the gain
_OFFSET = 0.25  # of the offset, as a share of the mean brightness
_LEAST_POWER = 0.02  # is added to each variance before whitening, so that noise is not amplified

# The two finest levels are processed a few rows at a time, to keep their features small.
_BAND = 128  # rows of the image, for level 1
_STRIP = 8  # rows within a band, for level 0


@dataclass(frozen=True)
class StructureLabeller:
    """A trained network, with what it needs to map an image."""

    channels: Channels
    network: Network  # takes all the features of the levels that it uses
    smoothing: float  # the blur of the probabilities, in pixels
    histograms: Array  # of each class's brightness, for `find_gain`; empty if the network allows for exposure itself

    @classmethod
    def fit(
        cls,
        channels: Channels,
        features: Array,
        labels: Array,
        importance: Array,
        used: Array,
        classes: int,
        smoothing: float,
        is_relative: bool,
    ) -> Self:
        """Train on rows of features, which are drawn in proportion to their `importance`.

        `used` is a mask of the columns to use. With `is_relative`, the examples are augmented with changes of exposure,
        so that the network learns to compare a pixel's brightness with that of its surroundings.
        """
        first_value = sum(pyramid.level_sizes(channels)[:LEVEL])
        brightness = features[:, first_value : first_value + channels.value_count].mean(axis=1)
        histograms = class_histograms(brightness, labels, importance, classes)
        if is_relative:
            histograms = histograms[:0]
        random = np.random.default_rng(0)
        is_value = pyramid.is_value(channels)[used]
        features = features[:, used]
        steps = int(np.clip(len(features) // _EXAMPLES_A_STEP, *_STEPS))
        matrix, origin = _standardisation(features, is_value)
        draws = iter(random.choice(len(features), (steps, _BATCH), p=importance / importance.sum()))
        level = np.abs(origin[is_value]).mean()

        def batch() -> tuple[Array, Array]:
            rows = next(draws)
            examples = features[rows]
            # Half of a batch gets another exposure. The other half teaches what brightness means under the usual one.
            if is_relative:
                gains, offsets = random.standard_normal((2, _BATCH // 2, 1), np.float32)
                gains = np.exp(gains * _GAIN)
                changed = examples[: _BATCH // 2]
                # The features other than values are square roots of differences, which an offset leaves alone.
                changed[:] = np.where(is_value, changed * gains + offsets * (_OFFSET * level), changed * np.sqrt(gains))
            return matrix @ (examples - origin).T, labels[rows]

        network = Network.fit(batch, len(origin), classes, steps).with_standardisation(matrix, origin)
        # The first layer is widened to whole levels, with zeros for the columns that are not used.
        ends = np.cumsum(pyramid.level_sizes(channels))
        width = ends[ends > np.flatnonzero(used)[-1]][0]
        weights = np.zeros((len(network.weights[0]), width), np.float32)
        weights[:, used[: weights.shape[1]]] = network.weights[0]
        return cls(channels, network._replace(weights=[weights, *network.weights[1:]]), smoothing, histograms)

    @classmethod
    def from_arrays(cls, channels: Channels, arrays: dict[str, Array]) -> Self:
        layers = range(sum(name.startswith("weights") for name in arrays))
        network = Network([arrays[f"weights{n}"] for n in layers], [arrays[f"biases{n}"] for n in layers])
        return cls(channels, network, float(arrays["smoothing"]), arrays["histograms"])

    def as_arrays(self) -> dict[str, Array]:
        arrays = {
            f"{name}{n}": each for name, layers in self.network._asdict().items() for n, each in enumerate(layers)
        }
        return arrays | {"smoothing": np.array(self.smoothing), "histograms": self.histograms}

    @property
    def class_count(self) -> int:
        return len(self.network.biases[-1])

    def predict(self, features: Array) -> Array:
        """Return the class index of each row of features."""
        return np.asarray(self.network.scores(features[:, : self.network.weights[0].shape[1]].T).argmax(axis=0))

    def pieces(
        self, raster: Raster, boxes: list[Box], value_range: ValueRange, with_probabilities: bool, workers: Workers
    ) -> Iterator[Piece]:
        """Yield the map of each box, in order."""
        haloed = [with_halo(box, pyramid.HALO + self._margin, raster, pyramid.MULTIPLE) for box in boxes]
        gain = find_gain(self.histograms, raster, boxes, self.channels, value_range) if len(self.histograms) else 1.0
        work = partial(self._piece, value_range, gain, around(boxes), with_probabilities)
        return scan_boxes(raster, haloed, list(zip(boxes, haloed, strict=True)).__getitem__, work, workers, "Mapping")

    @property
    def _margin(self) -> int:
        """The number of pixels that the smoothing reaches."""
        return int(3 * self.smoothing + 0.5)

    def _piece(
        self,
        value_range: ValueRange,
        gain: float,
        frame: Box,
        with_probabilities: bool,
        pixels: Pixels,
        boxes: tuple[Box, Box],
    ) -> Piece:
        """Map one tile. `boxes` are the tile and the tile with its halo, and `frame` bounds all that is mapped."""
        box, haloed = boxes
        core = slices(box, haloed)
        valid = None if pixels.valid is None else pixels.valid[core]
        if valid is not None and not valid.any():
            return empty_piece(box, self.class_count, with_probabilities)
        pixels = without_captions(pixels, value_range, haloed, frame)
        planes = self.channels.planes(pixels, value_range, pyramid.MULTIPLE)
        if gain != 1:
            planes = Planes(*(each / np.float32(gain) for each in planes))
        _, height, width = planes.values.shape
        rows = _widened(core[0], self._margin, 4, height)
        columns = _widened(core[1], self._margin, 4, width)
        probabilities = self._probabilities(planes, rows, columns)
        if self.smoothing:
            probabilities = blur(probabilities, self.smoothing)
        left, top = haloed[:2]
        computed = left + columns.start, top + rows.start, left + columns.stop, top + rows.stop
        probabilities = probabilities[:, *slices(box, computed)]
        labels, confidence = best_of(probabilities, range(self.class_count))
        kept = np.dstack([as_bytes(plane) for plane in probabilities]) if with_probabilities else None
        return Piece(box, labels, as_bytes(confidence), valid, kept)

    def _probabilities(self, planes: Planes, rows: slice, columns: slice) -> Array:
        """Return a plane of probabilities for each class, for some rows and columns of the planes.

        The first layer is linear, so each level's contribution to it is computed at that level's own size and then
        enlarged. That is much quicker than enlarging the features.
        """
        weights = np.split(self.network.weights[0], np.cumsum(pyramid.level_sizes(self.channels))[:-1], axis=1)
        levels = pyramid.coarser_levels(planes, sum(each.size > 0 for each in weights))
        coarse = None
        for level in range(len(levels), 1, -1):
            coarse = _weighted_sums(weights[level], levels[level - 1], coarse, 0, 0)
        finest = pyramid.Level(planes)
        found = np.empty((self.class_count, rows.stop - rows.start, columns.stop - columns.start), np.float32)
        for first in range(rows.start, rows.stop, _BAND):
            last = min(first + _BAND, rows.stop)
            middle = None  # the sums of level 1 and all the coarser levels, for this band
            band = _widened(slice(first // 2, last // 2), 1, 2, planes.values.shape[1] // 2)
            if levels:
                middle = _weighted_sums(weights[1], levels[0][:, band], coarse, band.start // 2, 0)
            for top in range(first, last, _STRIP):
                features = finest.features(slice(top, min(top + _STRIP, last)), columns)
                sums = _weighted_sums(weights[0], features, middle, top // 2 - band.start, columns.start // 2)
                sums = sums.reshape(len(sums), -1)
                sums += self.network.biases[0]
                probabilities = softmax(self.network.layers_from(sums)[-1])
                found[:, top - rows.start :][:, :_STRIP] = probabilities.reshape(-1, *features.shape[1:])
        return found


def _weighted_sums(weights: Array, features: Array, coarser: Array | None, top: int, left: int) -> Array:
    """Return one level's weighted sums, plus the enlarged sums of the `coarser` levels.

    `top` and `left` say where in `coarser` the features start.
    """
    sums: Array = (weights @ features.reshape(len(features), -1)).reshape(-1, *features.shape[1:])
    if coarser is not None:
        add_enlarged(coarser, top, left, sums)
    return sums


def _widened(span: slice, margin: int, multiple: int, length: int) -> slice:
    """Return `span` grown by `margin`, rounded outwards to multiples of `multiple`, and cropped to `length`."""
    start, stop = (span.start - margin) // multiple * multiple, -((-span.stop - margin) // multiple) * multiple
    return slice(max(start, 0), min(stop, length))


def _standardisation(features: Array, is_value: Array) -> tuple[Array, Array]:
    """Return the matrix and the origin that standardise a row of features x, as matrix @ (x − origin).

    The values are also whitened, because those of different bands and levels are strongly correlated, and it is their
    differences that matter.
    """
    origin = features.mean(axis=0, dtype=np.float64)
    spreads = features.std(axis=0, dtype=np.float64)
    # A feature that never varied among the marks gets no weight, so that it has no effect when it does vary.
    matrix = np.diag(np.where(spreads > 1e-6, 1 / np.maximum(spreads, 1e-6), 0))
    values = (features[:, is_value] - origin[is_value]) * matrix.diagonal()[is_value]
    powers, axes = np.linalg.eigh(values.T @ values / len(values))
    matrix[is_value] = (axes / np.sqrt(powers.clip(0) + _LEAST_POWER)) @ axes.T @ matrix[is_value]
    return matrix.astype(np.float32), origin.astype(np.float32)
