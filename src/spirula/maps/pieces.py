"""A map is made, stored and written in pieces, so that no step needs all of it in memory."""

from typing import NamedTuple

from spirula.aliases import Array, Box

UNKNOWN = -1


class Piece(NamedTuple):
    """The map of one box of an image. Each array has the height and width of the box."""

    box: Box
    labels: Array  # int16: each pixel's index in the classes, or UNKNOWN
    confidence: Array  # uint8, with 255 for certain
    valid: Array | None  # which pixels have data; None if all do
    probabilities: Array | None  # uint8, with a last axis for the classes; None unless they were requested
