"""A k-nearest-neighbour graph, and diffusion over it. The weight of an edge is called a tie."""

import math

import numpy as np

from spirula.aliases import Array
from spirula.kernels.compiler import helper, summing_kernel


@summing_kernel
def tie_neighbours(squares: Array, out_nearest: Array, out_ties: Array) -> None:
    """Write each node's nearest neighbours, and its tie to each from 0 to 1, given all the squared distances.

    Distances are first scaled by the density around each node, so that no node becomes a hub that is near to all.
    """
    count, neighbours = out_nearest.shape
    floor = np.float32(1e-9) * squares.max() + np.float32(1e-30)
    scales, row = np.ones(count, np.float32), np.empty(count, np.float32)
    local_scales = np.empty(count, np.float32)
    for _ in range(2):
        for node in range(count):
            for other in range(count):
                row[other] = (max(squares[node, other], np.float32(0)) + floor) * scales[node] * scales[other]
            _keep_least(row, node, out_nearest[node], out_ties[node])
            local_scales[node] = out_ties[node].sum() / neighbours
        scales = local_scales ** np.float32(-0.25)
    reach = np.sqrt(local_scales)
    for node in range(count):
        for k in range(neighbours):
            spread = reach[node] * reach[out_nearest[node, k]]
            out_ties[node, k] = math.exp(max(-2 * out_ties[node, k] / spread, -30))


@summing_kernel
def spread_weight(nearest: Array, ties: Array, one_sided: float, alpha: float, steps: int, seeds: Array) -> Array:
    """Return how much of the `seeds` reaches each node through (I − αS)⁻², for the normalised, symmetric graph S.

    A tie between nodes of which only one lists the other is multiplied by `one_sided`. The series has `steps` terms.
    """
    count, neighbours = nearest.shape
    edges, degrees = np.empty_like(ties), np.zeros(count, np.float32)
    for node in range(count):
        for k in range(neighbours):
            other = nearest[node, k]
            # A mutual tie is listed from both ends, so each listing has half of it.
            edges[node, k] = ties[node, k] * ((1 + one_sided) / 2 if node in nearest[other] else one_sided)
            degrees[node] += edges[node, k]
            degrees[other] += edges[node, k]
    scale = degrees ** np.float32(-0.5)
    for node in range(count):
        for k in range(neighbours):
            edges[node, k] *= alpha * scale[node] * scale[nearest[node, k]]
    weights = np.zeros(count, np.float32)
    for step in range(steps, 0, -1):  # (I − αS)⁻² = Σ (n + 1)(αS)ⁿ, by Horner's rule
        before, weights = weights, seeds * np.float32(step)
        for node in range(count):
            total = np.float32(0)
            for k in range(neighbours):
                total += edges[node, k] * before[nearest[node, k]]
                weights[nearest[node, k]] += edges[node, k] * before[node]
            weights[node] += total
    spread: Array = weights * np.sqrt(scale)
    return spread


@helper
def _keep_least(values: Array, skipped: int, out_indices: Array, out_values: Array) -> None:
    """Write the smallest `values` in order, with their indices, leaving out the one at index `skipped`."""
    out_values[:], out_indices[:] = np.inf, skipped
    last = len(out_values) - 1
    for index in range(len(values)):
        if values[index] < out_values[last] and index != skipped:
            at = last
            while at and out_values[at - 1] > values[index]:
                out_values[at], out_indices[at] = out_values[at - 1], out_indices[at - 1]
                at -= 1
            out_values[at], out_indices[at] = values[index], index
