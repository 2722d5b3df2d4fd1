"""Answer a query: find the nearest vectors, re-rank them, and move up the images that share local points with it.

The last step applies only to an index with details.
"""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from spirula.aliases import Array, Metric
from spirula.metrics import pairwise
from spirula.search import reranking, vectors
from spirula.search.details import storage
from spirula.search.details.matching import consensus
from spirula.search.details.points import Points
from spirula.search.snapshot import Selection, Snapshot

# Geometric verification is run on this many images from the inverted index, and on this many of the nearest vectors.
_BY_VOTES, _BY_VECTORS = 40, 20
_READ = 64  # the number of vectors that a large index reads from disk to re-rank a query
_SLACK = 0.3  # the fraction by which distances between points may differ in two views of a scene
_CHANCE = 1.9  # a match counts as evidence only above this multiple of the weight that unrelated images get
# The lowest estimate of that weight. Most pairs of photographs with 600 points give it, and it is also used when too
# few images were verified for an estimate.
_LEAST_USUAL = 0.7
_EVIDENCE_POWER = 6  # an image's rank is divided by its evidence raised to this power
_RANK_OFFSET = 2  # added to every rank, so that the first few ranks do not outweigh everything else
_AVOIDED_RANK = 1e9  # the ranks of images that resemble an avoided example start here


class Hit(NamedTuple):
    """One result of `Index.search`.

    Attributes
    ----------
    path : pathlib.Path
        The absolute path of the image.
    distance : float
        The metric's value between the image and the nearest example. Re-ranking changes the order of hits and not
        their distances, so a later hit may have a smaller one.

    Examples
    --------
    >>> path, distance = Hit(Path("oak.jpg"), 0.25)
    >>> path.name, distance
    ('oak.jpg', 0.25)
    """

    path: Path
    distance: float


class Query(NamedTuple):
    examples: Array  # a vector in each row
    avoided: Array | None  # likewise
    points: list[Points]  # the local points of each example, or an empty list if details are not used


class Ranked(NamedTuple):
    """Candidates in no particular order. A lower rank is better, and ranks need not be whole numbers."""

    ids: Array
    distances: Array  # NaN where the distance has not been computed yet
    ranks: Array


def rank(
    snapshot: Snapshot, query: Query, k: int, metric: Metric, rerank: bool, selection: Selection | None
) -> list[Hit]:
    """Return the `k` best hits. Call it in a transaction."""
    search = _Search(snapshot, query.avoided, metric, selection)
    rankings = [search.by_vector(example, k, rerank) for example in query.examples]
    if query.points:
        rankings = list(map(search.with_details, rankings, query.examples, query.points, strict=True))
    if len(rankings) == 1:
        ids, distances, ranks = rankings[0]
    else:
        ids, distances, ranks = _fuse(rankings, by_rank=rerank or bool(query.points))
    # Candidates that tie with the k-th are kept, because their paths break the tie.
    kept = np.flatnonzero(ranks <= np.sort(ranks)[:k].max(initial=-np.inf))
    unknown = kept[np.isnan(distances[kept])]
    if len(unknown):
        read = vectors.by_id(snapshot.store, ids[unknown])
        measured = dict(zip(read.ids.tolist(), _least_distances(query.examples, read.matrix, metric), strict=True))
        distances[unknown] = [measured.get(number, np.inf) for number in ids[unknown].tolist()]
    paths = snapshot.paths(ids[kept], selection)
    hits = sorted((ranks[row], distances[row], path) for row, own in zip(kept, paths, strict=True) for path in own)
    return [Hit(Path(path), float(distance)) for _, distance, path in hits[:k]]


