"""Turn scores into probabilities and labels. Each array here has one plane for each class, along its first axis."""

from collections.abc import Iterable

import numpy as np

from spirula.aliases import Array, Box
from spirula.dense.boxes import shape_of
from spirula.kernels.labelling import keep_best, softmax_in_place
from spirula.maps.pieces import UNKNOWN, Piece


def softmax(scores: Array) -> Array:
    """Turn contiguous float32 scores into probabilities in place, and return them."""
    softmax_in_place(scores.reshape(len(scores), -1))
    return scores


def best_of(planes: Iterable[Array], labels: Iterable[int]) -> tuple[Array, Array]:
    """Return, at each position, the label of the highest plane and that plane's value."""
    labelled = zip(planes, labels, strict=True)
    first, label = next(labelled)
    best, winners = first.copy(), np.full(first.shape, label, np.int16)
    for plane, label in labelled:
        keep_best(plane.ravel(), int(label), best.reshape(-1), winners.reshape(-1))
    return winners, best


def winners_of(planes: Array) -> Array:
    """Return ``planes.argmax(axis=0)`` as int16, several times as quickly as NumPy does."""
    return best_of(planes, range(len(planes)))[0]


def as_bytes(probabilities: Array) -> Array:
    """Round probabilities to the bytes 0 to 255."""
    return np.asarray(probabilities * np.float32(255) + np.float32(0.5), np.uint8)


def empty_piece(box: Box, classes: int, with_probabilities: bool) -> Piece:
    """Return the piece of a box that has no data."""
    shape = shape_of(box)
    probabilities = np.zeros((*shape, classes), np.uint8) if with_probabilities else None
    return Piece(
        box, np.full(shape, UNKNOWN, np.int16), np.zeros(shape, np.uint8), np.zeros(shape, bool), probabilities
    )
