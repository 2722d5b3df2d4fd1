"""Re-rank a shortlist by two kinds of evidence. Nothing is learnt or stored.

*Diffusion* serves an image with many relatives. The query's weight is spread over the graph of near neighbours, after
Zhou, Weston, Gretton, Bousquet and Schölkopf, "Ranking on data manifolds", 2003.

*Whitening* serves an image with few. What the nearest images have in common is played down, and an image that is
then still far more like the query than the others are is most likely another view of the same thing.
"""

import numpy as np

from spirula.aliases import Array, Metric
from spirula.kernels.diffusion import spread_weight
from spirula.search import graph

SHORTLIST = 250
_ONE_SIDED, _ALPHA, _STEPS = 0.3, 0.88, 40
_WHITENED = 128  # of the nearest images
_VARIANCE_FLOOR, _RIDGE = 0.1, 4  # each as a multiple of the mean variance
_STRIKING = 2  # deviations above the usual likeness
_STRIKING_WEIGHT, _LIKENESS_WEIGHT, _DISTANCE_WEIGHT = 0.6, 0.03, 0.5
_AVOIDED_WEIGHT = 2
_COPY = 0.5  # of the tenth distance: anything nearer is a version of the query, and keeps its place


def places(
    query: Array,
    shortlist: Array,
    distances: Array,
    metric: Metric,
    avoided: Array | None = None,
    sketches: Array | None = None,
) -> Array:
    """Each image's new place, from the vectors of the nearest ones and everyone's distance, in rising order.

    `sketches` are rough vectors of the query and of more images, to stand for them in the graph. Equal distances share
    a place, so that a stable sort keeps their order.
    """
    count = len(shortlist) if sketches is None else len(sketches) - 1
    neighbours, found = min(graph.NEIGHBOURS, count // 4), np.arange(len(distances))
    own = np.count_nonzero(distances == 0)  # a query that is in the index is in the graph once, not twice
    if neighbours >= 2 and len(shortlist) - own > neighbours:
        exact, others = np.vstack([query, shortlist[own:]]), distances[own:count]
        nodes = exact if sketches is None else np.delete(sketches, np.s_[1 : own + 1], axis=0)
        scores = _diffused(nodes, avoided, neighbours, metric) - _DISTANCE_WEIGHT * np.log(others)
        likeness = _whitened_likeness(exact[: _WHITENED + 1])
        scores[: len(likeness)] += _STRIKING_WEIGHT * np.maximum(likeness - _STRIKING, 0) + _LIKENESS_WEIGHT * likeness
        scores[others <= _COPY * others[neighbours - 1]] = np.inf
        found[own + np.argsort(-scores, kind="stable")] = np.arange(own, count)
    return found[np.searchsorted(distances, distances)]


def _diffused(nodes: Array, avoided: Array | None, neighbours: int, metric: Metric) -> Array:
    """The log of the weight that reaches each other node from the first, less that from the `avoided`."""
    everyone = nodes if avoided is None else np.vstack([nodes, avoided])
    nearest, ties = graph.neighbour_ties(graph.squared_distances(everyone, metric), neighbours)

    def weights(sources: slice) -> Array:
        seeds = np.zeros(len(everyone), np.float32)
        seeds[sources] = 1
        return spread_weight(nearest, ties, _ONE_SIDED, _ALPHA, _STEPS, seeds / seeds.sum())[1 : len(nodes)] + 1e-9

    wanted = weights(slice(1))
    penalty = 0 if avoided is None else np.log1p(weights(slice(len(nodes), None)) / wanted)
    return np.asarray(np.log(wanted) - _AVOIDED_WEIGHT * penalty)


def _whitened_likeness(nodes: Array) -> Array:
    """Each other node's cosine with the first, in deviations from the usual one."""
    centred = nodes - nodes.mean(axis=0)
    variances = np.einsum("ij,ij->j", centred, centred)
    centred *= (variances + _VARIANCE_FLOOR * variances.mean() + 1e-30) ** -0.5
    products, identity = centred @ centred.T, np.eye(len(nodes), dtype=np.float32)
    # These are the products of the whitened vectors, found without a matrix as wide as the vectors are long.
    whitened = identity - np.linalg.inv(identity + products / (_RIDGE * products.diagonal().mean() + 1e-30))
    cosines = whitened[0, 1:] / np.sqrt(np.maximum(whitened.diagonal()[1:], 1e-6))
    cosines -= np.median(cosines)
    return np.asarray(cosines / (1.48 * np.median(np.abs(cosines)) + 1e-6))
