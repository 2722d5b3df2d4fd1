"""Connected components and paths of graphs. SciPy is imported late, so that `predict` need not wait for it."""

from typing import Any

import numpy as np

from spirula.aliases import Array

NO_SUCCESSOR = -1


def connect(count: int, ones: Array, others: Array) -> tuple[int, Array]:
    """Return the number of connected components, and each node's. Edge n joins ``ones[n]`` and ``others[n]``."""
    from scipy.sparse.csgraph import connected_components

    groups, group_of = connected_components(_graph(count, ones, others), directed=False)
    return groups, group_of


def follow(successors: Array) -> tuple[Array, Array]:
    """Order the nodes of a graph that consists of paths and cycles, given each node's successor.

    Returns the nodes in that order, and the positions at which each path or cycle starts, followed by their count.

    >>> [each.tolist() for each in follow(np.array([NO_SUCCESSOR, 3, 0, 1]))]
    [[2, 0, 1, 3], [0, 2, 4]]
    """
    from scipy.sparse.csgraph import breadth_first_order

    count = len(successors)
    linked = np.flatnonzero(successors != NO_SUCCESSOR)
    path_of = connect(count, linked, successors[linked])[1]
    # A cycle may start anywhere, but a path starts at the one member that follows no other.
    starts = np.unique(path_of, return_index=True)[1]
    is_head = np.ones(count, bool)
    is_head[successors[linked]] = False
    starts[path_of[is_head]] = np.flatnonzero(is_head)
    # One more node is linked to all the starts. A search from it meets the members of each path in their order.
    sources, targets = np.r_[linked, np.full(len(starts), count)], np.r_[successors[linked], starts]
    met = breadth_first_order(_graph(count + 1, sources, targets), count, return_predecessors=False)[1:]
    return met[np.argsort(path_of[met], kind="stable")], np.r_[0, np.cumsum(np.bincount(path_of))]


def _graph(count: int, sources: Array, targets: Array) -> Any:
    from scipy.sparse import csr_array

    return csr_array((np.ones(len(sources)), (sources.astype(np.int32), targets.astype(np.int32))), (count, count))
