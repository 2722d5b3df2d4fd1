"""The graph of near neighbours among some vectors, on which results are re-ranked and groups are found."""

import numpy as np

from spirula.aliases import Array, Metric
from spirula.kernels.diffusion import tie_neighbours
from spirula.metrics import pairwise

NEIGHBOURS = 10


def squared_distances(vectors: Array, metric: Metric) -> Array:
    """Return the matrix of squared distances between all the rows, up to a common factor."""
    if metric != "l2":
        distances = pairwise(vectors, vectors, metric)
        return np.square(distances / (distances.max() or 1), dtype=np.float32)
    centred = vectors - vectors[0]
    products = centred @ centred.T
    lengths = products.diagonal().copy()
    products *= -2
    products += lengths
    products += lengths[:, np.newaxis]
    return np.asarray(products, np.float32)


def neighbour_ties(squares: Array, neighbours: int) -> tuple[Array, Array]:
    """Return the indices of each node's nearest neighbours, and the affinity, from 0 to 1, of each such edge."""
    nearest = np.empty((len(squares), neighbours), np.uint32)
    affinities = np.empty((len(squares), neighbours), np.float32)
    tie_neighbours(squares, nearest, affinities)
    return nearest, affinities
