"""Learn textures from the features of marked nodes, and find their regions in an image.

A few strokes show little of a texture. So a first pass labels a sample of the image, and learns again from the insides
of the regions that it finds. A class that has several looks is split into *components*, each with a mean of its own.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import cv2
import numpy as np

from spirula.aliases import Array, Box
from spirula.dense.channels import Channels, blur, shrink_planes
from spirula.dense.scan import Workers
from spirula.images.ranges import ValueRange
from spirula.images.raster import Raster
from spirula.maps.pieces import UNKNOWN, Piece
from spirula.maps.probabilities import empty_piece, winners_of
from spirula.maps.texture.cells import gain_response, undirected_axes
from spirula.maps.texture.discriminant import Discriminant, Moments, products, variance_floor
from spirula.maps.texture.refinement import insides, limited, potts
from spirula.maps.texture.survey import take_survey
from spirula.maps.texture.tiles import Guess, TextureTiles

# These were chosen on a third of the Outex mosaics, and on mosaics made from KTH-TIPS and UIUC.
FIRST_BLUR = 2.5  # nodes, over which the marks' own discriminant is pooled
_ADAPTED_BLURS = (1.3, 0.8)
_MARKS_SHRINKAGE, _IMAGE_SHRINKAGE = 0.4, 0.01
_EXPOSURE = 0.1  # the deviation of its logarithm that is allowed for
_SCORE_WEIGHT, _WORST_SCORE = 0.5, 12
_NEIGHBOURS = 1.5  # nodes
_ANCHOR = 20  # nodes of the image, which a component's marks count as
_COLLAPSE = 0.1  # of the squared distance between two classes' marks
_STRANGE = 3.0  # times the squared distance between nodes of one stroke
_COMPONENTS, _COMPONENT_SIZE = 5, 40  # of a class at most, and the marked nodes that each needs


@dataclass(frozen=True)
class TextureLabeller:
    channels: Channels
    step: int  # by which an image is shrunk
    class_count: int
    owners: Array  # each component's class
    marked: Moments  # of the components
    discriminant: Discriminant
    to_white: Array  # from features to axes along which the marks' nodes deviate by 1
    limits: Array  # for each component, the squared distance along those axes at which a region is unknown

    @classmethod
    def fit(
        cls,
        channels: Channels,
        step: int,
        nodes: Array,
        labels: Array,
        classes: int,
        *,
        directed: bool,
        split: bool,
        open_set: bool,
    ) -> Self:
        """From rows of features. Without `directed`, a texture may lie at any angle. `open_set` allows "unknown"."""
        components, owners = _split(nodes, labels) if split else np.unique(labels, return_inverse=True)[::-1]
        marked = Moments.of(nodes, components, len(owners)).shrunk(_MARKS_SHRINKAGE, variance_floor(nodes))
        responses = gain_response(marked.means, channels) * _EXPOSURE
        covariance = marked.covariance + responses.T @ responses / len(responses)
        undirected = undirected_axes(channels)
        axes = np.eye(nodes.shape[1], dtype=np.float32) if directed else undirected
        weights, biases = Discriminant.fit(Moments(marked.counts, marked.means @ axes.T, axes @ covariance @ axes.T))
        to_white = np.linalg.solve(np.linalg.cholesky(undirected @ covariance @ undirected.T), undirected)
        apart = _squared_distances(marked.means @ to_white.T)
        nearest = apart.min(axis=1, initial=np.inf, where=owners != owners[:, np.newaxis])
        limits = np.maximum(_STRANGE * 2 * len(to_white), nearest) if open_set else np.full(len(owners), np.inf)
        return cls(
            channels,
            step,
            classes,
            owners,
            marked,
            Discriminant(weights @ axes, biases),
            to_white.astype(np.float32),
            limits,
        )

    @classmethod
    def from_arrays(cls, channels: Channels, step: int, arrays: dict[str, Array]) -> Self:
        marked = Moments(arrays["counts"], arrays["means"], arrays["covariance"])
        discriminant = Discriminant(arrays["weights"], arrays["biases"])
        others = arrays["to_white"], arrays["limits"]
        return cls(channels, step, int(arrays["class_count"]), arrays["owners"], marked, discriminant, *others)

    def as_arrays(self) -> dict[str, Array]:
        arrays = {name: np.asarray(getattr(self, name)) for name in ("class_count", "owners", "to_white", "limits")}
        return arrays | self.marked._asdict() | self.discriminant._asdict()

    def predict(self, features: Array) -> Array:
        """The class of each row, by the marks alone."""
        return np.asarray(self.owners[self.discriminant.scores(features.T).argmax(axis=0)])

    def pieces(
        self, raster: Raster, boxes: list[Box], value_range: ValueRange, with_probabilities: bool, workers: Workers
    ) -> Iterator[Piece]:
        survey, sample = take_survey(raster, boxes, self.channels, value_range, self.step)
        if survey is None:
            return (empty_piece(box, self.class_count, with_probabilities) for box in boxes)
        adapted = self._adapted(sample)
        tiles = TextureTiles(survey, self.class_count, with_probabilities)
        return tiles.pieces(raster, boxes, lambda box: adapted.guess, workers)

    def guess(self, nodes: Array) -> Guess:
        scores = self._scores(nodes, _ADAPTED_BLURS[-1], self._strange(nodes))
        classes = np.r_[np.unique(self.owners), UNKNOWN]
        prior = np.stack([scores[:-1][self.owners == number].max(axis=0) for number in classes[:-1]] + [scores[-1]])
        return Guess(classes, prior, winners_of(potts(prior, _NEIGHBOURS)))

    def _adapted(self, sample: list[Array]) -> Self:
        """With a discriminant that has also learnt from the image."""
        count, adapted, strange = len(self.owners), self, [self._strange(nodes) for nodes in sample]
        for sigma in (FIRST_BLUR, *_ADAPTED_BLURS[:-1]):
            summed = np.zeros((len(sample[0]) + count,) * 2)
            for nodes, own_strange in zip(sample, strange, strict=True):
                labels = winners_of(potts(adapted._scores(nodes, sigma, own_strange), _NEIGHBOURS))
                # Borders between the components of one class are no borders.
                inside = insides(np.r_[self.owners, UNKNOWN].astype(np.int16)[labels]) >= 0
                # Neighbouring nodes share most of their pixels, so every other one says as much.
                inside[1::2] = inside[:, 1::2] = False
                summed += 4 * products(nodes[:, inside].T, labels[inside], count)
            adapted = replace(self, discriminant=Discriminant.fit(self._joined(Moments.from_products(summed, count))))
        return adapted

    def _joined(self, seen: Moments) -> Moments:
        """The moments of the image and of the marks together."""
        marked, total = self.marked, seen.counts.sum()
        share = _ANCHOR * len(self.owners) / (_ANCHOR * len(self.owners) + total)
        covariance = share * marked.covariance + (1 - share) * seen.shrunk(_IMAGE_SHRINKAGE, 0).covariance
        means = marked.means + (seen.means - marked.means) * (seen.counts / (seen.counts + _ANCHOR))[:, np.newaxis]
        # A class that is absent from the image would learn its few false patches, and then compete for their region.
        to_white = np.linalg.inv(np.linalg.cholesky(marked.covariance)).T
        now, before = means @ to_white, marked.means @ to_white
        moved = ((now - before) ** 2).sum(axis=1)
        collapsed = _squared_distances(now) < _COLLAPSE * _squared_distances(before)
        strayed = (collapsed & (moved[:, np.newaxis] > moved)).any(axis=1)
        return Moments(marked.counts, np.where(strayed[:, np.newaxis], marked.means, means), covariance)

    def _scores(self, nodes: Array, sigma: float, strange: Array) -> Array:
        """A plane for each component, and a last one for unknown."""
        scores = limited(blur(self.discriminant.scores(nodes), sigma), _WORST_SCORE)
        unknown = np.where(strange, np.float32(0), np.float32(-2 * _WORST_SCORE))
        scores -= strange * np.float32(_WORST_SCORE / 2)
        return np.asarray(np.concatenate([scores, [unknown]]) * np.float32(_SCORE_WEIGHT))

    def _strange(self, nodes: Array) -> Array:
        """Which nodes lie in a wide area that is far from every component."""
        if np.isinf(self.limits).all():
            return np.zeros(nodes.shape[1:], bool)
        halved = blur(np.tensordot(self.to_white, shrink_planes(nodes, 2), 1), FIRST_BLUR / 2)
        white = halved.reshape(len(halved), -1).astype(np.float64)
        means = self.marked.means @ self.to_white.T
        distances = np.vecdot(white.T, white.T) - 2 * means @ white + np.vecdot(means, means)[:, np.newaxis]
        strange = (distances > self.limits[:, np.newaxis]).all(axis=0).reshape(halved.shape[1:])
        strange = strange.repeat(2, axis=0).repeat(2, axis=1)
        # A border between two classes looks like neither, but it is narrow.
        return cv2.morphologyEx(strange.view(np.uint8), cv2.MORPH_OPEN, np.ones((7, 7), np.uint8)).view(bool)


def _split(nodes: Array, labels: Array) -> tuple[Array, Array]:
    """Each node's component and each component's class, by k-means."""
    standard = ((nodes - nodes.mean(axis=0)) / np.sqrt(nodes.var(axis=0) + 1e-12)).astype(np.float32)
    components = labels.astype(np.int64) * _COMPONENTS
    for label in np.unique(labels):
        own = standard[labels == label]
        if (count := min(len(own) // _COMPONENT_SIZE, _COMPONENTS)) > 1:
            # It starts from equal slices along the main axis, because OpenCV's random start is shared by all threads.
            along = own @ np.linalg.eigh(np.cov(own.T))[1][:, -1]
            start = (along.argsort().argsort() * count // len(own)).astype(np.int32).reshape(-1, 1)
            found = cv2.kmeans(
                own, count, start, (cv2.TERM_CRITERIA_MAX_ITER, 10, 0), 1, cv2.KMEANS_USE_INITIAL_LABELS
            )[1]
            components[labels == label] += found.ravel()
    numbers, components = np.unique(components, return_inverse=True)
    return components, numbers // _COMPONENTS


def _squared_distances(points: Array) -> Array:
    norms = np.vecdot(points, points)
    return np.asarray(norms + norms[:, np.newaxis] - 2 * points @ points.T).clip(0)
