"""Propose pairs of images from their fingerprints, and lay each pair's thumbnails over each other.

An image is summed up by the low frequencies of its thumbnail: in eight *turns* as a possible part, and in eighteen
*windows* as a possible whole. A part is proposed if one of its turns is near one of the whole's windows.
"""

import itertools
import math
from collections.abc import Callable, Iterator
from functools import cache, partial

import numpy as np

from spirula.aliases import Array
from spirula.kernels.alignment import align_boxes
from spirula.metrics import nearest
from spirula.search.copies.fingerprints import SIDE, thumbnails, turned
from spirula.search.shortlist import faiss_would_clash
from spirula.search.shortlist_arrays import new_lists
from spirula.threads import in_order

# `box` is the part's place in the whole, as shares of its sides, once the part has had its `turn`.
PAIR = np.dtype([("whole", "i4"), ("part", "i4"), ("turn", "i1"), ("window", "i1"), ("box", "f4", 4), ("score", "f4")])
TURNS = 8
_SPANS = np.array([(0, 1), (0, 0.9), (0.05, 0.95), (0.1, 1), (0.1, 0.9)])
_WINDOWS = np.array([*itertools.product(range(4), repeat=2), (4, 4), (0, 0)])  # the spans down and across
_BRIGHT_WINDOW, _GAIN = len(_WINDOWS) - 1, 1.3  # this one is brightened, since clipping changes a light picture much
_BOXES = _SPANS[_WINDOWS[:, ::-1]].transpose(0, 2, 1).reshape(-1, 4)
_FREQUENCIES = 8
_FAINT = 0.3  # levels of contrast, below which a picture counts as plain
_COLOR_WEIGHT = 0.002  # for a level. Colour only sorts colourways of one pattern, since a copy may be grey.
_FARTHEST = 0.6
_UPRIGHT = 0.01  # by which a turn must be nearer, so that a symmetric picture is not called turned
_NEIGHBOURS = 5  # of each window
_PARTS = 6  # that are aligned with each whole
_EXACT_ROWS = 6000
_VISITED_LISTS = 6
_BATCH = 1024


