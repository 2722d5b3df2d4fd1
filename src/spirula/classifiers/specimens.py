"""Find out whether a class's images fall into a few specimens, where the user has named no groups.

The images of each class are clustered. The distance between two images is that between their nearest views, and it
discounts whatever also varies within the other classes, such as lighting. A cluster's *gap* is the median log ratio of
an image's distance from the other clusters to its distance from its nearest neighbour. The clusters are taken for
specimens in every class if the gap is wide on average, and otherwise only in a class where it is very wide.
"""

from typing import NamedTuple

import numpy as np

from spirula.aliases import Array
from spirula.classifiers.algebra import principal_axes
from spirula.classifiers.base import batches
from spirula.classifiers.examples import Examples, members_of

_WEIGHTS = {"color": 6.0, "contrast": 0.0, "brightness": 0.0}  # a specimen keeps its colour under any exposure
# The mean gap that counts as wide, by the number of classes. A few classes say little about what varies in all of them.
_GAPS = (1, 3, 6), (1.0, 0.7, 0.5)
_WIDE_GAP = 1.75  # enough for one class by itself
_LEAST_GAP = 0.2
_FINER_GAP = 0.6  # a clustering with more clusters is preferred if its gap is this share of the widest
_LEAST_IMAGES = 3  # in a specimen
_LEAST_CLASS = 8  # groups that a class needs to be clustered
_LEAST_SHARE = 0.8  # of a class's images, which its specimens must hold
_MOST_SPECIMENS = 8
_SAMPLE = 150  # images of a class that are clustered
_AXES = 160
_DAMPING = 0.002  # as in `embedding`


class _Clusters(NamedTuple):
    numbers: Array  # each image's cluster
    gap: float
    is_separated: bool = False  # whether any two clusters are twice as far apart as any image and its neighbour


def find_specimens(examples: Examples, named: Array) -> Array:
    """Return each image's specimen, numbered within its class, or −1 where the class has none.

    `named` marks the images whose group the user has named. A class with any of those is not clustered.
    """
    found = np.full(len(examples), -1)
    classes = members_of(examples.classes)
    candidates = [each for each in classes if len(set(examples.groups[each])) >= _LEAST_CLASS and not named[each].any()]
    if not candidates:
        return found
    points = _project(examples)

    def scatter(images: Array) -> Array:
        rows = np.vstack([points[number] for number in images])
        rows -= rows.mean(axis=0)
        return np.asarray(rows.T @ rows / len(rows), np.float64)

    total = sum(map(scatter, classes))
    clustered = []
    for images in candidates:
        eigenvalues, axes = np.linalg.eigh(total - scatter(images))
        axes = (axes / np.sqrt(1 + eigenvalues.clip(0) / (_DAMPING * eigenvalues.sum() + 1e-30))).astype(np.float32)
        clustered.append(_cluster([points[number] @ axes for number in images], examples.groups[images]))
    is_wide_on_average = np.mean([min(each.gap, 1) for each in clustered]) > np.interp(len(candidates), *_GAPS)
    for images, clusters in zip(candidates, clustered, strict=True):
        is_very_wide = clusters.gap > _WIDE_GAP and clusters.is_separated
        if clusters.gap > _LEAST_GAP and (is_wide_on_average or is_very_wide):
            found[images] = clusters.numbers
    return found


def _project(examples: Examples) -> list[Array]:
    """Return each image's views, weighted by `_WEIGHTS` and projected on their principal axes."""
    scale = np.ones(examples.size, np.float32)
    for part in _WEIGHTS.keys() & examples.parts.keys():
        scale[examples.parts[part]] = _WEIGHTS[part]
    sample = examples.sample_views(5 * _AXES)
    centre = sample.mean(axis=0)
    axes = principal_axes(((sample - centre) * scale).astype(np.float32), _AXES) * scale[:, np.newaxis]
    points = []
    for batch in batches(examples.views):
        views = examples.views[batch]
        ends = np.cumsum([len(each) for each in views])
        points += np.split((np.vstack(views) - centre) @ axes, ends[:-1])
    return points


def _cluster(views: list[Array], groups: Array) -> _Clusters:
    """Cluster one class's images, by self-tuning spectral clustering (Zelnik-Manor and Perona, NIPS 2004).

    Only a sample is clustered. Each other image joins the cluster of its nearest image in the sample.
    """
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
        # A cluster of a few outliers is no specimen, and must not spoil the gap of the others. Its images join the
        # nearest cluster that is kept.
        kept = np.bincount(numbers)[numbers] >= max(_LEAST_IMAGES, len(chosen) / (1.8 * count))
        if kept.mean() >= _LEAST_SHARE and len(set(numbers[kept])) > 1:
            numbers = np.unique(numbers[kept], return_inverse=True)[1]
            among = distances[kept][:, kept]
            to_other_cluster = np.where(numbers[:, np.newaxis] == numbers, np.inf, among).min(axis=1)
            to_neighbour = among.min(axis=1)
            ratios = to_other_cluster / to_neighbour
            gap = min(float(np.log(np.median(ratios[each]))) for each in members_of(numbers))
            is_separated = to_other_cluster.min() > 2 * to_neighbour.max()
            tried.append(_Clusters(numbers[everything[:, kept].argmin(axis=1)], gap, is_separated))
    widest = max(each.gap for each in tried)
    # Specimens that are more alike than the rest leave a narrower gap, so take the most clusters that have a clear one.
    finest = [each for each in tried if each.gap >= min(widest, max(_FINER_GAP * widest, _LEAST_GAP))][-1]
    return _Clusters(finest.numbers, widest, any(each.is_separated for each in tried))


def _distances(views: list[Array], others: list[Array]) -> Array:
    """Return the distance from each image in `views` to each in `others`: that between their nearest two views."""
    right = np.vstack(others)
    counts = np.array([len(each) for each in others])
    norms = np.vecdot(right, right)
    squares = [(np.vecdot(each, each)[:, np.newaxis] - 2 * each @ right.T).min(axis=0) + norms for each in views]
    return np.asarray(np.sqrt(np.minimum.reduceat(squares, counts.cumsum() - counts, axis=1).clip(0), dtype=np.float64))
