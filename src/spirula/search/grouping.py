"""Cluster an index's images, by spectral clustering of the graph of near neighbours.

The graph's leading eigenvectors are weighted as in a diffusion map, after Coifman and Lafon, 2006, with a diffusion
time that suits the number of groups, and k-means clusters them. Ward's method proposes other partitions, and the one
with the best sum of modularity and silhouette is kept. Of a large collection only a sample is clustered, and every
other image joins the group of its nearest neighbour in the sample.
"""

from pathlib import Path
from typing import Any

import numpy as np

from spirula.aliases import Array, Metric
from spirula.errors import OptionError
from spirula.metrics import check_count, nearest
from spirula.search import graph, vectors
from spirula.search.snapshot import Selection, Snapshot

_SAMPLE, _SAMPLE_VALUES = 5000, 1 << 25  # the most images, and the most values of their vectors, that are clustered
_MOST_GROUPS = 500
_TRIED_COUNTS = (*range(2, 13), 14, 16, 18, 20, 23, 26, 30, 35, 40)
_ONE_SIDED = 0.1  # the weight of an edge between two images of which only one has the other as a neighbour
_COPY = 0.01  # two images count as copies within this fraction of the median squared distance
_RESOLUTION = 0.5  # modularity's resolution: a lower one favours fewer groups
_FEWEST = 6  # fewer images than this form one group, unless a count is given
_CLEAR = 0.3  # the silhouette from which groups count as clearly separated
# Cutting even a shapeless cloud gains some modularity, so not cutting it gets a bonus. The first is for a whole
# collection, and the second for a group that has been found already.
_UNDIVIDED_COLLECTION, _UNDIVIDED_GROUP = 0.2, 0.24
_SILHOUETTE_SAMPLE = 1500  # the most images on which a silhouette is computed
_NEAREST = 8  # the number of neighbours whose mean distance shows whether an image is an outlier
_OUTLIER = 2.8  # the robust z-score from which it is one
_LEAST_DEVIATION = 0.08  # a floor under that score's standard deviation, as the log of a ratio of distances


class Groups(list[list[Path]]):
    """The result of `Index.groups`: a list of groups, each a list of absolute paths.

    Every image is in exactly one group. The largest group comes first, and in each group the most typical image.

    Attributes
    ----------
    odd : list of pathlib.Path
        The outliers, which resemble few other images, the most unusual first. Each is also at the end of its group.

    Examples
    --------
    >>> groups = index.groups(3)  # doctest: +SKIP
    >>> most_typical = [group[0] for group in groups]  # doctest: +SKIP
    """

    odd: list[Path]


