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
_STEPS = 250, 2000  # the fewest and the most
_EXAMPLES_A_STEP = 24
_GAIN, _OFFSET = 0.2, 0.25  # the deviations of a changed exposure: of its logarithm, and as a share of the usual level
_LEAST_POWER = 0.02  # that an axis of the standardised values is taken to have, so that noise is not blown up

_BAND, _STRIP = 128, 8  # rows at a time: for level 1, and for level 0 within that


@dataclass(frozen=True)
class StructureLabeller:
    channels: Channels
    network: Network  # for the features of the first so many levels
    smoothing: float  # of the probabilities, in pixels
    histograms: Array  # of each class's brightness; empty if the network allows for exposure itself

    @classmethod
    def fit(
        cls,
        channels: Channels,
        features: Array,
        labels: Array,
        chances: Array,
        used: Array,
        classes: int,
        smoothing: float,
        is_relative: bool,
    ) -> Self:
        """Each row of `features` is drawn with its `chances`. `used` marks the columns that may count.

        If it `is_relative`, it learns to judge a pixel's brightness against its surroundings, under any exposure.
        """
        brightness = features[:, sum(pyramid.level_sizes(channels)[:LEVEL]) :][:, : channels.value_count].mean(axis=1)
        histograms = class_histograms(brightness, labels, chances, classes)[: 0 if is_relative else None]
        random, is_value = np.random.default_rng(0), pyramid.is_value(channels)[used]
        features = features[:, used]
        steps = int(np.clip(len(features) // _EXAMPLES_A_STEP, *_STEPS))
        matrix, origin = _standardising(features, is_value)
        draws = iter(random.choice(len(features), (steps, _BATCH), p=chances / chances.sum()))
        level = np.abs(origin[is_value]).mean()

        def batch() -> tuple[Array, Array]:
            rows = next(draws)
            examples = features[rows]
            # Half are shown under another exposure. The rest teach what brightness says under the usual one.
            if is_relative:
                gains, offsets = random.standard_normal((2, _BATCH // 2, 1), np.float32)
                gains, changed = np.exp(gains * _GAIN), examples[: _BATCH // 2]
                changed[:] = np.where(is_value, changed * gains + offsets * (_OFFSET * level), changed * np.sqrt(gains))
            return matrix @ (examples - origin).T, labels[rows]

        network = Network.fit(batch, len(origin), classes, steps).after(matrix, origin)
        ends = np.cumsum(pyramid.level_sizes(channels))
        weights = np.zeros((len(network.weights[0]), ends[ends > np.flatnonzero(used)[-1]][0]), np.float32)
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
        """The class of each row."""
        return np.asarray(self.network.scores(features[:, : self.network.weights[0].shape[1]].T).argmax(axis=0))

    def pieces(
        self, raster: Raster, boxes: list[Box], value_range: ValueRange, with_probabilities: bool, workers: Workers
    ) -> Iterator[Piece]:
        haloed = [with_halo(box, pyramid.HALO + self._margin, raster, pyramid.MULTIPLE) for box in boxes]
        gain = find_gain(self.histograms, raster, boxes, self.channels, value_range) if len(self.histograms) else 1.0
        work = partial(self._piece, value_range, gain, around(boxes), with_probabilities)
        return scan_boxes(raster, haloed, list(zip(boxes, haloed, strict=True)).__getitem__, work, workers, "Mapping")

    @property
    def _margin(self) -> int:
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
        box, core, classes = boxes[0], slices(*boxes), self.class_count
        valid = None if pixels.valid is None else pixels.valid[core]
        if valid is not None and not valid.any():
            return empty_piece(box, classes, with_probabilities)
        pixels = without_captions(pixels, value_range, boxes[1], frame)
        planes = self.channels.planes(pixels, value_range, pyramid.MULTIPLE)
        planes = planes if gain == 1 else Planes(*(each / np.float32(gain) for each in planes))
        rows, columns = (
            _widened(span, self._margin, 4, side) for span, side in zip(core, planes.values.shape[1:], strict=True)
        )
        shares = self._probabilities(planes, rows, columns)
        shares = blur(shares, self.smoothing) if self.smoothing else shares
        shares = shares[:, *slices(box, (boxes[1][0] + columns.start, boxes[1][1] + rows.start, 0, 0))]
        labels, confidence = best_of(shares, range(classes))
        probabilities = np.dstack([as_bytes(plane) for plane in shares]) if with_probabilities else None
        return Piece(box, labels, as_bytes(confidence), valid, probabilities)

    def _probabilities(self, planes: Planes, rows: slice, columns: slice) -> Array:
        """The first layer is linear, so each level's part of it is computed at that level's own size, and enlarged."""
        weights = np.split(self.network.weights[0], np.cumsum(pyramid.level_sizes(self.channels))[:-1], axis=1)
        levels = pyramid.coarser_levels(planes, sum(each.size > 0 for each in weights))
        coarse = None
        for level in range(len(levels), 1, -1):
            coarse = _weighted_sums(weights[level], levels[level - 1], coarse, 0, 0)
        finest = pyramid.FinestLevel(planes)
        found = np.empty((self.class_count, rows.stop - rows.start, columns.stop - columns.start), np.float32)
        for first in range(rows.start, rows.stop, _BAND):
            last, middle = min(first + _BAND, rows.stop), None
            band = _widened(slice(first // 2, last // 2), 1, 2, planes.values.shape[1] // 2)
            if levels:
                middle = _weighted_sums(weights[1], levels[0][:, band], coarse, band.start // 2, 0)
            for top in range(first, last, _STRIP):
                features = finest.features(slice(top, min(top + _STRIP, last)), columns)
                sums = _weighted_sums(weights[0], features, middle, top // 2 - band.start, columns.start // 2)
                sums = sums.reshape(len(sums), -1)
                sums += self.network.biases[0]
                shares = softmax(self.network.layers_from(sums)[-1])
                found[:, top - rows.start :][:, :_STRIP] = shares.reshape(-1, *features.shape[1:])
        return found


def _weighted_sums(weights: Array, features: Array, coarser: Array | None, top: int, left: int) -> Array:
    """The sums over one level and all the coarser ones, whose own sums start (top, left) before it."""
    sums: Array = (weights @ features.reshape(len(features), -1)).reshape(-1, *features.shape[1:])
    if coarser is not None:
        add_enlarged(coarser, top, left, sums)
    return sums


def _widened(span: slice, margin: int, multiple: int, length: int) -> slice:
    start, stop = (span.start - margin) // multiple * multiple, -((-span.stop - margin) // multiple) * multiple
    return slice(max(start, 0), min(stop, length))


def _standardising(features: Array, is_value: Array) -> tuple[Array, Array]:
    """A matrix and an origin. The values are whitened too: bands and levels are alike, and their differences matter."""
    origin, spreads = features.mean(axis=0, dtype=np.float64), features.std(axis=0, dtype=np.float64)
    # A feature that never varied among the marks says nothing, and must not count when it does vary.
    matrix = np.diag(np.where(spreads > 1e-6, 1 / np.maximum(spreads, 1e-6), 0))
    values = (features[:, is_value] - origin[is_value]) * matrix.diagonal()[is_value]
    powers, axes = np.linalg.eigh(values.T @ values / len(values))
    matrix[is_value] = (axes / np.sqrt(powers.clip(0) + _LEAST_POWER)) @ axes.T @ matrix[is_value]
    return matrix.astype(np.float32), origin.astype(np.float32)