class _Search(NamedTuple):
    """The settings that all the examples of one query share."""

    snapshot: Snapshot
    avoided: Array | None
    metric: Metric
    selection: Selection | None

    def by_vector(self, example: Array, k: int, rerank: bool) -> Ranked:
        """Rank at least `k` candidates, if the index has so many, by their vectors alone."""
        is_plain = rerank and self.metric == "l2" and self.avoided is None and self.selection is None and k <= _READ
        # A large index re-ranks a plain query on the shortlist's compressed vectors, which spares reading most vectors.
        if is_plain and (near := self.snapshot.search_compressed(example, reranking.SHORTLIST, _READ)):
            ranks = reranking.new_ranks(example, near.vectors, near.distances, "l2", compressed=near.compressed)
            is_exact = np.arange(len(near.ids)) < _READ
            return Ranked(near.ids, np.where(is_exact, near.distances, np.nan), ranks.astype(float))
        depth = max(k, reranking.SHORTLIST) if rerank else k
        if self.avoided is not None:
            depth *= 4  # many candidates may turn out to be nearer to an avoided example
        found, distances = self.snapshot.closest(example, self.metric, depth, self.selection)
        ranks = self._avoidance_ranks(found.matrix, distances)
        rows, wanted_ranks = reranking.order_candidates(
            example, found.matrix, distances, np.flatnonzero(ranks == 0), self.metric, rerank, self.avoided
        )
        ranks[rows] = wanted_ranks
        return Ranked(found.ids, distances, ranks)

    def with_details(self, ranked: Ranked, example: Array, points: Points) -> Ranked:
        """Move up the images that share points with the example, adding any that `ranked` lacks."""
        evidence = self._evidence(points, ranked.ids[np.argsort(ranked.ranks)[:_BY_VECTORS]])
        others = vectors.by_id(self.snapshot.store, np.setdiff1d(np.array(list(evidence), np.int64), ranked.ids))
        far = _least_distances(example[np.newaxis], others.matrix, self.metric)
        added = Ranked(others.ids, far, np.maximum(self._avoidance_ranks(others.matrix, far), reranking.SHORTLIST))
        ids, distances, ranks = map(np.concatenate, zip(ranked, added, strict=True))
        gains = np.array([evidence.get(number, 1) for number in ids.tolist()]) ** _EVIDENCE_POWER
        moved = np.where(distances == 0, 0, (ranks + _RANK_OFFSET) / gains)
        return Ranked(ids, distances, np.where(ranks < _AVOIDED_RANK, np.searchsorted(np.sort(moved), moved), ranks))

    def _avoidance_ranks(self, matrix: Array, distances: Array) -> Array:
        """Return a very late rank for each row that is nearer to an avoided example, and 0 for the others."""
        excess = distances - _least_distances(self.avoided, matrix, self.metric)
        return np.where(excess > 0, _AVOIDED_RANK * (1 + excess / (distances + 1e-30)), 0)

    def _evidence(self, points: Points, leading: Array) -> dict[int, float]:
        """Map the id of each image whose points match better than chance to the factor by which they do.

        The `leading` ids are verified, and so are those that the inverted index proposes.
        """
        proposed = self.snapshot.sharing_points(points, _BY_VOTES, self.selection)
        checked = storage.by_id(self.snapshot.store, np.union1d(leading, proposed))
        weights = np.array([consensus(points, each, _SLACK).weight for each in checked.values()])
        # Most of the verified images are unrelated, so the lower quartile estimates what chance gives.
        quartile = float(np.quantile(weights, 0.25)) if len(weights) >= _BY_VOTES else 0
        ratios = weights / (_CHANCE * max(quartile, _LEAST_USUAL))
        return {number: ratio for number, ratio in zip(checked, ratios.tolist(), strict=True) if ratio > 1}


def _fuse(rankings: list[Ranked], by_rank: bool) -> Ranked:
    """Merge the rankings of several examples, by reciprocal rank fusion or else by the least distance.

    Fusion by rank lets every example contribute hits, even one that is far from all images, and it favours an image
    that suits several examples.
    """
    every_id, distances, ranks = map(np.concatenate, zip(*rankings, strict=True))
    ids, rows = np.unique(every_id, return_inverse=True)
    least, best = np.full((2, len(ids)), np.inf)
    np.fmin.at(least, rows, distances)
    np.minimum.at(best, rows, ranks)
    fused = -np.bincount(rows, (ranks + _RANK_OFFSET) ** -2.0) if by_rank else least - least.max()
    # The distances are left to be computed again, since an image's nearest example may not have retrieved it.
    return Ranked(ids, np.full(len(ids), np.nan), np.where(best < _AVOIDED_RANK, fused, best))


def _least_distances(examples: Array | None, matrix: Array, metric: Metric) -> Array:
    """Return the distance from each row of `matrix` to its nearest example, or infinity without examples."""
    if examples is None or not len(matrix):
        return np.full(len(matrix), np.inf)
    return np.asarray(pairwise(examples, matrix, metric).min(axis=0))
