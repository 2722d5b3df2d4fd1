"""Notice that a class's images fall into a few specimens, where the user has named none.

Images are clustered within their class, by the distance between their nearest views. Whatever varies within the other
classes too, as lighting does, counts for less in it. A cluster's *gap* is the typical log ratio of an image's distance
from the other clusters to that from its nearest neighbour. The clusters are taken for specimens if the classes have a
wide gap on average, or in a class where it is very wide.
"""

from typing import NamedTuple

import numpy as np

from spirula.aliases import Array
from spirula.classifiers.algebra import principal_axes
from spirula.classifiers.base import batches
from spirula.classifiers.examples import Examples, members_of

_WEIGHTS = {"color": 6.0, "contrast": 0.0, "brightness": 0.0}  # a specimen keeps its colour under any exposure
_GAPS = (1, 3, 6), (1.0, 0.7, 0.5)  # by the number of classes, as a few tell little of what varies in all
_WIDE_GAP, _LEAST_GAP = 1.75, 0.2
_FINER_GAP = 0.6  # of the widest
_LEAST_IMAGES, _LEAST_CLASS = 3, 8
_LEAST_SHARE = 0.8  # of a class, that its specimens must hold
_MOST_SPECIMENS = 8
_SAMPLE = 150  # images of a class
_AXES = 160
_DAMPING = 0.002


class _Clusters(NamedTuple):
    numbers: Array
    gap: float
    is_severed: bool = False  # whether even the nearest images of two clusters are farther apart than any neighbours


def find_specimens(examples: Examples, named: Array) -> Array:
    """For each image, the number of its specimen within its class, or −1. Classes with `named` groups have none."""
    found, classes = np.full(len(examples), -1), members_of(examples.classes)
    open_ones = [each for each in classes if len(set(examples.groups[each])) >= _LEAST_CLASS and not named[each].any()]
    if not open_ones:
        return found
    points = _shortened(examples)

    def scatter(images: Array) -> Array:
        rows = np.vstack([points[number] for number in images])
        rows -= rows.mean(axis=0)
        return np.asarray(rows.T @ rows / len(rows), np.float64)

    total, clustered = sum(map(scatter, classes)), []
    for images in open_ones:
        powers, axes = np.linalg.eigh(total - scatter(images))
        axes = (axes / np.sqrt(1 + powers.clip(0) / (_DAMPING * powers.sum() + 1e-30))).astype(np.float32)
        clustered.append(_cluster([points[number] @ axes for number in images], examples.groups[images]))
    is_usual = np.mean([min(each.gap, 1) for each in clustered]) > np.interp(len(open_ones), *_GAPS)
    for images, clusters in zip(open_ones, clustered, strict=True):
        if clusters.gap > _LEAST_GAP and (is_usual or (clusters.gap > _WIDE_GAP and clusters.is_severed)):
            found[images] = clusters.numbers
    return found


def _shortened(examples: Examples) -> list[Array]:
    scale = np.ones(examples.size, np.float32)
    for part in _WEIGHTS.keys() & examples.parts.keys():
        scale[examples.parts[part]] = _WEIGHTS[part]
    sample = examples.sample_views(5 * _AXES)
    centre = sample.mean(axis=0)
    axes = principal_axes(((sample - centre) * scale).astype(np.float32), _AXES) * scale[:, np.newaxis]
    return [
        points
        for batch in batches(examples.views)
        for views in [examples.views[batch]]
        for points in np.split((np.vstack(views) - centre) @ axes, np.cumsum([len(each) for each in views])[:-1])
    ]


def _cluster(views: list[Array], groups: Array) -> _Clusters:
    """Spectral clustering of a sample (Zelnik-Manor and Perona, NIPS 2004). The others join their nearest image."""
    from scipy.cluster.hierarchy import fcluster, linkage

    # An exact copy would be a neighbour at no distance, so a group has one image in the sample.
    chosen = np.sort(np.random.default_rng(0).permutation(np.unique(groups, return_index=True)[1])[:_SAMPLE])
    everything = _distances(views, [views[number] for number in chosen])
    distances = everything[chosen]
    distances += 1e-3 * distances.mean() + 1e-30
    np.fill_diagonal(distances, np.inf)
    scales = np.sort(distances, axis=1)[:, min(4, len(chosen) // 4 - 1)]
    affinities = np.exp(-4 * distances**2 / np.outer(scales, scales)) + 1e-12
    degrees = affinities.sum(axis=1)
    axes = np.linalg.eigh(affinities / np.sqrt(np.outer(degrees, degrees)))[1]
    tried = [_Clusters(np.zeros(len(views), np.int64), 0.0)]
    for count in range(2, min(_MOST_SPECIMENS, len(chosen) // _LEAST_IMAGES) + 1):
        points = axes[:, -count:] / (np.linalg.norm(axes[:, -count:], axis=1, keepdims=True) + 1e-30)
        numbers = fcluster(linkage(points, "ward"), count, "maxclust") - 1
        # A few odd images are no specimen, and must not hide one either. They join the nearest.
        kept = np.bincount(numbers)[numbers] >= max(_LEAST_IMAGES, len(chosen) / (1.8 * count))
        if kept.mean() >= _LEAST_SHARE and len(set(numbers[kept])) > 1:
            numbers, among = np.unique(numbers[kept], return_inverse=True)[1], distances[kept][:, kept]
            others, nearest = np.where(numbers[:, np.newaxis] == numbers, np.inf, among).min(axis=1), among.min(axis=1)
            ratios = others / nearest
            gap = min(float(np.log(np.median(ratios[each]))) for each in members_of(numbers))
            tried.append(_Clusters(numbers[everything[:, kept].argmin(axis=1)], gap, others.min() > 2 * nearest.max()))
    widest = max(each.gap for each in tried)
    # Specimens that are more alike than the rest leave narrower gaps, so the finest plain division is taken.
    finest = [each for each in tried if each.gap >= min(widest, max(_FINER_GAP * widest, _LEAST_GAP))][-1]
    return _Clusters(finest.numbers, widest, any(each.is_severed for each in tried))


def _distances(views: list[Array], others: list[Array]) -> Array:
    """Between the nearest views of each two images."""
    right, counts = np.vstack(others), np.array([len(each) for each in others])
    norms = np.vecdot(right, right)
    squares = [(np.vecdot(each, each)[:, np.newaxis] - 2 * each @ right.T).min(axis=0) + norms for each in views]
    return np.asarray(np.sqrt(np.minimum.reduceat(squares, counts.cumsum() - counts, axis=1).clip(0), dtype=np.float64))
