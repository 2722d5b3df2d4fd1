"""Keep each query's k nearest rows in a heap whose root is the farthest. Ties go to the lower row."""

import math

from spirula.aliases import Array
from spirula.kernels.compiler import helper, kernel


@kernel
def keep_nearest(found: Array, seen: int, out_distances: Array, out_rows: Array) -> None:
    """Offer the distances `found` of the rows that follow the first `seen`."""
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
    """Rows come in order, and the first k fill the heap."""
    if row < len(distances):
        place = row
        while place and distances[(place - 1) // 2] <= distance:
            parent = (place - 1) // 2
            distances[place], rows[place] = distances[parent], rows[parent]
            place = parent
        distances[place], rows[place] = distance, row
    elif distance < distances[0]:
        _replace_root(distances, rows, len(distances), distance, row)


@helper
def _replace_root(distances: Array, rows: Array, count: int, distance: float, row: int) -> None:
    place = 0
    while 2 * place + 1 < count:
        child = 2 * place + 1
        if child + 1 < count and _farther(distances[child + 1], rows[child + 1], distances[child], rows[child]):
            child += 1
        if not _farther(distances[child], rows[child], distance, row):
            break
        distances[place], rows[place] = distances[child], rows[child]
        place = child
    distances[place], rows[place] = distance, row


@helper
def _farther(distance: float, row: int, other_distance: float, other_row: int) -> bool:
    return distance > other_distance or (distance == other_distance and row > other_row)
