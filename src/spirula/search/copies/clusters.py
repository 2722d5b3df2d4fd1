"""Propose pairs within a cluster of pictures whose thumbnails are all alike, such as forms on one template.

Each file is read at a medium size and aligned with one of them. The pixels at which the cluster varies most then serve
as features, to find each file's nearest neighbours.
"""

from collections.abc import Callable

import cv2
import numpy as np

from spirula.aliases import Array
from spirula.images.eight_bit import grey_bytes, shrunk
from spirula.metrics import nearest
from spirula.search.copies import candidates, overlay
from spirula.search.copies.fingerprints import oriented
from spirula.threads import in_order

SIDE = 400  # the longer side at which the pictures are compared
_SAMPLED = 128  # this many files are used to find where the cluster varies
_POSITIONS = 4096  # the number of pixels that become features
_NEIGHBOURS = 3
_SAME_FRAME = 0.01  # a box within this fraction of a side counts as the whole frame


def likely_pairs(
    fingerprints: Array, rows: Array, read: Callable[[int], Array | None], threads: int
) -> list[tuple[int, int]]:
    """Pair each of the `rows` of `fingerprints` with its nearest neighbours among them.

    `read` returns a row's picture, or None if it cannot be read.
    """
    # The picture of the median size is the template, because that is usually the commonest size too.
    first = int(rows[np.argsort(fingerprints["shape"][rows].prod(axis=1))[len(rows) // 2]])
    if (picture := read(first)) is None:
        return []
    template = shrunk(grey_bytes(picture), SIDE)

    def aligned(row: int) -> Array:
        """Return the row's picture in the template's frame, band-pass filtered, with NaN where it does not reach."""
        if (picture := read(row)) is None:
            return np.full(template.size, np.nan, np.float32)
        [pair] = candidates.align_pair(fingerprints, first, row, either_way=False)
        grey = np.ascontiguousarray(oriented(grey_bytes(picture), pair["turn"]))
        box = pair["box"]
        if np.abs(box - overlay.FRAME).max() < _SAME_FRAME:
            placed = cv2.resize(grey, template.shape[::-1], interpolation=cv2.INTER_AREA).astype(np.float32)
        else:
            grey = shrunk(grey, SIDE)
            placed = overlay.placed(grey, overlay.refine(template, grey, box), template.shape)
        return cv2.subtract(cv2.GaussianBlur(placed, (5, 5), 0.8), cv2.GaussianBlur(placed, (11, 11), 2.5)).ravel()

    sampled = np.array(list(in_order(aligned, rows[:_SAMPLED].tolist(), threads)))
    usual = np.median(np.nan_to_num(sampled), axis=0)
    # Resizing changes every edge of the template, but only slightly and in few files. The upper quartile ignores that,
    # and finds the pixels at which many files differ.
    spreads = np.quantile(np.abs(np.nan_to_num(sampled - usual)), 0.75, axis=0) + 0.1
    positions = np.argsort(-spreads)[:_POSITIONS]
    others = in_order(lambda row: aligned(row)[positions], rows[_SAMPLED:].tolist(), threads)
    vectors = np.nan_to_num(np.vstack([sampled[:, positions], *others]) - usual[positions]) * spreads[positions]
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True) + 1e-6
    found = rows[nearest(vectors, vectors, _NEIGHBOURS + 1, jobs=threads)[1]]
    return [
        (row, other) for row, own in zip(rows.tolist(), found.tolist(), strict=True) for other in own if other != row
    ]
