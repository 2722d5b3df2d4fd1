"""Merge neighbouring nodes of a graph that look alike into segments."""

import numpy as np

from spirula.aliases import Array
from spirula.kernels.compiler import kernel


@kernel
def merge_alike(
    out_edges: Array, out_means: Array, out_sizes: Array, out_owners: Array, floor: float, limit: float
) -> int:
    """Ward's method on a graph: join two segments if each is the other's cheapest neighbour, at a cost below `limit`.

    The cost is the squared distance between their means, plus `floor`, times nm/(n + m) for their sizes. A segment is
    known by one of its nodes, which `out_owners` gives for each. The edges that are left come first in `out_edges`,
    and their number is returned.
    """
    count, nodes = len(out_edges), len(out_means)
    least, partners = np.empty(nodes, np.float32), np.empty(nodes, np.int32)
    costs, is_changed = np.empty(count, np.float32), np.ones(nodes, np.bool_)
    while True:
        least[:] = limit
        partners[:] = -1
        for edge in range(count):
            a, b = out_edges[edge, 0], out_edges[edge, 1]
            if is_changed[a] or is_changed[b]:
                # In a flat area all costs are equal, and without a little jitter only one pair would join in a round.
                distance = np.float32(floor * (1 + (a * b * 2654435761 + a + b) % 1021 / 50_000))
                for axis in range(out_means.shape[1]):
                    distance += (out_means[a, axis] - out_means[b, axis]) ** 2
                costs[edge] = distance * (out_sizes[a] * out_sizes[b] / (out_sizes[a] + out_sizes[b]))
            if costs[edge] < least[a]:
                least[a], partners[a] = costs[edge], b
            if costs[edge] < least[b]:
                least[b], partners[b] = costs[edge], a
        is_changed[:] = False
        for a in range(nodes):
            b = partners[a]
            if b > a and partners[b] == a:
                out_sizes[a] += out_sizes[b]
                for axis in range(out_means.shape[1]):
                    out_means[a, axis] += (out_means[b, axis] - out_means[a, axis]) * (out_sizes[b] / out_sizes[a])
                out_owners[b], is_changed[a] = a, True
        if not is_changed.any():
            break
        kept = 0
        for edge in range(count):
            a, b = out_owners[out_edges[edge, 0]], out_owners[out_edges[edge, 1]]
            if a != b:
                out_edges[kept, 0], out_edges[kept, 1], costs[kept] = a, b, costs[edge]
                kept += 1
        count = kept
    # An owner always has a lower number than the nodes that it absorbed, so one pass settles every chain.
    for a in range(nodes):
        out_owners[a] = out_owners[out_owners[a]]
    return count