def propose(prints: Array, wholes: Array, parts: Array, threads: int) -> Iterator[Array]:
    """Pairs of rows of `prints`, for some `wholes` at a time. A score is the aligned thumbnails' correlation."""
    if not len(wholes) or not len(parts):
        return
    search = _searcher(prints, parts, len(wholes) * len(_WINDOWS), threads)
    for batch in _batches(wholes):
        distances, found = (each.ravel() for each in search(_as_wholes(prints[batch]).reshape(-1, _FREQUENCIES**2)))
        rows, windows = np.divmod(np.arange(len(found)) * len(batch) * len(_WINDOWS) // len(found), len(_WINDOWS))
        pairs = _pairs(
            batch[rows], parts[found // TURNS], found % TURNS, windows, -distances - _UPRIGHT * (found % TURNS > 0)
        )
        pairs = best_of_each(pairs[(found >= 0) & (distances < _FARTHEST) & (pairs["whole"] != pairs["part"])], _PARTS)
        yield from in_order(lambda some: _aligned(prints, some), np.array_split(pairs, threads), threads)


def lay_over(prints: Array, one: int, other: int, either_way: bool = True) -> Array:
    """The best alignment of two given images, with either as the whole, or else with the first."""
    rows = np.array([one, other])
    differences = _as_wholes(prints[rows])[:, np.newaxis] - _as_parts(prints[rows[::-1]])[:, :, np.newaxis]
    distances = np.linalg.norm(differences[: 1 + either_way], axis=3) + _UPRIGHT * (np.arange(TURNS) > 0)[:, np.newaxis]
    ways, turns, windows = np.unravel_index(distances.argsort(axis=None)[:4], distances.shape)
    pairs = _aligned(prints, _pairs(rows[ways], rows[1 - ways], turns, windows, 0))
    return pairs[[pairs["score"].round(2).argmax()]]


def best_of_each(pairs: Array, count: int) -> Array:
    """For each whole, its `count` parts of the highest scores, each once."""
    pairs = pairs[np.lexsort((-pairs["score"], pairs["whole"]))]
    pairs = pairs[np.sort(np.unique(pairs["whole"].astype(np.int64) << 32 | pairs["part"], return_index=True)[1])]
    return np.asarray(pairs[np.arange(len(pairs)) - np.searchsorted(pairs["whole"], pairs["whole"]) < count])


def _pairs(wholes: Array, parts: Array, turns: Array, windows: Array, scores: Array | float) -> Array:
    pairs = np.empty(len(wholes), PAIR)
    pairs["whole"], pairs["part"], pairs["turn"] = wholes, parts, turns
    pairs["window"], pairs["box"], pairs["score"] = windows, _BOXES[windows], scores
    return pairs


def _batches(rows: Array) -> list[Array]:
    return np.array_split(rows, math.ceil(len(rows) / _BATCH))


def _searcher(prints: Array, parts: Array, queries: int, threads: int) -> Callable[[Array], tuple[Array, Array]]:
    """A function that gives the distances and rows of some windows' nearest turns."""
    if min(queries, TURNS * len(parts)) <= _EXACT_ROWS or faiss_would_clash():
        return partial(_search_exactly, prints, parts, threads)
    centres = 2 * math.isqrt(TURNS * len(parts))
    lists = new_lists(_FREQUENCIES**2, centres)
    lists.nprobe, lists.cp.niter, lists.cp.min_points_per_centroid = _VISITED_LISTS, 5, 1
    sample = np.random.default_rng(0).permutation(parts)[: 4 * centres]
    lists.train(_as_parts(prints[sample]).reshape(-1, _FREQUENCIES**2))
    for batch in _batches(parts):
        lists.add(_as_parts(prints[batch]).reshape(-1, _FREQUENCIES**2))

    def search(windows: Array) -> tuple[Array, Array]:
        squares, rows = lists.search(windows, _NEIGHBOURS)
        return np.sqrt(np.abs(squares)), rows

    return search


def _search_exactly(prints: Array, parts: Array, threads: int, windows: Array) -> tuple[Array, Array]:
    distances, rows, first = np.empty((len(windows), 0)), np.empty((len(windows), 0), np.int64), 0
    for batch in _batches(parts):
        turns = _as_parts(prints[batch]).reshape(-1, _FREQUENCIES**2)
        near, found = nearest(windows, turns, _NEIGHBOURS, jobs=threads)
        distances, rows, first = np.c_[distances, near], np.c_[rows, found + first], first + len(turns)
        best = distances.argsort(axis=1, kind="stable")[:, :_NEIGHBOURS]
        distances, rows = np.take_along_axis(distances, best, 1), np.take_along_axis(rows, best, 1)
    return distances, rows


def _as_parts(prints: Array) -> Array:
    pictures, waves = thumbnails(prints), _waves()[0]
    spectra = [waves @ np.ascontiguousarray(turned(pictures, turn, (1, 2))) @ waves.T for turn in range(TURNS)]
    return _summary(np.stack(spectra, axis=1), prints)


def _as_wholes(prints: Array) -> Array:
    pictures, waves = thumbnails(prints), _waves().reshape(-1, SIDE)
    spectra = (waves @ pictures @ waves.T).reshape(len(prints), *_waves().shape[:2] * 2)
    spectra = spectra.transpose(0, 1, 3, 2, 4)[:, _WINDOWS[:, 0], _WINDOWS[:, 1]]
    spectra[:, _BRIGHT_WINDOW] = _waves()[0] @ _brightened(pictures) @ _waves()[0].T
    return _summary(spectra, prints)


def _summary(spectra: Array, prints: Array) -> Array:
    """Vectors of about unit length. The mean and the three highest frequencies make way for plainness and colour."""
    frequencies = np.arange(_FREQUENCIES, dtype=np.float32)
    means, vectors = spectra[:, :, 0, 0], spectra * np.hypot.outer(frequencies, frequencies) ** 0.8
    vectors[:, :, 0, 0], vectors[:, :, -1, -2:], vectors[:, :, -2, -1] = _FAINT, 0, 0
    vectors /= np.sqrt(np.square(vectors).sum(axis=(2, 3), keepdims=True))
    vectors[:, :, -1, -1] = _COLOR_WEIGHT * means * (0.25 + vectors[:, :, 0, 0])
    vectors[:, :, -1, -2], vectors[:, :, -2, -1] = _COLOR_WEIGHT * prints["chroma"].T[:, :, np.newaxis]
    return vectors.reshape(*vectors.shape[:2], -1)


@cache
def _waves() -> Array:
    """For each span, the cosines over it. All but the first sum to 0, so that brightness does not leak into them."""
    starts, ends = _SPANS.T[:, :, np.newaxis, np.newaxis]
    along = ((np.arange(SIDE) + 0.5) / SIDE - starts) / (ends - starts)
    taper = np.sin(np.pi * along.clip(0, 1)) ** 0.5
    taper /= taper.sum(axis=2, keepdims=True)
    cosines = np.cos(np.pi * np.arange(_FREQUENCIES)[:, np.newaxis] * along)
    cosines[:, 1:] -= (cosines[:, 1:] * taper).sum(axis=2, keepdims=True)
    return np.asarray(cosines * taper, np.float32)


def _aligned(prints: Array, pairs: Array) -> Array:
    wholes, is_bright = thumbnails(prints[pairs["whole"]]), pairs["window"] == _BRIGHT_WINDOW
    wholes[is_bright] = _brightened(wholes[is_bright])
    wholes, parts = _details(wholes), _details(thumbnails(prints[pairs["part"]]))
    for turn in range(1, TURNS):
        parts[pairs["turn"] == turn] = turned(parts[pairs["turn"] == turn], turn, (1, 2))
    pairs, boxes, scores = pairs.copy(), pairs["box"].astype(np.float64), np.empty(len(pairs))
    align_boxes(parts, wholes, 5, boxes, scores)
    # Two plain pictures have nothing to align, and nothing that speaks against them.
    are_plain = np.maximum(parts.std(axis=(1, 2)), wholes.std(axis=(1, 2))) < _FAINT
    pairs["box"] = np.where(are_plain[:, np.newaxis], _BOXES[0], boxes)
    pairs["score"] = np.where(are_plain, 1, np.nan_to_num(scores))
    return pairs


def _brightened(pictures: Array) -> Array:
    """The knee is soft, because each pixel of a thumbnail stands for many, of which some clip before others."""
    return np.asarray(255 - np.logaddexp(0, (255 - _GAIN * pictures) / 8) * 8)


def _details(pictures: Array) -> Array:
    """Without the shading, which unrelated pictures often share."""
    blur = np.exp(
        -0.5 * np.minimum(np.subtract.outer(np.arange(SIDE), np.arange(SIDE)) ** 2 / 2**2, 40), dtype=np.float32
    )
    blur /= blur.sum(axis=1, keepdims=True)
    return np.asarray(pictures - blur @ pictures @ blur.T)