def find_groups(snapshot: Snapshot, selection: Selection | None, metric: Metric, count: int | None) -> Groups:
    ids = vectors.ids_in_use(snapshot.store) if selection is None else selection.ids
    size = max(min(_SAMPLE, _SAMPLE_VALUES // snapshot.size), _MOST_GROUPS)
    sample = vectors.by_id(snapshot.store, np.random.default_rng(0).permutation(ids)[:size])
    squares = graph.squared_distances(sample.matrix, metric)
    # Copies of one picture would be each other's only neighbours, so only the first of them is clustered.
    is_first = ~np.tril(squares <= _COPY * np.median(squares), -1).any(axis=1)
    sample = vectors.Block(sample.ids[is_first], sample.matrix[is_first])
    squares = squares[np.ix_(is_first, is_first)]
    most = min(len(sample.ids), _MOST_GROUPS)
    if count is not None and check_count(count, "count") > most:
        raise OptionError(f"there cannot be {count} groups: the most is {most}, as copies of one picture stay together")
    labels = _cluster(squares, count)
    ids, labels, offsets, outlier_scores = _assign(snapshot, ids, sample, labels, metric)
    paths = snapshot.paths(ids, selection)
    is_outlier = outlier_scores > _OUTLIER
    members: dict[int, list[Path]] = {}
    for row in np.lexsort((offsets, is_outlier)).tolist():
        members.setdefault(labels[row], []).extend(map(Path, paths[row]))
    found = Groups(sorted(members.values(), key=len, reverse=True))
    found.odd = [Path(path) for row in np.argsort(-outlier_scores)[: is_outlier.sum()] for path in paths[row]]
    return found


def _cluster(squares: Array, count: int | None, is_group: bool = False) -> Array:
    """Return a label for each row of the squared distances. `is_group` is set when a group is divided further."""
    from scipy.cluster.hierarchy import fcluster, linkage
    from scipy.sparse import csr_array
    from scipy.spatial.distance import squareform

    size = len(squares)
    if count == 1 or (count is None and size < _FEWEST):
        return np.zeros(size, int)
    if count == size:
        return np.arange(size)
    neighbours, affinities = graph.neighbour_ties(squares, int(np.clip(size // 6, 2, graph.NEIGHBOURS)))
    chosen = csr_array(
        (affinities.ravel(), neighbours.ravel(), np.arange(size + 1) * affinities.shape[1]), (size, size), float
    )
    edges = chosen.minimum(chosen.T) + _ONE_SIDED * chosen.maximum(chosen.T)
    counts = [count] if count else [each for each in _TRIED_COUNTS if each <= max(size // 3, 2)]
    values, eigenvectors = _spectrum(edges, min(max(counts) + 40, size))
    partitions = [_spectral_labels(values, eigenvectors, each, 10 if count else 2) for each in counts]
    # The graph cannot separate a group that is smaller than a neighbourhood, but hierarchical clustering can.
    distances = np.sqrt(squares.clip(0)) * ~np.eye(size, dtype=bool)
    tree = linkage(squareform(distances, checks=False), "ward")
    partitions += [fcluster(tree, each, "maxclust") - 1 for each in counts]
    if count is None:  # a lone image is an outlier, not a group
        partitions = [np.zeros(size, int), *(each for each in partitions if np.bincount(each).min() > 1)]
    else:  # ties can leave a method with fewer groups than it was asked for
        partitions = [each for each in partitions if len(set(each)) == count] or partitions
    undivided_bonus = _UNDIVIDED_GROUP if is_group else _UNDIVIDED_COLLECTION

    def score(labels: Array) -> float:
        return _modularity(edges, labels) + (_separation(distances, labels) if labels.any() else undivided_bonus)

    labels = max(partitions, key=score)
    if count is None and labels.any() and _separation(distances, labels):
        # Groups that are far apart hide any finer structure, so each of them is clustered again by itself.
        for rows in [np.flatnonzero(labels == label) for label in set(labels)]:
            labels[rows] = labels.max() + 1 + _cluster(squares[np.ix_(rows, rows)], None, is_group=True)
    return np.unique(labels, return_inverse=True)[1]


def _spectrum(edges: Any, count: int) -> tuple[Array, Array]:
    """Return the `count` largest eigenvalues of the normalised graph, descending, and their eigenvectors."""
    from scipy.linalg import eigh
    from scipy.sparse.linalg import eigsh

    scale, size = edges.sum(axis=1) ** -0.5, edges.shape[0]
    normalised = edges * scale * scale[:, np.newaxis]
    if size <= 20 * count:
        values, eigenvectors = eigh(normalised.toarray(), subset_by_index=(size - count, size - 1))
    else:
        values, eigenvectors = eigsh(normalised.tocsr(), count, which="LA", v0=np.random.default_rng(0).random(size))
    return values[::-1], eigenvectors[:, ::-1]


def _spectral_labels(values: Array, eigenvectors: Array, count: int, starts: int) -> Array:
    """Cluster the diffusion map by k-means, with `starts` initialisations."""
    from sklearn.cluster import KMeans

    # After this diffusion time, the first eigenvector that `count` groups do not need has three fifths of its weight.
    time = 0.5 / max(1 - values[count], 1e-4)
    embedding = eigenvectors * values.clip(1e-3, 1) ** time
    embedding /= np.linalg.norm(embedding, axis=1, keepdims=True) + 1e-30
    return np.asarray(KMeans(count, n_init=starts, random_state=0).fit_predict(embedding))


def _modularity(edges: Any, labels: Array) -> float:
    """Return the share of the edges' weight that lies within groups, less part of what chance would put there."""
    listed = edges.tocoo()
    within = listed.data[labels[listed.row] == labels[listed.col]].sum() / listed.data.sum()
    shares = np.bincount(labels[listed.row], listed.data) / listed.data.sum()
    return float(within - _RESOLUTION * np.square(shares).sum())


def _separation(distances: Array, labels: Array) -> float:
    """Score how far the silhouette exceeds `_CLEAR`. Below that, a higher one does not mean better groups."""
    from sklearn.metrics import silhouette_score

    step = len(labels) // _SILHOUETTE_SAMPLE + 1
    if not 1 < len(set(labels[::step])) < len(labels[::step]):
        return 0
    return 3 * max(float(silhouette_score(distances[::step, ::step], labels[::step], metric="precomputed")) - _CLEAR, 0)


def _assign(snapshot: Snapshot, ids: Array, sample: vectors.Block, labels: Array, metric: Metric) -> list[Array]:
    """Assign every image to the group of its nearest neighbour in the sample.

    Returns four arrays: the ids, their labels, their distances from their groups' means, and their outlier scores.
    """
    means = np.array([sample.matrix[labels == label].mean(axis=0) for label in range(labels.max() + 1)])
    neighbours = int(np.clip(len(labels) // 3, 1, _NEAREST))
    parts = []
    for block in vectors.blocks_by_id(snapshot.store, ids):
        distances, rows = nearest(block.matrix, sample.matrix, neighbours + 1, metric)
        own = labels[rows[:, 0]]
        gaps = np.log(distances[:, -neighbours:].mean(axis=1) + 1e-20)
        parts.append((block.ids, own, np.linalg.norm(block.matrix - means[own], axis=1), gaps, rows[:, -neighbours:]))
    ids, own, offsets, gaps, rows = (np.concatenate(each) for each in zip(*parts, strict=True))
    # An outlier is far from its neighbours, both by the collection's standard and compared with how far those
    # neighbours are from their own. The score is the sum of the two, in logs.
    outlier_scores = 2 * gaps - np.median(gaps[ids.searchsorted(sample.ids)[rows]], axis=1)
    outlier_scores -= np.median(outlier_scores)
    return [ids, own, offsets, outlier_scores / max(1.48 * float(np.median(np.abs(outlier_scores))), _LEAST_DEVIATION)]
