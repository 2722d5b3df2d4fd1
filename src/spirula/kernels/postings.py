"""Inverted lists of points, and the votes that a query's points cast through them.

The first 16 bits of a point's code are the key of its list. Its entry there, a posting, is a 64-bit number. From the
highest bit down, that holds 45 more bits of the code (the signature), 3 bits of the angle and 16 of the image's number.
"""

import math

import numpy as np

from spirula.aliases import Array
from spirula.kernels.arithmetic import count_ones
from spirula.kernels.compiler import kernel

KEY_BITS = 16
KEYS = IMAGES = 1 << KEY_BITS
TURNS = 8
_SIGNATURE_SHIFT = 19
_SIGNATURE_MASK = np.uint64((1 << 64) - (1 << _SIGNATURE_SHIFT))
_FARTHEST, _SPREAD = 12, 7.5  # the greatest Hamming distance that votes, and the scale of the votes' weights


@kernel
def file_points(codes: Array, angles: Array, image: int, ends: Array, out_next: Array, out_postings: Array) -> None:
    """Append each point to the list of its key, unless that is full. `out_next` has each list's next free index."""
    for point in range(len(codes)):
        key = codes[point] & np.uint64(KEYS - 1)
        if out_next[key] < ends[key]:
            rest = np.uint64((angles[point] // (256 // TURNS)) * IMAGES + image)
            out_postings[out_next[key]] = (codes[point] & _SIGNATURE_MASK) | rest
            out_next[key] += 1


@kernel
def cast_votes(codes: Array, angles: Array, spans: Array, firsts: Array, postings: Array, out_votes: Array) -> None:
    """Add to `out_votes`, which has a row for each image and a column for each rotation between it and the query.

    `spans` gives the start and end of each list, for each point, segment and probe. `firsts` has each segment's first
    row. A point votes once for an image, and the more images it matches, the less each vote weighs.
    """
    weights = np.exp(-((np.arange(_FARTHEST + 1) / _SPREAD) ** 2))
    nearest = np.full(len(out_votes), _FARTHEST + 1, np.uint8)
    turns, matched = np.empty(len(out_votes), np.uint8), np.empty(len(out_votes), np.int64)
    for point in range(len(codes)):
        count, total = 0, 1.0
        for segment in range(len(firsts)):
            for start, end in spans[point, segment]:
                for posting in postings[start:end]:
                    distance = count_ones((posting ^ codes[point]) & _SIGNATURE_MASK)
                    if distance <= _FARTHEST:
                        image = firsts[segment] + np.int64(posting & np.uint64(IMAGES - 1))
                        total += weights[distance]
                        if image < len(nearest) and distance < nearest[image]:
                            if nearest[image] > _FARTHEST:
                                matched[count], count = image, count + 1
                            turn = np.int64(posting >> np.uint64(KEY_BITS)) - angles[point] // (256 // TURNS)
                            nearest[image], turns[image] = distance, turn % TURNS
        for image in matched[:count]:
            out_votes[image, turns[image]] += weights[nearest[image]] / math.sqrt(total)
            nearest[image] = _FARTHEST + 1
