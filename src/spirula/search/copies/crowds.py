"""Sort out a crowd: many pictures whose thumbnails are the same, such as forms on one template.

Each file is read at a middling size and laid over one of them. The places where the crowd varies most then tell which
files are nearest to each other.
"""

from collections.abc import Callable

import cv2
import numpy as np

from spirula.aliases import Array
from spirula.images.eight_bit import grey_bytes, shrunk
from spirula.metrics import nearest
from spirula.search.copies import candidates, overlay
from spirula.search.copies.fingerprints import turned
from spirula.threads import in_order

SIDE = 400
_SURVEYED = 128  # files that show where the crowd varies
_PLACES = 4096
_NEIGHBOURS = 3
_SAME_FRAME = 0.01  # of a side


def likely_pairs(
    prints: Array, rows: Array, read: Callable[[int], Array | None], threads: int
) -> list[tuple[int, int]]:
    """Each of the `rows` of `prints` with its nearest others. `read` gives a row's picture, if it can be read."""
    first = int(rows[np.argsort(prints["shape"][rows].prod(axis=1))[len(rows) // 2]])  # of the commonest size, mostly
    if (picture := read(first)) is None:
        return []
    template = shrunk(grey_bytes(picture), SIDE)

    def laid_over(row: int) -> Array:
        """Its details in the template's frame, and NaN where it does not reach."""
        if (picture := read(row)) is None:
            return np.full(template.size, np.nan, np.float32)
        [pair] = candidates.lay_over(prints, first, row, either_way=False)
        grey, box = np.ascontiguousarray(turned(grey_bytes(picture), pair["turn"])), pair["box"]
        if np.abs(box - overlay.FRAME).max() < _SAME_FRAME:
            placed = cv2.resize(grey, template.shape[::-1], interpolation=cv2.INTER_AREA).astype(np.float32)
        else:
            placed = overlay.placed(grey := shrunk(grey, SIDE), overlay.refine(template, grey, box), template.shape)
        return cv2.subtract(cv2.GaussianBlur(placed, (5, 5), 0.8), cv2.GaussianBlur(placed, (11, 11), 2.5)).ravel()

    surveyed = np.array(list(in_order(laid_over, rows[:_SURVEYED].tolist(), threads)))
    usual = np.median(np.nan_to_num(surveyed), axis=0)
    # Resizing changes every edge of the template, but in few files and by little. What most differ in weighs more.
    spreads = np.quantile(np.abs(np.nan_to_num(surveyed - usual)), 0.75, axis=0) + 0.1
    places = np.argsort(-spreads)[:_PLACES]
    others = in_order(lambda row: laid_over(row)[places], rows[_SURVEYED:].tolist(), threads)
    vectors = np.nan_to_num(np.vstack([surveyed[:, places], *others]) - usual[places]) * spreads[places]
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True) + 1e-6
    found = rows[nearest(vectors, vectors, _NEIGHBOURS + 1, jobs=threads)[1]]
    return [
        (row, other) for row, own in zip(rows.tolist(), found.tolist(), strict=True) for other in own if other != row
    ]
