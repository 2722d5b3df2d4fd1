"""Keep each query's k nearest rows in a heap whose root is the farthest. Ties go to the lower row."""

import math

import numpy as np

from spirula.aliases import Array
from spirula.kernels.compiler import helper, kernel, summing_kernel


@kernel
def keep_nearest(found: Array, seen: int, out_distances: Array, out_rows: Array) -> None:
    """Offer the distances `found` of the rows that follow the first `seen`."""
    k = out_distances.shape[1]
    for query in range(len(found)):
        distances, rows = out_distances[query], out_rows[query]
        for column in range(found.shape[1]):
            if seen + column < k or found[query, column] < distances[0]:
                _offer(distances, rows, found[query, column], seen + column)


@summing_kernel
def keep_screened(
    queries: Array, block: Array, products: Array, seen: int, out_distances: Array, out_rows: Array
) -> bool:
    """`keep_nearest` under L2, for the rows that their inner `products` cannot rule out. False if one is not finite."""
    length, k, norms = block.shape[1], out_distances.shape[1], np.empty(len(block))
    trusted = 1 - 2 * (length + 2) * np.float64(np.finfo(block.dtype).eps)  # whatever the order of the sums
    origin = np.zeros(length, block.dtype)
    for column in range(len(block)):
        norms[column] = trusted * _squared_distance(block[column], origin)
        if not norms[column] < np.finfo(block.dtype).max / 8:
            return False
    for query in range(len(queries)):
        distances, rows, inner = out_distances[query], out_rows[query], products[query]
        own = trusted * _squared_distance(queries[query], origin)
        limit = np.inf if seen < k else distances[0] ** 2 - own
        for column in range(len(block)):
            if norms[column] - 2 * inner[column] <= limit:
                _offer(distances, rows, math.sqrt(_squared_distance(queries[query], block[column])), seen + column)
                limit = np.inf if seen + column + 1 < k else distances[0] ** 2 - own
    return True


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
def _squared_distance(a: Array, b: Array) -> float:
    total = 0.0
    for first in range(0, len(a), 4096):  # float32 sums stay accurate
        left, right, piece = a[first : first + 4096], b[first:], a.dtype.type(0)
        for k in range(len(left)):
            piece += (left[k] - right[k]) * (left[k] - right[k])
        total += piece
    return total


@helper
def _offer(distances: Array, rows: Array, distance: float, row: int) -> None:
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
