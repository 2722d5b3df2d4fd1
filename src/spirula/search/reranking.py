"""Put a query's candidates in their final order. The index and `evaluate_retrieval` both call `order_candidates`.

Re-ranking reorders the nearest candidates by two kinds of evidence. Nothing is learnt or stored.

*Diffusion* helps a query that has many relevant images. The query's weight is spread over the graph of near
neighbours, after Zhou, Weston, Gretton, Bousquet and Schölkopf, "Ranking on data manifolds", 2003.

*Whitening* helps a query that has few. It plays down what the nearest images have in common. An image that is then
still far more similar to the query than the others are is most likely another view of the same thing.
"""

import numpy as np

from spirula.aliases import Array, Metric
from spirula.descriptors.base import Descriptor
from spirula.kernels.diffusion import spread_weight
from spirula.metrics import check_metric
from spirula.search import graph

SHORTLIST = 250  # the number of nearest candidates that are re-ranked
_ONE_SIDED = 0.3  # the weight of an edge between two images of which only one has the other as a neighbour
_ALPHA, _STEPS = 0.88, 40  # the damping factor of the diffusion, and its number of iterations
_WHITENED = 128  # the number of nearest candidates that are whitened
_VARIANCE_FLOOR, _RIDGE = 0.1, 4  # these regularise the whitening; each is a multiple of the mean variance
_OUTLIER = 2  # a whitened similarity earns a bonus from this many standard deviations above the median
_OUTLIER_WEIGHT, _SIMILARITY_WEIGHT, _DISTANCE_WEIGHT = 0.6, 0.03, 0.5
_AVOIDED_WEIGHT = 2
# An image within this fraction of the tenth neighbour's distance is a near-copy of the query, and keeps its rank.
_COPY = 0.5


def with_defaults(descriptor: Descriptor, metric: Metric | None, rerank: bool | None) -> tuple[Metric, bool]:
    """Return the checked metric and whether to re-rank. The descriptor supplies whichever is None."""
    metric = check_metric(descriptor.metric if metric is None else metric)
    return metric, descriptor.reranks if rerank is None else rerank


def order_candidates(
    query: Array,
    vectors: Array,
    distances: Array,
    rows: Array,
    metric: Metric,
    rerank: bool,
    avoided: Array | None = None,
) -> tuple[Array, Array]:
    """Return `rows` in their final order, best first, and the rank of each, counted from 0.

    `rows` are the indices of the candidates in `vectors`, and `distances` has the query's distance to every row of
    `vectors`. Candidates at equal distances share a rank, and stay in the order given.

    >>> vectors, distances = np.array([[3.0], [1.0], [-1.0], [0.0]]), np.array([3.0, 1.0, 1.0, 0.0])
    >>> order_candidates(np.zeros(1), vectors, distances, np.array([0, 1, 2]), "l2", rerank=False)
    (array([1, 2, 0]), array([0, 0, 2]))
    """
    rows = rows[distances[rows].argsort(kind="stable")]
    ascending = distances[rows]
    if not rerank:
        return rows, np.searchsorted(ascending, ascending)
    ranks = new_ranks(query, vectors[rows[:SHORTLIST]], ascending, metric, avoided)
    order = ranks.argsort(kind="stable")
    return rows[order], ranks[order]


def new_ranks(
    query: Array,
    shortlist: Array,
    distances: Array,
    metric: Metric,
    avoided: Array | None = None,
    compressed: Array | None = None,
) -> Array:
    """Return the rank of each candidate after re-ranking. Candidates at equal distances share a rank.

    `distances` are those of all candidates, in ascending order, and `shortlist` has the vectors of the first ones.
    A large index reads only a few vectors. It passes `compressed`, the compressed vectors of the query and of more
    candidates than `shortlist` has, and the graph is then built from those.
    """
    count = len(shortlist) if compressed is None else len(compressed) - 1
    neighbours = min(graph.NEIGHBOURS, count // 4)
    ranks = np.arange(len(distances))
    # Candidates at distance 0 are the query itself. They stay first, and do not enter the graph a second time.
    identical = np.count_nonzero(distances == 0)
    if neighbours >= 2 and len(shortlist) - identical > neighbours:
        exact = np.vstack([query, shortlist[identical:]])
        others = distances[identical:count]
        nodes = exact if compressed is None else np.delete(compressed, np.s_[1 : identical + 1], axis=0)
        scores = _diffused(nodes, avoided, neighbours, metric) - _DISTANCE_WEIGHT * np.log(others)
        similarity = _whitened_similarity(exact[: _WHITENED + 1])
        bonus = _OUTLIER_WEIGHT * np.maximum(similarity - _OUTLIER, 0)
        scores[: len(similarity)] += bonus + _SIMILARITY_WEIGHT * similarity
        scores[others <= _COPY * others[neighbours - 1]] = np.inf
        ranks[identical + np.argsort(-scores, kind="stable")] = np.arange(identical, count)
    return ranks[np.searchsorted(distances, distances)]


def _diffused(nodes: Array, avoided: Array | None, neighbours: int, metric: Metric) -> Array:
    """Score each node but the first by the log of the weight that diffuses to it from the first, the query.

    A node is penalised for the weight that reaches it from the `avoided` vectors.
    """
    all_nodes = nodes if avoided is None else np.vstack([nodes, avoided])
    nearest, affinities = graph.neighbour_ties(graph.squared_distances(all_nodes, metric), neighbours)

    def weights(sources: slice) -> Array:
        seeds = np.zeros(len(all_nodes), np.float32)
        seeds[sources] = 1
        return (
            spread_weight(nearest, affinities, _ONE_SIDED, _ALPHA, _STEPS, seeds / seeds.sum())[1 : len(nodes)] + 1e-9
        )

    wanted = weights(slice(1))
    penalty = 0 if avoided is None else np.log1p(weights(slice(len(nodes), None)) / wanted)
    return np.asarray(np.log(wanted) - _AVOIDED_WEIGHT * penalty)


def _whitened_similarity(nodes: Array) -> Array:
    """Return each other node's cosine with the first after whitening, as a robust z-score."""
    centred = nodes - nodes.mean(axis=0)
    variances = np.einsum("ij,ij->j", centred, centred)
    centred *= (variances + _VARIANCE_FLOOR * variances.mean() + 1e-30) ** -0.5
    products, identity = centred @ centred.T, np.eye(len(nodes), dtype=np.float32)
    # This is the Gram matrix of the whitened vectors, up to a factor. Working on Gram matrices avoids the covariance
    # matrix, which would have thousands of rows.
    whitened = identity - np.linalg.inv(identity + products / (_RIDGE * products.diagonal().mean() + 1e-30))
    cosines = whitened[0, 1:] / np.sqrt(np.maximum(whitened.diagonal()[1:], 1e-6))
    cosines -= np.median(cosines)
    return np.asarray(cosines / (1.48 * np.median(np.abs(cosines)) + 1e-6))
