"""Re-rank a shortlist by diffusion, so that images linked to the query through close neighbours move up.

Distances are first scaled by how crowded each image's surroundings are. Each image is then tied to its ten nearest,
more strongly where the choice is mutual, and the query's weight is spread twice over that graph by (I − αS)⁻¹, after
Zhou, Weston, Gretton, Bousquet and Schölkopf, "Ranking on data manifolds", 2003. Nothing is learnt or stored.
"""

import numpy as np

from spirula.aliases import Array, Metric
from spirula.metrics import pairwise

SHORTLIST = 300
_NEIGHBOURS = 10
_ONE_SIDED = 0.3
_ALPHA = 0.88
_STEPS = 60
_COPY = 0.5  # of the tenth distance: anything nearer is a version of the query, and keeps its place


def places(shortlist: Array, distances: Array, metric: Metric) -> Array:
    """Each image's new place, from all their `distances` in rising order and the vectors of the first ones.

    Equal distances share a place, so that a stable sort keeps their order.
    """
    count, neighbours = len(shortlist), min(_NEIGHBOURS, len(shortlist) // 4)
    found = np.arange(len(distances))
    if neighbours < 2 or not distances[neighbours]:
        return np.searchsorted(distances, distances)
    squares = _squared_distances(shortlist, metric)
    if distances[0]:  # the query is not among them, so it joins the graph
        own = np.square(distances[:count], dtype=np.float32)
        squares = np.block([[np.zeros((1, 1), np.float32), own], [own[:, np.newaxis], squares]])
    scores = _spread(squares, neighbours)[-count:]
    scores[distances[:count] <= max(distances[0], _COPY * distances[neighbours])] = np.inf
    found[np.argsort(-scores, kind="stable")] = np.arange(count)
    return found[np.searchsorted(distances, distances)]


def _squared_distances(vectors: Array, metric: Metric) -> Array:
    if metric != "l2":
        return np.square(pairwise(vectors, vectors, metric), dtype=np.float32)
    centred = vectors - vectors[0]
    products = centred @ centred.T
    return np.asarray(np.maximum(np.add.outer(products.diagonal(), products.diagonal()) - 2 * products, 0))


def _spread(squares: Array, neighbours: int) -> Array:
    """How much of the first node's weight reaches each node."""
    squares = squares / squares.max() + np.float32(1e-9)
    np.fill_diagonal(squares, np.inf)
    crowding = np.partition(squares, neighbours - 1)[:, :neighbours].mean(axis=1) ** 0.25
    squares /= np.outer(crowding, crowding)
    nearest = np.partition(squares, neighbours - 1)[:, :neighbours]
    reach = np.sqrt(nearest.mean(axis=1))
    ties = np.exp(np.maximum(-2 * squares / np.outer(reach, reach), -30)) * (squares <= nearest[:, -1:])
    ties = np.minimum(ties, ties.T) + _ONE_SIDED * np.maximum(ties, ties.T)
    scale = ties.sum(axis=1) ** -0.5
    ties *= np.outer(_ALPHA * scale, scale)
    weights = np.zeros(len(ties), np.float32)
    for steps in range(_STEPS, 0, -1):  # (I − αS)⁻² = Σ (n + 1)(αS)ⁿ, by Horner's rule
        weights = ties @ weights
        weights[0] += steps
    return np.asarray(weights * np.sqrt(scale))
