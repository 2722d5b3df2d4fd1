"""Propose pairs of images from their fingerprints, and align the thumbnails of each pair.

An image is represented by the low frequencies of its thumbnail. As a possible part it has a vector for each of its
eight turns, and as a possible whole it has one for each of eighteen windows, most of which are slight crops. A pair is
proposed if one of the part's vectors is near one of the whole's.
"""

import itertools
import math
from collections.abc import Callable, Iterator
from functools import cache, partial

import numpy as np

from spirula.aliases import Array
from spirula.kernels.alignment import align_boxes
from spirula.metrics import nearest
from spirula.search.copies.fingerprints import SIDE, oriented, thumbnails
from spirula.search.shortlist import faiss_would_clash
from spirula.search.shortlist_arrays import new_lists
from spirula.threads import in_order

# `whole` and `part` are rows of the fingerprints. `box` is where the part lies in the whole after its `turn`.
PAIR = np.dtype([("whole", "i4"), ("part", "i4"), ("turn", "i1"), ("window", "i1"), ("box", "f4", 4), ("score", "f4")])
TURNS = 8
_SPANS = np.array([(0, 1), (0, 0.9), (0.05, 0.95), (0.1, 1), (0.1, 0.9)])  # a window's extents along one side
_WINDOWS = np.array([*itertools.product(range(4), repeat=2), (4, 4), (0, 0)])  # indices of spans: down, across
# The last window is the whole frame made brighter by this gain, because clipping changes a light picture a great deal.
_BRIGHT_WINDOW, _GAIN = len(_WINDOWS) - 1, 1.3
_BOXES = _SPANS[_WINDOWS[:, ::-1]].transpose(0, 2, 1).reshape(-1, 4)  # of the windows
_FREQUENCIES = 8  # along each side
_FAINT = 0.3  # grey levels of contrast, below which a picture counts as plain
# The weight of one level of colour. It is small because a copy may be grey: colour only has to order the colourways of
# one pattern.
_COLOR_WEIGHT = 0.002
_FARTHEST = 0.6  # the greatest distance between the vectors of a proposed pair
_TURN_PENALTY = 0.01  # added to the distance of a turned part, so that a symmetric picture is not reported as turned
_NEIGHBOURS = 5  # fetched for each window
_PARTS = 6  # the number of best parts that are aligned with each whole
_EXACT_ROWS = 6000  # the search is approximate once both the windows and the turns are more than this
_VISITED_LISTS = 6
_BATCH = 1024


def propose(fingerprints: Array, wholes: Array, parts: Array, threads: int) -> Iterator[Array]:
    """Yield arrays of `PAIR`, for some of the `wholes` at a time. `wholes` and `parts` are rows of `fingerprints`.

    A pair's score is the correlation of its aligned thumbnails.
    """
    if not len(wholes) or not len(parts):
        return
    search = _searcher(fingerprints, parts, len(wholes) * len(_WINDOWS), threads)
    for batch in _batches(wholes):
        distances, found = search(_as_wholes(fingerprints[batch]).reshape(-1, _FREQUENCIES**2))
        queries = np.arange(len(found)).repeat(found.shape[1])
        distances, found = distances.ravel(), found.ravel()
        rows, windows = np.divmod(queries, len(_WINDOWS))
        part_rows, turns = np.divmod(found, TURNS)
        pairs = _pairs(batch[rows], parts[part_rows], turns, windows, -distances - _TURN_PENALTY * (turns > 0))
        is_candidate = (found >= 0) & (distances < _FARTHEST) & (pairs["whole"] != pairs["part"])
        pairs = best_of_each(pairs[is_candidate], _PARTS)
        yield from in_order(lambda some: _aligned(fingerprints, some), np.array_split(pairs, threads), threads)


def align_pair(fingerprints: Array, one: int, other: int, either_way: bool = True) -> Array:
    """Return the best alignment of two images, as an array of one `PAIR`.

    Either image may be the whole, unless `either_way` is false: then it is the first.
    """
    rows = np.array([one, other])
    differences = _as_wholes(fingerprints[rows])[:, np.newaxis] - _as_parts(fingerprints[rows[::-1]])[:, :, np.newaxis]
    if not either_way:
        differences = differences[:1]
    distances = np.linalg.norm(differences, axis=3) + _TURN_PENALTY * (np.arange(TURNS) > 0)[:, np.newaxis]
    ways, turns, windows = np.unravel_index(distances.argsort(axis=None)[:4], distances.shape)
    pairs = _aligned(fingerprints, _pairs(rows[ways], rows[1 - ways], turns, windows, 0))
    return pairs[[pairs["score"].round(2).argmax()]]


