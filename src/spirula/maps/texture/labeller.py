"""Learn textures from the features of marked nodes, and find their regions in an image.

A few strokes show little of a texture. So before an image is mapped, the discriminant labels a sample of it, and is
fitted again on the insides of the regions that it found (self-training). A class that has several looks is split into
clusters, called *components*, each with a mean of its own.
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
from spirula.maps.texture.extractor import fit_extractor
from spirula.maps.texture.refinement import clip_scores, insides, potts
from spirula.maps.texture.tiles import InitialGuess, TextureTiles

# These were chosen on a third of the Outex mosaics, and on mosaics made from KTH-TIPS and UIUC.
FIRST_BLUR = 2.5  # nodes: the blur of the scores of the discriminant that was fitted on the marks alone
_ADAPTED_BLURS = (1.3, 0.8)  # nodes: the same after each round of self-training
_MARKS_SHRINKAGE, _IMAGE_SHRINKAGE = 0.4, 0.01  # of the covariances
_EXPOSURE = 0.1  # the standard deviation of the logarithm of the exposure that is allowed for
_SCORE_WEIGHT, _WORST_SCORE = 0.5, 12
_NEIGHBOURS = 1.5  # nodes: the reach of the Potts model
_MARKS_WEIGHT = 20  # In self-training, a component's marks count as this many nodes of the image.
_COLLAPSE = 0.1  # Two components have collapsed if their squared distance falls to this share of that of their marks.
_NOVELTY = 3.0  # A novel node's squared distance is at least this many times that between two nodes of one stroke.
_COMPONENTS = 5  # the most that a class may have
_COMPONENT_SIZE = 40  # the number of marked nodes that each component needs


@dataclass(frozen=True)
class TextureLabeller:
    """A discriminant that was fitted on marks, with what it needs to map an image."""

    channels: Channels
    step: int  # the factor by which an image is shrunk
    class_count: int
    owners: Array  # the class index of each component
    marked: Moments  # those of the components' marked nodes
    discriminant: Discriminant  # scores the components
    to_white: Array  # takes features to undirected axes along which the marked nodes have unit variance
    limits: Array  # for each component, the squared distance along those axes beyond which a node is novel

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
        """Fit on rows of the nodes' features. The keywords are the fields of `marks.methods.Textures`."""
        if split:
            components, owners = _split(nodes, labels)
        else:
            owners, components = np.unique(labels, return_inverse=True)
        marked = Moments.of(nodes, components, len(owners)).shrunk(_MARKS_SHRINKAGE, variance_floor(nodes))
        # Variance is added in the direction in which exposure moves the features, so that exposure matters less.
        responses = gain_response(marked.means, channels) * _EXPOSURE
        covariance = marked.covariance + responses.T @ responses / len(responses)
        undirected = undirected_axes(channels)
        axes = np.eye(nodes.shape[1], dtype=np.float32) if directed else undirected
        weights, biases = Discriminant.fit(Moments(marked.counts, marked.means @ axes.T, axes @ covariance @ axes.T))
        to_white = np.linalg.solve(np.linalg.cholesky(undirected @ covariance @ undirected.T), undirected)
        apart = _squared_distances(marked.means @ to_white.T)
        # A node is not novel if it is nearer to a component than another class is.
        nearest = apart.min(axis=1, initial=np.inf, where=owners != owners[:, np.newaxis])
        limits = np.maximum(_NOVELTY * 2 * len(to_white), nearest) if open_set else np.full(len(owners), np.inf)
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
        """Return the class index of each row of features, without any self-training."""
        return np.asarray(self.owners[self.discriminant.scores(features.T).argmax(axis=0)])

    def pieces(
        self, raster: Raster, boxes: list[Box], value_range: ValueRange, with_probabilities: bool, workers: Workers
    ) -> Iterator[Piece]:
        """Yield the map of each box, in order."""
        extractor, sample = fit_extractor(raster, boxes, self.channels, value_range, self.step)
        if extractor is None:
            return (empty_piece(box, self.class_count, with_probabilities) for box in boxes)
        adapted = self._adapted(sample)
        tiles = TextureTiles(extractor, self.class_count, with_probabilities)
        return tiles.pieces(raster, boxes, lambda box: adapted.guess, workers)

    def guess(self, nodes: Array) -> InitialGuess:
        """Label a tile's nodes. A class scores as well as its best component."""
        scores = self._scores(nodes, _ADAPTED_BLURS[-1], self._is_novel(nodes))
        classes = np.r_[np.unique(self.owners), UNKNOWN]
        prior = np.stack([scores[:-1][self.owners == number].max(axis=0) for number in classes[:-1]] + [scores[-1]])
        return InitialGuess(classes, prior, winners_of(potts(prior, _NEIGHBOURS)))

    def _adapted(self, sample: list[Array]) -> Self:
        """Return a copy whose discriminant has been self-trained on the nodes of some sampled squares of an image."""
        count = len(self.owners)
        is_novel = [self._is_novel(nodes) for nodes in sample]
        adapted = self
        for sigma in (FIRST_BLUR, *_ADAPTED_BLURS[:-1]):
            summed = np.zeros((len(sample[0]) + count,) * 2)
            for nodes, own_is_novel in zip(sample, is_novel, strict=True):
                labels = winners_of(potts(adapted._scores(nodes, sigma, own_is_novel), _NEIGHBOURS))
                # Nodes beside a border are left out, but not those between two components of one class.
                inside = insides(np.r_[self.owners, UNKNOWN].astype(np.int16)[labels]) >= 0
                # Neighbouring nodes share most of their pixels, so one in four is used, and counted four times.
                inside[1::2] = inside[:, 1::2] = False
                summed += 4 * products(nodes[:, inside].T, labels[inside], count)
            adapted = replace(self, discriminant=Discriminant.fit(self._combined(Moments.from_products(summed, count))))
        return adapted

    def _combined(self, seen: Moments) -> Moments:
        """Return a weighted mean of the moments of the marks and of those `seen` in the image."""
        marked = self.marked
        total = seen.counts.sum()
        share = _MARKS_WEIGHT * len(self.owners) / (_MARKS_WEIGHT * len(self.owners) + total)
        covariance = share * marked.covariance + (1 - share) * seen.shrunk(_IMAGE_SHRINKAGE, 0).covariance
        means = (
            marked.means + (seen.means - marked.means) * (seen.counts / (seen.counts + _MARKS_WEIGHT))[:, np.newaxis]
        )
        # A class that is absent from the image would learn from its few false patches, and then compete for the region
        # around them. So if two components collapse, the one that moved farther goes back to its marks.
        to_white = np.linalg.inv(np.linalg.cholesky(marked.covariance)).T
        now, before = means @ to_white, marked.means @ to_white
        moved = ((now - before) ** 2).sum(axis=1)
        collapsed = _squared_distances(now) < _COLLAPSE * _squared_distances(before)
        strayed = (collapsed & (moved[:, np.newaxis] > moved)).any(axis=1)
        return Moments(marked.counts, np.where(strayed[:, np.newaxis], marked.means, means), covariance)

    def _scores(self, nodes: Array, sigma: float, is_novel: Array) -> Array:
        """Return a plane of scores for each component, and a last one for unknown."""
        scores = clip_scores(blur(self.discriminant.scores(nodes), sigma), _WORST_SCORE)
        unknown = np.where(is_novel, np.float32(0), np.float32(-2 * _WORST_SCORE))
        scores[:, is_novel] -= np.float32(_WORST_SCORE / 2)
        return np.asarray(np.concatenate([scores, [unknown]]) * np.float32(_SCORE_WEIGHT))

    def _is_novel(self, nodes: Array) -> Array:
        """Return a mask of the nodes that lie in a wide area whose features are far from those of every component."""
        if np.isinf(self.limits).all():
            return np.zeros(nodes.shape[1:], bool)
        halved = blur(np.tensordot(self.to_white, shrink_planes(nodes, 2), 1), FIRST_BLUR / 2)
        white = halved.reshape(len(halved), -1).astype(np.float64)
        means = self.marked.means @ self.to_white.T
        distances = np.vecdot(white.T, white.T) - 2 * means @ white + np.vecdot(means, means)[:, np.newaxis]
        is_novel = (distances > self.limits[:, np.newaxis]).all(axis=0).reshape(halved.shape[1:])
        is_novel = is_novel.repeat(2, axis=0).repeat(2, axis=1)
        # A border between two classes looks like neither, but it is narrow, so an opening removes it.
        return cv2.morphologyEx(is_novel.view(np.uint8), cv2.MORPH_OPEN, np.ones((7, 7), np.uint8)).view(bool)


