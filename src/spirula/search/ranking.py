"""Answer a query: the nearest vectors, re-ranked, and in an index with details led by the images that share points."""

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

_BY_VOTES, _BY_VECTORS = 40, 20  # images whose points are checked against each example's
_READ = 64  # vectors, for re-ranking in a large index
_SLACK = 0.3
_CHANCE = 1.9  # times the usual weight of a check, up to which it is no evidence
_LEAST_USUAL = 0.7  # for 600 points, as most pairs of photographs give; a few checks cannot tell what is usual
_EVIDENCE_POWER = 6  # an image's place is divided by its evidence to this power
_LEAD = 2  # is added to a place, so that the first ones do not outweigh all else
_LAST = 1e9  # the places of avoided images start here


class Hit(NamedTuple):
    path: Path
    distance: float


class Query(NamedTuple):
    examples: Array
    avoided: Array | None
    points: list[Points]  # of the examples, if their details are to count


class Ranked(NamedTuple):
    """Images in no order. Lower places come first, and need not be whole numbers."""

    ids: Array
    distances: Array  # NaN where they are yet to be measured
    places: Array


def rank(
    snapshot: Snapshot, query: Query, k: int, metric: Metric, rerank: bool, selection: Selection | None
) -> list[Hit]:
    """Call it in a transaction."""
    search = _Search(snapshot, query.avoided, metric, selection)
    rankings = [search.by_vector(example, k, rerank) for example in query.examples]
    if query.points:
        rankings = list(map(search.with_details, rankings, query.examples, query.points, strict=True))
    ids, distances, places = (
        rankings[0] if len(rankings) == 1 else _fused(rankings, by_place=rerank or bool(query.points))
    )
    kept = np.flatnonzero(places <= np.sort(places)[:k].max(initial=-np.inf))
    if len(unknown := kept[np.isnan(distances[kept])]):
        read = vectors.by_id(snapshot.store, ids[unknown])
        measured = dict(zip(read.ids.tolist(), _least_distances(query.examples, read.matrix, metric), strict=True))
        distances[unknown] = [measured.get(number, np.inf) for number in ids[unknown].tolist()]
    paths = snapshot.paths(ids[kept], selection)
    hits = sorted((places[row], distances[row], path) for row, own in zip(kept, paths, strict=True) for path in own)
    return [Hit(Path(path), float(distance)) for _, distance, path in hits[:k]]


class _Search(NamedTuple):
    snapshot: Snapshot
    avoided: Array | None
    metric: Metric
    selection: Selection | None

    def by_vector(self, example: Array, k: int, rerank: bool) -> Ranked:
        is_usual = rerank and self.metric == "l2" and self.avoided is None and self.selection is None and k <= _READ
        # A large index re-ranks a plain query on the shortlist's compressed vectors, which spares reading most vectors.
        if is_usual and (near := self.snapshot.sketch(example, reranking.SHORTLIST, _READ)):
            places = reranking.new_ranks(example, near.vectors, near.distances, "l2", compressed=near.sketches)
            is_exact = np.arange(len(near.ids)) < _READ
            return Ranked(near.ids, np.where(is_exact, near.distances, np.nan), places.astype(float))
        depth = max(k, reranking.SHORTLIST) if rerank else k
        if self.avoided is not None:
            depth *= 4  # many candidates may turn out to be nearer to an avoided example
        found, distances = self.snapshot.closest(example, self.metric, depth, self.selection)
        places = self._shunning(found.matrix, distances)
        rows, wanted_ranks = reranking.order_candidates(
            example, found.matrix, distances, np.flatnonzero(places == 0), self.metric, rerank, self.avoided
        )
        places[rows] = wanted_ranks
        return Ranked(found.ids, distances, places)

    def with_details(self, ranked: Ranked, example: Array, points: Points) -> Ranked:
        """Images that share points with the example move up, even from beyond those that its vector found."""
        evidence = self._evidence(points, ranked.ids[np.argsort(ranked.places)[:_BY_VECTORS]])
        others = vectors.by_id(self.snapshot.store, np.setdiff1d(np.array(list(evidence), np.int64), ranked.ids))
        far = _least_distances(example[np.newaxis], others.matrix, self.metric)
        added = Ranked(others.ids, far, np.maximum(self._shunning(others.matrix, far), reranking.SHORTLIST))
        ids, distances, places = map(np.concatenate, zip(ranked, added, strict=True))
        gains = np.array([evidence.get(number, 1) for number in ids.tolist()]) ** _EVIDENCE_POWER
        moved = np.where(distances == 0, 0, (places + _LEAD) / gains)
        return Ranked(ids, distances, np.where(places < _LAST, np.searchsorted(np.sort(moved), moved), places))

    def _shunning(self, matrix: Array, distances: Array) -> Array:
        """0 for an image that is nearer to the example than to any avoided one, and for another its place, last."""
        excess = distances - _least_distances(self.avoided, matrix, self.metric)
        return np.where(excess > 0, _LAST * (1 + excess / (distances + 1e-30)), 0)

    def _evidence(self, points: Points, leading: Array) -> dict[int, float]:
        """For each image whose points agree with the example's beyond chance, by what factor."""
        proposed = self.snapshot.sharing_points(points, _BY_VOTES, self.selection)
        checked = storage.by_id(self.snapshot.store, np.union1d(leading, proposed))
        weights = np.array([consensus(points, each, _SLACK).weight for each in checked.values()])
        usual = max(float(np.quantile(weights, 0.25)) if len(weights) >= _BY_VOTES else 0, _LEAST_USUAL)
        return {n: ratio for n, ratio in zip(checked, (weights / (_CHANCE * usual)).tolist(), strict=True) if ratio > 1}


def _fused(rankings: list[Ranked], by_place: bool) -> Ranked:
    """Each example has its say, even one that is far from every image, and an image that suits several comes early."""
    every_id, distances, places = map(np.concatenate, zip(*rankings, strict=True))
    ids, rows = np.unique(every_id, return_inverse=True)
    least, best = np.full((2, len(ids)), np.inf)
    np.fmin.at(least, rows, distances)
    np.minimum.at(best, rows, places)
    fused = -np.bincount(rows, (places + _LEAD) ** -2.0) if by_place else least - least.max()
    # The nearest example need not be among those that brought an image up.
    return Ranked(ids, np.full(len(ids), np.nan), np.where(best < _LAST, fused, best))


def _least_distances(examples: Array | None, matrix: Array, metric: Metric) -> Array:
    if examples is None or not len(matrix):
        return np.full(len(matrix), np.inf)
    return np.asarray(pairwise(examples, matrix, metric).min(axis=0))
