"""Map textures tile by tile: compute the features, guess the regions, refine them, and enlarge them to pixels."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from spirula.aliases import Array, Box
from spirula.dense.boxes import slices
from spirula.dense.channels import blur, enlarge
from spirula.dense.scan import Workers, scan_boxes, with_halo
from spirula.images.conversion import Pixels
from spirula.images.raster import Raster
from spirula.kernels.neighbourhoods import CELL
from spirula.maps.pieces import UNKNOWN, Piece
from spirula.maps.probabilities import as_bytes, best_of, empty_piece, softmax, winners_of
from spirula.maps.texture.cells import NODE
from spirula.maps.texture.extractor import FeatureExtractor
from spirula.maps.texture.refinement import BLOCK, refine

HALO = 128  # pixels of the shrunken image

_BORDER_BLUR = 0.8  # cells. It smooths the steps between cells into lines.
_UNCERTAINTY_BLUR = 2  # nodes


class InitialGuess(NamedTuple):
    """A model's labels for the nodes of a tile, before the refinement."""

    classes: Array  # for each plane of `prior`, its index among the model's classes, or UNKNOWN
    prior: Array  # planes of log probabilities
    labels: Array  # the plane to which each node belongs at first


type Guesser = Callable[[Array], InitialGuess]  # takes the planes of the nodes' features


class _Task(NamedTuple):
    box: Box
    haloed: Box
    guess: Guesser


@dataclass(frozen=True)
class TextureTiles:
    """Makes the pieces of one image's map, for either kind of model."""

    extractor: FeatureExtractor
    class_count: int
    with_probabilities: bool

    def pieces(
        self, raster: Raster, boxes: list[Box], guesser_for: Callable[[Box], Guesser], workers: Workers
    ) -> Iterator[Piece]:
        """Yield the map of each box, in order. `guesser_for` is called with each box and its halo, as one box."""
        haloed = [with_halo(box, HALO * self.extractor.step, raster, BLOCK * self._cell) for box in boxes]

        def task(number: int) -> _Task:
            return _Task(boxes[number], haloed[number], guesser_for(haloed[number]))

        return scan_boxes(raster, haloed, task, self._piece, workers, "Mapping")

    @property
    def _cell(self) -> int:
        """The side of a cell, in pixels of the full-size image."""
        return CELL * self.extractor.step

    def _piece(self, pixels: Pixels, task: _Task) -> Piece:
        core = slices(task.box, task.haloed)
        valid = None if pixels.valid is None else pixels.valid[core]
        if valid is not None and not valid.any():
            return empty_piece(task.box, self.class_count, self.with_probabilities)
        features, nodes = self.extractor.features(pixels)
        classes, prior, labels = task.guess(nodes)
        likelihoods = softmax(prior.copy())
        present, labels = np.unique(labels, return_inverse=True)
        if len(present) == 1:
            shares = np.ones((1, *features.shape[1:]), np.float32)
        else:
            cells, white_nodes = self.extractor.whiten(features), self.extractor.whiten(nodes)
            shares = refine(cells, white_nodes, labels.astype(np.int16), enlarge(prior[present], NODE))
        # The refinement is nearly certain everywhere, so its probabilities are mixed with a uniform distribution, as
        # far as the model's own first guess doubted the final label.
        final = present[winners_of(shares[:, ::NODE, ::NODE])]
        uncertainty = 1 - blur(np.take_along_axis(likelihoods, final[np.newaxis], axis=0), _UNCERTAINTY_BLUR)
        uncertainty = enlarge(uncertainty.clip(0, 0.95), NODE)
        shares = blur(shares, _BORDER_BLUR) * (1 - uncertainty) + uncertainty / self.class_count
        planes = [self._at_pixels(plane, core) for plane in as_bytes(shares)]
        labels, confidence = best_of(planes, classes[present])
        probabilities = None
        if self.with_probabilities:
            least = self._at_pixels(as_bytes(uncertainty[0] / self.class_count), core)
            probabilities = np.repeat(least[..., np.newaxis], self.class_count, axis=2)
            for plane, number in zip(planes, classes[present], strict=True):
                if number != UNKNOWN:
                    probabilities[..., number] = plane
        return Piece(task.box, labels, confidence, valid, probabilities)

    def _at_pixels(self, plane: Array, core: tuple[slice, slice]) -> Array:
        return cv2.resize(plane, None, fx=self._cell, fy=self._cell)[core]
