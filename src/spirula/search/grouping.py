"""Sort images into groups of like ones, by spectral clustering of the graph of near neighbours.

The graph's leading eigenvectors are weighted as in a diffusion map, after Coifman and Lafon, 2006, for a time that
suits the number of groups, and k-means divides them. Ward's method makes rival divisions, and the one with the best sum
of modularity and silhouette is kept. A large collection is sampled, and each other image joins the
group of its nearest in the sample.
"""

from pathlib import Path
from typing import Any

import numpy as np

from spirula.aliases import Array, Metric
from spirula.errors import OptionError
from spirula.metrics import check_count, nearest
from spirula.search import graph, vectors
from spirula.search.snapshot import Selection, Snapshot

_SAMPLE, _SAMPLE_VALUES = 5000, 1 << 25
_MOST_GROUPS = 500
_TRIED_COUNTS = (*range(2, 13), 14, 16, 18, 20, 23, 26, 30, 35, 40)
_ONE_SIDED = 0.1
_COPY = 0.01  # of the usual squared distance
_RESOLUTION = 0.5  # of modularity: the lower, the fewer groups are chosen
_FEWEST = 6  # images that are divided unasked
_CLEAR = 0.3  # a silhouette
# Even a shapeless cloud can be cut with some gain, so leaving it whole has a merit: as a collection; as a group.
_UNDIVIDED = 0.2, 0.24
_JUDGED = 1500  # images, for a silhouette
_NEAREST = 8  # images, by whose distance one is judged to be odd
_ODD, _LEAST_DEVIATION = 2.8, 0.08  # in deviations; as the log of a ratio of distances


class Groups(list[list[Path]]):
    """The groups, the largest first. Each image is in one. `odd` lists those that are like few others."""

    odd: list[Path]


