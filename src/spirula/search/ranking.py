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
from spirula.search.vectors import Block

_BY_VOTES, _BY_VECTORS = 40, 20  # images whose points are checked against each example's
_SLACK = 0.3
_CHANCE = 1.5  # times the usual weight of a check, up to which it is no evidence
_LEAST_USUAL = 0.7  # for 600 points, as most pairs of photographs give; a few checks cannot tell what is usual
_EVIDENCE_WEIGHT = 3  # against the log of the place that the vectors give


class Hit(NamedTuple):
    path: Path
    distance: float


class Query(NamedTuple):
    examples: Array
    avoided: Array | None
    points: list[Points]  # of the examples, if their details are to count


def rank(
    snapshot: Snapshot, query: Query, k: int, metric: Metric, rerank: bool, selection: Selection | None
) -> list[Hit]:
    """Call it in a transaction."""
    found, distances, is_shunned = _nearest(snapshot, query, max(k, reranking.SHORTLIST * rerank), metric, selection)
    places = np.arange(len(distances), dtype=float)
    welcome = len(distances) - int(is_shunned.sum())
    places[:welcome] = np.searchsorted(distances[:welcome], distances[:welcome])  # equal distances share a place
    if rerank:
        shortlist = found.matrix[: min(welcome, reranking.SHORTLIST)]
        places[:welcome] = reranking.places(query.examples, shortlist, distances[:welcome], metric, query.avoided)
    ids = found.ids
    if query.points:
        ids, distances, places = _with_details(snapshot, query, ids, distances, places, welcome, metric, selection)
    kept = np.flatnonzero(places <= np.sort(places)[:k].max(initial=-np.inf))
    paths = snapshot.paths(ids[kept], selection)
    hits = sorted((places[row], distances[row], path) for row, own in zip(kept, paths, strict=True) for path in own)
    return [Hit(Path(path), float(distance)) for _, distance, path in hits[:k]]


def _nearest(
    snapshot: Snapshot, query: Query, wanted: int, metric: Metric, selection: Selection | None
) -> tuple[Block, Array, Array]:
    """By their distance from the nearest example, but with those last that are nearer still to an avoided one."""
    depth = wanted if query.avoided is None else 4 * wanted
    nearest = [snapshot.closest(example, metric, depth, selection) for example in query.examples]
    found, distances = nearest[0]
    if len(nearest) > 1:
        ids, rows = np.unique(np.concatenate([block.ids for block, _ in nearest]), return_index=True)
        found = Block(ids, np.concatenate([block.matrix for block, _ in nearest])[rows])
        distances = _least_distances(query.examples, found.matrix, metric)
    shunning = distances - _least_distances(query.avoided, found.matrix, metric)
    is_shunned = shunning > 0
    order = np.lexsort((distances, np.maximum(shunning, 0)))
    return Block(found.ids[order], found.matrix[order]), distances[order], is_shunned[order]


def _least_distances(examples: Array | None, matrix: Array, metric: Metric) -> Array:
    if examples is None or not len(matrix):
        return np.full(len(matrix), np.inf)
    return np.asarray(pairwise(examples, matrix, metric).min(axis=0))


def _with_details(
    snapshot: Snapshot,
    query: Query,
    ids: Array,
    distances: Array,
    places: Array,
    welcome: int,
    metric: Metric,
    selection: Selection | None,
) -> tuple[Array, Array, Array]:
    """The images with those added that only their points bring up, and new places that need not be whole numbers."""
    evidence = _evidence(snapshot, query.points, ids[np.argsort(places)[:_BY_VECTORS]], selection)
    others = vectors.by_id(snapshot.store, np.setdiff1d(np.array(list(evidence), np.int64), ids))
    far = _least_distances(query.examples, others.matrix, metric)
    is_kept = _least_distances(query.avoided, others.matrix, metric) >= far
    is_shunned = np.r_[np.arange(len(ids)) >= welcome, np.zeros(is_kept.sum(), bool)]
    places = np.r_[places, np.full(is_kept.sum(), reranking.SHORTLIST)]
    ids, distances = np.r_[ids, others.ids[is_kept]], np.r_[distances, far[is_kept]]
    gains = _EVIDENCE_WEIGHT * np.array([evidence.get(number, 0) for number in ids.tolist()])
    scores = np.log(np.minimum(places, reranking.SHORTLIST) + 2) + places * 1e-9 - gains
    return ids, distances, np.where(distances == 0, -np.inf, np.where(is_shunned, 100 + places, scores))


def _evidence(
    snapshot: Snapshot, examples: list[Points], leading: Array, selection: Selection | None
) -> dict[int, float]:
    """For each image whose points agree with an example's beyond chance, the log of how far beyond."""
    evidence: dict[int, float] = {}
    for example in examples:
        checked = storage.by_id(
            snapshot.store, np.union1d(leading, snapshot.sharing_points(example, _BY_VOTES, selection))
        )
        weights = np.array([consensus(example, each, _SLACK).weight for each in checked.values()])
        usual = max(float(np.quantile(weights, 0.25)) if len(weights) >= _BY_VOTES else 0, _LEAST_USUAL)
        for number, ratio in zip(checked, (weights / (_CHANCE * usual)).tolist(), strict=True):
            if ratio > 1:
                evidence[number] = max(evidence.get(number, 0), float(np.log(ratio)))
    return evidence
