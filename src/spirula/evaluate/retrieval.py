"""Measure retrieval: every image queries its own collection, and the hits are ordered as an index orders them."""

import time
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Unpack

import numpy as np
from threadpoolctl import threadpool_limits

from spirula import defaults
from spirula.aliases import Array, ImageSource, Label, Metric
from spirula.batch import RunOptions
from spirula.classifiers.examples import mean_views
from spirula.classify.describing import describe_labelled, number_classes
from spirula.descriptors.catalogue import DescriptorLike
from spirula.descriptors.catalogue import descriptor as find_descriptor
from spirula.errors import SpirulaError
from spirula.fitting import fitted
from spirula.images.labels import Labelled, gather
from spirula.images.sources import Images, image_name
from spirula.metrics import check_count, metric_name, pairwise
from spirula.search import reranking
from spirula.threads import in_order, thread_count

_CURVE_POINTS = 200  # the depth of the precision and recall curves, unless k is greater
_WORST, _SHOWN_HITS = 8, 6  # the number of worst queries that are kept, and of hits for each
_BATCH = 32


@dataclass(frozen=True)
class RetrievalResult:
    """The result of `evaluate_retrieval`. Each figure is from 0 to 1, and is a mean over the queries.

    Attributes
    ----------
    descriptor, metric : str
        The descriptor's spec and the metric's name.
    rerank : bool
        Whether the hits were re-ranked.
    k : int
        The number of hits that were counted. It is less than was asked for if the collection is smaller.
    precision, recall : float
        Among the first `k` hits.
    mean_average_precision : float
        Over the whole ranking.
    per_class : dict
        For each class of query, a dict of ``precision``, ``recall`` and ``mean_average_precision``.
    curve : dict of lists
        The ``precision`` and the ``recall`` at each depth in ``k``.
    class_curves : dict
        For each class of query, the ``precision`` and the ``recall`` at the same depths.
    confusion : array of shape (classes, classes)
        For each class of query, the share of each class among the first `k` hits.
    worst : list of lists of (image, label)
        Up to eight queries of the lowest precision, each followed by its first hits.
    seconds : float
        The time to rank the collection for one query. Describing the images and compiling are not included.
    """

    descriptor: str
    metric: str
    rerank: bool
    k: int
    precision: float
    recall: float
    mean_average_precision: float
    per_class: dict[Label, dict[str, float]]
    curve: dict[str, list[float]]
    class_curves: dict[Label, dict[str, list[float]]]
    confusion: Array
    worst: list[list[tuple[ImageSource, Label]]]
    seconds: float

    def as_dict(self) -> dict[str, object]:
        """Return the attributes, without `class_curves`, as plain values for JSON."""
        worst = [[{"image": image_name(image), "label": label} for image, label in row] for row in self.worst]
        brief = {name: value for name, value in vars(self).items() if name != "class_curves"}
        return brief | {"confusion": self.confusion.tolist(), "worst": worst}


def evaluate_retrieval(
    images: Images,
    labels: Iterable[Label] | None = None,
    descriptor: DescriptorLike = defaults.SEARCHING,
    *,
    k: int = 20,
    metric: Metric | None = None,
    rerank: bool | None = None,
    count_query: bool = True,
    skip_unreadable: bool = False,
    **run_options: Unpack[RunOptions],
) -> RetrievalResult:
    """Search a labelled collection with each of its images, and count the hits of the query's own class.

    Parameters
    ----------
    images : folder, CSV file, or list of images
        A folder with a sub-folder for each class, a table of paths and labels, or images with their `labels`.
    labels : list, optional
        The class of each image.
    descriptor : str, Descriptor or function
        How images become vectors. One that learns is fitted on the images without their labels, as in an index.
    k : int
        The number of hits among which precision and recall are measured.
    metric : str or function, optional
        The distance between vectors. The default is the descriptor's.
    rerank : bool, optional
        Whether hits are re-ranked as in `Index.search`. The default is the descriptor's.
    count_query : bool
        Whether the query counts as one of its own hits, as it does in Nagaraja and Prabhakar's paper.
    skip_unreadable : bool
        Whether a file that cannot be read is left out with a warning. Otherwise it is an error.
    **run_options
        `jobs`, `device`, `client` and `progress`, as for `describe`.

    Returns
    -------
    RetrievalResult
        With `precision`, `recall`, `mean_average_precision`, `per_class`, `curve` and more.

    Examples
    --------
    >>> evaluate_retrieval("samples", k=5).precision  # doctest: +SKIP
    1.0
    """
    check_count(k)
    collection = RetrievalExperiment(gather(images, labels), descriptor, skip_unreadable, **run_options)
    return collection.run(k, metric, rerank, count_query)