def find_groups(snapshot: Snapshot, selection: Selection | None, metric: Metric, count: int | None) -> Groups:
    ids = vectors.ids_in_use(snapshot.store) if selection is None else selection.ids
    size = max(min(_SAMPLE, _SAMPLE_VALUES // snapshot.size), _MOST_GROUPS)
    sample = vectors.by_id(snapshot.store, np.random.default_rng(0).permutation(ids)[:size])
    squares = graph.squared_distances(sample.matrix, metric)
    # Copies of one picture would be each other's only neighbours, so one stands for them.
    is_first = ~np.tril(squares <= _COPY * np.median(squares), -1).any(axis=1)
    sample, squares = vectors.Block(sample.ids[is_first], sample.matrix[is_first]), squares[np.ix_(is_first, is_first)]
    if count is not None and check_count(count, "count") > (most := min(len(sample.ids), _MOST_GROUPS)):
        raise OptionError(f"there cannot be {count} groups: the most is {most}, as copies of one picture stay together")
    labels = _cluster(squares, count)
    ids, labels, offsets, oddness = _place(snapshot, ids, sample, labels, metric)
    paths, is_odd = snapshot.paths(ids, selection), oddness > _ODD
    members: dict[int, list[Path]] = {}
    for row in np.lexsort((offsets, is_odd)).tolist():
        members.setdefault(labels[row], []).extend(map(Path, paths[row]))
    found = Groups(sorted(members.values(), key=len, reverse=True))
    found.odd = [Path(path) for row in np.argsort(-oddness)[: is_odd.sum()] for path in paths[row]]
    return found


def _cluster(squares: Array, count: int | None, is_group: bool = False) -> Array:
    from scipy.cluster.hierarchy import fcluster, linkage
    from scipy.sparse import csr_array
    from scipy.spatial.distance import squareform

    size = len(squares)
    if count in (1, size) or (count is None and size < _FEWEST):
        return np.arange(size) % (count or 1)
    neighbours, ties = graph.neighbour_ties(squares, int(np.clip(size // 6, 2, graph.NEIGHBOURS)))
    chosen = csr_array((ties.ravel(), neighbours.ravel(), np.arange(size + 1) * ties.shape[1]), (size, size), float)
    edges = chosen.minimum(chosen.T) + _ONE_SIDED * chosen.maximum(chosen.T)
    counts = [count] if count else [each for each in _TRIED_COUNTS if each <= max(size // 3, 2)]
    values, axes = _spectrum(edges, min(max(counts) + 40, size))
    trials = [_divide(values, axes, each, 10 if count else 2) for each in counts]
    # A graph of neighbours cannot hold apart a group that is smaller than a neighbourhood, and a tree of merges can.
    distances = np.sqrt(squares.clip(0)) * ~np.eye(size, dtype=bool)
    tree = linkage(squareform(distances, checks=False), "ward")
    trials += [fcluster(tree, each, "maxclust") - 1 for each in counts]
    if count is None:  # a lone image is an odd one out, not a group
        trials = [np.zeros(size, int), *(each for each in trials if np.bincount(each).min() > 1)]
    trials = [each for each in trials if count in (None, len(set(each)))] or trials

    def merit(labels: Array) -> float:
        return _modularity(edges, labels) + (_apartness(distances, labels) if labels.any() else _UNDIVIDED[is_group])

    labels = max(trials, key=merit)
    if count is None and labels.any() and _apartness(distances, labels):
        # Beside groups that are far apart, finer ones would go unnoticed, so each is looked at alone.
        for rows in [np.flatnonzero(labels == label) for label in set(labels)]:
            labels[rows] = labels.max() + 1 + _cluster(squares[np.ix_(rows, rows)], None, is_group=True)
    return np.unique(labels, return_inverse=True)[1]


def _spectrum(edges: Any, count: int) -> tuple[Array, Array]:
    """The greatest eigenvalues of the normalised graph, falling, and their vectors."""
    from scipy.linalg import eigh
    from scipy.sparse.linalg import eigsh

    scale, size = edges.sum(axis=1) ** -0.5, edges.shape[0]
    normalised = edges * scale * scale[:, np.newaxis]
    if size <= 20 * count:
        values, axes = eigh(normalised.toarray(), subset_by_index=(size - count, size - 1))
    else:
        values, axes = eigsh(normalised.tocsr(), count, which="LA", v0=np.random.default_rng(0).random(size))
    return values[::-1], axes[:, ::-1]


def _divide(values: Array, axes: Array, count: int, starts: int) -> Array:
    from sklearn.cluster import KMeans

    # By this time, the first axis that `count` groups do not need has faded to three fifths.
    time = 0.5 / max(1 - values[count], 1e-4)
    places = axes * values.clip(1e-3, 1) ** time
    places /= np.linalg.norm(places, axis=1, keepdims=True) + 1e-30
    return np.asarray(KMeans(count, n_init=starts, random_state=0).fit_predict(places))


def _modularity(edges: Any, labels: Array) -> float:
    """The share of the ties that lie within groups, less a part of what chance would put there."""
    listed = edges.tocoo()
    within = listed.data[labels[listed.row] == labels[listed.col]].sum() / listed.data.sum()
    return float(
        within - _RESOLUTION * np.square(np.bincount(labels[listed.row], listed.data) / listed.data.sum()).sum()
    )


def _apartness(distances: Array, labels: Array) -> float:
    """The silhouette, as far as it shows groups that stand clear. Below that, it favours no better ones."""
    from sklearn.metrics import silhouette_score

    step = len(labels) // _JUDGED + 1
    if not 1 < len(set(labels[::step])) < len(labels[::step]):
        return 0
    return 3 * max(float(silhouette_score(distances[::step, ::step], labels[::step], metric="precomputed")) - _CLEAR, 0)


def _place(snapshot: Snapshot, ids: Array, sample: vectors.Block, labels: Array, metric: Metric) -> list[Array]:
    """Each image's id, its group, its distance from that group's mean, and how odd it is."""
    means = np.array([sample.matrix[labels == label].mean(axis=0) for label in range(labels.max() + 1)])
    neighbours, parts = int(np.clip(len(labels) // 3, 1, _NEAREST)), []
    for block in vectors.blocks_by_id(snapshot.store, ids):
        distances, rows = nearest(block.matrix, sample.matrix, neighbours + 1, metric)
        own, gaps = labels[rows[:, 0]], np.log(distances[:, -neighbours:].mean(axis=1) + 1e-20)
        parts.append((block.ids, own, np.linalg.norm(block.matrix - means[own], axis=1), gaps, rows[:, -neighbours:]))
    ids, own, offsets, gaps, rows = (np.concatenate(each) for each in zip(*parts, strict=True))
    # An odd image is far from its nearest others: for the collection, and more so than they are from theirs.
    oddness = 2 * gaps - np.median(gaps[ids.searchsorted(sample.ids)[rows]], axis=1)
    oddness -= np.median(oddness)
    return [ids, own, offsets, oddness / max(1.48 * float(np.median(np.abs(oddness))), _LEAST_DEVIATION)]