def _split(nodes: Array, labels: Array) -> tuple[Array, Array]:
    """Cluster each class by k-means. Returns each node's component, and each component's class."""
    standard = ((nodes - nodes.mean(axis=0)) / np.sqrt(nodes.var(axis=0) + 1e-12)).astype(np.float32)
    components = labels.astype(np.int64) * _COMPONENTS
    for label in np.unique(labels):
        own = standard[labels == label]
        count = min(len(own) // _COMPONENT_SIZE, _COMPONENTS)
        if count > 1:
            # It starts from equal slices along the main axis, because OpenCV's random state is shared by all threads.
            along = own @ np.linalg.eigh(np.cov(own.T))[1][:, -1]
            start = (along.argsort().argsort() * count // len(own)).astype(np.int32).reshape(-1, 1)
            ten_steps = (cv2.TERM_CRITERIA_MAX_ITER, 10, 0)
            _, clusters, _ = cv2.kmeans(own, count, start, ten_steps, 1, cv2.KMEANS_USE_INITIAL_LABELS)
            components[labels == label] += clusters.ravel()
    numbers, components = np.unique(components, return_inverse=True)
    return components, numbers // _COMPONENTS


def _squared_distances(points: Array) -> Array:
    norms = np.vecdot(points, points)
    return np.asarray(norms + norms[:, np.newaxis] - 2 * points @ points.T).clip(0)