class RetrievalExperiment:
    """Labelled images that are described once, so that retrieval can be measured under several settings.

    A descriptor that learns is fitted without the labels, as an index fits it.
    """

    def __init__(
        self,
        labelled: Labelled,
        descriptor: DescriptorLike,
        skip_unreadable: bool = False,
        **run_options: Unpack[RunOptions],
    ) -> None:
        self.descriptor = fitted(find_descriptor(descriptor), labelled.images)
        self._run_options = run_options
        self.labelled, views = describe_labelled(labelled, self.descriptor, skip_unreadable, **run_options)
        self.vectors = mean_views(views)
        self._classes = number_classes(self.labelled)

    def run(
        self, k: int = 20, metric: Metric | None = None, rerank: bool | None = None, count_query: bool = True
    ) -> RetrievalResult:
        """Measure retrieval. The parameters are those of `evaluate_retrieval`."""
        metric, rerank = reranking.with_defaults(self.descriptor, metric, rerank)
        excluded = 0 if count_query else 1
        relevant = np.bincount(self._classes)[self._classes] - excluded  # the number of right hits for each image
        queries = np.flatnonzero(relevant)
        if not len(queries):
            raise SpirulaError("no class has two images, so no query has anything to find: add images")
        k = min(check_count(k), len(relevant) - excluded)
        top_hits, average_precisions, seconds = self._rank(queries, max(k, _CURVE_POINTS), metric, rerank, count_query)
        query_classes = self._classes[queries]
        names = self.labelled.classes
        found = (self._classes[top_hits] == query_classes[:, np.newaxis]).cumsum(axis=1)
        ranks = np.arange(1, top_hits.shape[1] + 1)
        precisions, recalls = found / ranks, found / relevant[queries, np.newaxis]
        figures = {
            "precision": precisions[:, k - 1],
            "recall": recalls[:, k - 1],
            "mean_average_precision": average_precisions,
        }
        confusion = np.zeros((len(names), len(names)))
        np.add.at(confusion, (query_classes[:, np.newaxis], self._classes[top_hits[:, :k]]), 1)
        worst = np.argsort(figures["precision"], kind="stable")[:_WORST]

        def curves(chosen: slice | Array) -> dict[str, list[float]]:
            return {"precision": precisions[chosen].mean(0).tolist(), "recall": recalls[chosen].mean(0).tolist()}

        members = {names[number]: query_classes == number for number in np.unique(query_classes)}
        return RetrievalResult(
            descriptor=self.descriptor.spec,
            metric=metric_name(metric),
            rerank=rerank,
            k=k,
            precision=float(figures["precision"].mean()),
            recall=float(figures["recall"].mean()),
            mean_average_precision=float(average_precisions.mean()),
            per_class={
                label: {name: float(values[chosen].mean()) for name, values in figures.items()}
                for label, chosen in members.items()
            },
            curve={"k": ranks.tolist(), **curves(slice(None))},
            class_curves={label: curves(chosen) for label, chosen in members.items()},
            confusion=confusion / np.maximum(confusion.sum(axis=1, keepdims=True), 1),
            worst=[self._with_hits(queries[row], top_hits[row]) for row in worst if figures["precision"][row] < 1],
            seconds=seconds,
        )

    def _rank(
        self, queries: Array, kept: int, metric: Metric, rerank: bool, count_query: bool
    ) -> tuple[Array, Array, float]:
        """Return each query's first `kept` hits, each one's average precision, and the mean seconds for a query."""
        all_rows = np.arange(len(self.vectors))

        def rank(batch: Array) -> list[tuple[Array, float]]:
            outcomes = []
            for query, distances in zip(batch, pairwise(self.vectors[batch], self.vectors, metric), strict=True):
                rows = all_rows if count_query else all_rows[all_rows != query]
                order, _ = reranking.order_candidates(
                    self.vectors[query], self.vectors, distances, rows, metric, rerank
                )
                ranks = np.flatnonzero(self._classes[order] == self._classes[query]) + 1
                outcomes.append((order[:kept].copy(), float(np.mean(np.arange(1, len(ranks) + 1) / ranks))))
            return outcomes

        batches = np.array_split(queries, len(queries) // _BATCH + 1)
        found: list[tuple[Array, float]] = []
        with threadpool_limits(1, "blas"):  # its threads would only compete with ours
            rank(queries[:1])  # The first call compiles or loads the kernels, which must not be timed as search.
            started = time.perf_counter()
            for outcomes in in_order(rank, batches, thread_count(self._run_options.get("jobs"))):
                found += outcomes
                if progress := self._run_options.get("progress"):
                    progress("Searching", len(found), len(queries))
            seconds = (time.perf_counter() - started) / len(queries)
        return np.array([top for top, _ in found]), np.array([average for _, average in found]), seconds

    def _with_hits(self, query: int, hits: Array) -> list[tuple[ImageSource, Label]]:
        shown = self.labelled.take([query, *hits[hits != query][:_SHOWN_HITS]])
        return list(zip(shown.images, shown.labels, strict=True))
