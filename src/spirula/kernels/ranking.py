"""Keep each query's k nearest rows in a heap whose root is the farthest. Ties go to the lower row."""

import math

from spirula.aliases import Array
from spirula.kernels.compiler import helper, kernel


@kernel
def keep_nearest(found: Array, seen: int, out_distances: Array, out_rows: Array) -> None:
    """Update the heaps with the distances `found` (queries, rows) to a block of rows that starts at row `seen`."""
    k = out_distances.shape[1]
    for query in range(len(found)):
        distances, rows = out_distances[query], out_rows[query]
        offered, limit = found[query], math.inf if seen < k else distances[0]
        for column in range(len(offered)):
            if offered[column] < limit:
                offer(distances, rows, offered[column], seen + column)
                limit = math.inf if seen + column + 1 < k else distances[0]


@kernel
def sort_nearest(count: int, out_distances: Array, out_rows: Array) -> None:
    """Turn heaps of `count` entries into lists, nearest first."""
    for query in range(len(out_distances)):
        distances, rows = out_distances[query], out_rows[query]
        for last in range(count - 1, 0, -1):
            distance, row = distances[last], rows[last]
            distances[last], rows[last] = distances[0], rows[0]
            _replace_root(distances, rows, last, distance, row)


@helper
def offer(distances: Array, rows: Array, distance: float, row: int) -> None:
    """Put a row in a heap if it is among the k nearest so far. Rows must come in order, so the first k fill it."""
    if row < len(distances):
        index = row
        while index and distances[(index - 1) // 2] <= distance:
            parent = (index - 1) // 2
            distances[index], rows[index] = distances[parent], rows[parent]
            index = parent
        distances[index], rows[index] = distance, row
    elif distance < distances[0]:
        _replace_root(distances, rows, len(distances), distance, row)


@helper
def _replace_root(distances: Array, rows: Array, count: int, distance: float, row: int) -> None:
    index = 0
    while 2 * index + 1 < count:
        child = 2 * index + 1
        if child + 1 < count and _farther(distances[child + 1], rows[child + 1], distances[child], rows[child]):
            child += 1
        if not _farther(distances[child], rows[child], distance, row):
            break
        distances[index], rows[index] = distances[child], rows[child]
        index = child
    distances[index], rows[index] = distance, row


@helper
def _farther(distance: float, row: int, other_distance: float, other_row: int) -> bool:
    return distance > other_distance or (distance == other_distance and row > other_row)
