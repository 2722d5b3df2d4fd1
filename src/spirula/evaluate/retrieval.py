"""Precision and recall when every image queries its own collection, ranked as an index ranks."""

import time
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Unpack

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
from spirula.images.sources import image_name
from spirula.metrics import check_count, metric_name, pairwise
from spirula.search import reranking
from spirula.threads import in_order, thread_count

_CURVE_POINTS = 200
_WORST, _SHOWN_HITS = 8, 6
_BATCH = 32


@dataclass(frozen=True)
class RetrievalResult:
    descriptor: str
    metric: str
    rerank: bool
    k: int
    precision: float  # among the first k, from 0 to 1, as a mean over the queries
    recall: float
    mean_average_precision: float
    per_class: dict[Label, dict[str, float]]  # the same three figures
    curve: dict[str, list[float]]  # precision and recall at the ranks in "k"
    class_curves: dict[Label, dict[str, list[float]]]
    confusion: Array  # for each class of query, the share of each class among the first k
    worst: list[list[tuple[ImageSource, Label]]]  # queries of low precision, each followed by its first hits
    seconds: float  # to rank the collection for one query

    def as_dict(self) -> dict[str, Any]:
        """Plain values, for JSON."""
        worst = [[{"image": image_name(image), "label": label} for image, label in row] for row in self.worst]
        brief = {name: value for name, value in vars(self).items() if name != "class_curves"}
        return brief | {"confusion": self.confusion.tolist(), "worst": worst}


def evaluate_retrieval(
    images: Any,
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
    """Search with each image, and count the hits of its own class. Images are given as for `train`.

    The query counts as its own hit, as in the retrieval paper, unless `count_query` is false.
    """
    check_count(k)
    return Collection(gather(images, labels), descriptor, skip_unreadable, **run_options).run(
        k, metric, rerank, count_query
    )


class Collection:
    """Labelled images, described once. A descriptor that learns is fitted as an index fits it: without labels."""

    def __init__(
        self,
        labelled: Labelled,
        descriptor: DescriptorLike,
        skip_unreadable: bool = False,
        **run_options: Unpack[RunOptions],
    ) -> None:
        self.descriptor, self._run_options = fitted(find_descriptor(descriptor), labelled.images), run_options
        self.labelled, views = describe_labelled(labelled, self.descriptor, skip_unreadable, **run_options)
        self.vectors, self._classes = mean_views(views), number_classes(self.labelled)

    def run(
        self, k: int = 20, metric: Metric | None = None, rerank: bool | None = None, count_query: bool = True
    ) -> RetrievalResult:
        metric, rerank = reranking.with_defaults(self.descriptor, metric, rerank)
        relevant = np.bincount(self._classes)[self._classes] - (not count_query)
        queries = np.flatnonzero(relevant)
        if not len(queries):
            raise SpirulaError("no class has two images, so no query has anything to find: add images")
        k = min(check_count(k), len(relevant) - (not count_query))
        tops, averages, seconds = self._rank(queries, max(k, _CURVE_POINTS), metric, rerank, count_query)
        own, names = self._classes[queries], self.labelled.classes
        found = (self._classes[tops] == own[:, np.newaxis]).cumsum(axis=1)
        ranks = np.arange(1, tops.shape[1] + 1)
        precisions, recalls = found / ranks, found / relevant[queries, np.newaxis]
        figures = {"precision": precisions[:, k - 1], "recall": recalls[:, k - 1], "mean_average_precision": averages}
        confusion = np.zeros((len(names), len(names)))
        np.add.at(confusion, (own[:, np.newaxis], self._classes[tops[:, :k]]), 1)
        worst = np.argsort(figures["precision"], kind="stable")[:_WORST]

        def curves(chosen: slice | Array) -> dict[str, list[float]]:
            return {"precision": precisions[chosen].mean(0).tolist(), "recall": recalls[chosen].mean(0).tolist()}

        return RetrievalResult(
            self.descriptor.spec,
            metric_name(metric),
            rerank,
            k,
            float(figures["precision"].mean()),
            float(figures["recall"].mean()),
            float(averages.mean()),
            {names[c]: {name: float(each[own == c].mean()) for name, each in figures.items()} for c in np.unique(own)},
            {"k": ranks.tolist(), **curves(slice(None))},
            {names[number]: curves(own == number) for number in np.unique(own)},
            confusion / np.maximum(confusion.sum(axis=1, keepdims=True), 1),
            [self._with_hits(queries[row], tops[row]) for row in worst if figures["precision"][row] < 1],
            seconds,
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