def best_of_each(pairs: Array, count: int) -> Array:
    """Keep each whole's `count` best-scoring parts. A part that was proposed several times is kept once."""
    pairs = pairs[np.lexsort((-pairs["score"], pairs["whole"]))]
    keys = pairs["whole"].astype(np.int64) << 32 | pairs["part"]
    pairs = pairs[np.sort(np.unique(keys, return_index=True)[1])]
    ranks = np.arange(len(pairs)) - np.searchsorted(pairs["whole"], pairs["whole"])
    return np.asarray(pairs[ranks < count])


def _pairs(wholes: Array, parts: Array, turns: Array, windows: Array, scores: Array | float) -> Array:
    pairs = np.empty(len(wholes), PAIR)
    pairs["whole"], pairs["part"], pairs["turn"] = wholes, parts, turns
    pairs["window"], pairs["box"], pairs["score"] = windows, _BOXES[windows], scores
    return pairs


def _batches(rows: Array) -> list[Array]:
    return np.array_split(rows, math.ceil(len(rows) / _BATCH))


def _searcher(fingerprints: Array, parts: Array, queries: int, threads: int) -> Callable[[Array], tuple[Array, Array]]:
    """Return a function from windows' vectors to the distances and rows of the nearest among the parts' turns."""
    if min(queries, TURNS * len(parts)) <= _EXACT_ROWS or faiss_would_clash():
        return partial(_search_exactly, fingerprints, parts, threads)
    centres = 2 * math.isqrt(TURNS * len(parts))
    lists = new_lists(_FREQUENCIES**2, centres)
    lists.nprobe = _VISITED_LISTS
    lists.cp.niter = 5
    lists.cp.min_points_per_centroid = 1
    sample = np.random.default_rng(0).permutation(parts)[: 4 * centres]
    lists.train(_as_parts(fingerprints[sample]).reshape(-1, _FREQUENCIES**2))
    for batch in _batches(parts):
        lists.add(_as_parts(fingerprints[batch]).reshape(-1, _FREQUENCIES**2))

    def search(windows: Array) -> tuple[Array, Array]:
        squares, rows = lists.search(windows, _NEIGHBOURS)
        return np.sqrt(np.abs(squares)), rows

    return search


def _search_exactly(fingerprints: Array, parts: Array, threads: int, windows: Array) -> tuple[Array, Array]:
    distances, rows = np.empty((len(windows), 0)), np.empty((len(windows), 0), np.int64)
    first = 0
    for batch in _batches(parts):
        turns = _as_parts(fingerprints[batch]).reshape(-1, _FREQUENCIES**2)
        near, found = nearest(windows, turns, _NEIGHBOURS, jobs=threads)
        distances, rows = np.c_[distances, near], np.c_[rows, found + first]
        first += len(turns)
        best = distances.argsort(axis=1, kind="stable")[:, :_NEIGHBOURS]
        distances, rows = np.take_along_axis(distances, best, 1), np.take_along_axis(rows, best, 1)
    return distances, rows


def _as_parts(fingerprints: Array) -> Array:
    """Return a vector for each turn of each image, in the shape (images, turns, values)."""
    pictures, bases = thumbnails(fingerprints), _cosine_bases()[0]
    spectra = [bases @ np.ascontiguousarray(oriented(pictures, turn, (1, 2))) @ bases.T for turn in range(TURNS)]
    return _spectrum_vectors(np.stack(spectra, axis=1), fingerprints)


def _as_wholes(fingerprints: Array) -> Array:
    """Return a vector for each window of each image, in the shape (images, windows, values)."""
    pictures, bases = thumbnails(fingerprints), _cosine_bases().reshape(-1, SIDE)
    spectra = (bases @ pictures @ bases.T).reshape(len(fingerprints), *_cosine_bases().shape[:2] * 2)
    spectra = spectra.transpose(0, 1, 3, 2, 4)[:, _WINDOWS[:, 0], _WINDOWS[:, 1]]
    spectra[:, _BRIGHT_WINDOW] = _cosine_bases()[0] @ _brightened(pictures) @ _cosine_bases()[0].T
    return _spectrum_vectors(spectra, fingerprints)


def _spectrum_vectors(spectra: Array, fingerprints: Array) -> Array:
    """Turn spectra into vectors of about unit length, in which higher frequencies weigh more.

    Four coefficients are overwritten. The mean becomes a constant, so that all plain pictures get nearly the same
    vector. The three highest frequencies become the brightness and the two values of chroma.
    """
    frequencies = np.arange(_FREQUENCIES, dtype=np.float32)
    means = spectra[:, :, 0, 0]
    vectors = spectra * np.hypot.outer(frequencies, frequencies) ** 0.8
    vectors[:, :, 0, 0] = _FAINT
    vectors[:, :, -1, -2:] = vectors[:, :, -2, -1] = 0
    vectors /= np.sqrt(np.square(vectors).sum(axis=(2, 3), keepdims=True))
    vectors[:, :, -1, -1] = _COLOR_WEIGHT * means * (0.25 + vectors[:, :, 0, 0])
    vectors[:, :, -1, -2], vectors[:, :, -2, -1] = _COLOR_WEIGHT * fingerprints["chroma"].T[:, :, np.newaxis]
    return vectors.reshape(*vectors.shape[:2], -1)


@cache
def _cosine_bases() -> Array:
    """Return a tapered cosine basis over each span, in the shape (spans, frequencies, pixels).

    Every cosine but the first sums to 0, so that brightness does not leak into its coefficient.
    """
    starts, ends = _SPANS.T[:, :, np.newaxis, np.newaxis]
    along = ((np.arange(SIDE) + 0.5) / SIDE - starts) / (ends - starts)
    taper = np.sin(np.pi * along.clip(0, 1)) ** 0.5
    taper /= taper.sum(axis=2, keepdims=True)
    cosines = np.cos(np.pi * np.arange(_FREQUENCIES)[:, np.newaxis] * along)
    cosines[:, 1:] -= (cosines[:, 1:] * taper).sum(axis=2, keepdims=True)
    return np.asarray(cosines * taper, np.float32)


def _aligned(fingerprints: Array, pairs: Array) -> Array:
    """Return the pairs with their boxes refined, and with the correlation of their thumbnails as their scores."""
    wholes = thumbnails(fingerprints[pairs["whole"]])
    is_bright = pairs["window"] == _BRIGHT_WINDOW
    wholes[is_bright] = _brightened(wholes[is_bright])
    wholes, parts = _high_pass(wholes), _high_pass(thumbnails(fingerprints[pairs["part"]]))
    for turn in range(1, TURNS):
        parts[pairs["turn"] == turn] = oriented(parts[pairs["turn"] == turn], turn, (1, 2))
    pairs = pairs.copy()
    boxes, scores = pairs["box"].astype(np.float64), np.empty(len(pairs))
    align_boxes(parts, wholes, 5, boxes, scores)
    # Two plain pictures have nothing to align. They get a full score, and the comparison of their pixels decides.
    are_plain = np.maximum(parts.std(axis=(1, 2)), wholes.std(axis=(1, 2))) < _FAINT
    pairs["box"] = np.where(are_plain[:, np.newaxis], _BOXES[0], boxes)
    pairs["score"] = np.where(are_plain, 1, np.nan_to_num(scores))
    return pairs


def _brightened(pictures: Array) -> Array:
    """Brighten thumbnails, and clip them softly: a pixel is the mean of many, of which some clip before others."""
    return np.asarray(255 - np.logaddexp(0, (255 - _GAIN * pictures) / 8) * 8)


def _high_pass(pictures: Array) -> Array:
    """Remove the smooth shading, which unrelated pictures often share."""
    offsets = np.subtract.outer(np.arange(SIDE), np.arange(SIDE))
    blur = np.exp(-0.5 * np.minimum(offsets**2 / 2**2, 40), dtype=np.float32)
    blur /= blur.sum(axis=1, keepdims=True)
    return np.asarray(pictures - blur @ pictures @ blur.T)
