"""`spirula evaluate classify` and `retrieve`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

import spirula
from spirula import defaults
from spirula.cli import console, options

if TYPE_CHECKING:
    from spirula.evaluate.classification import ClassificationResult
    from spirula.evaluate.retrieval import RetrievalResult

_LARGEST_MATRIX = 30  # classes; for more, only the commonest confusion of each is printed


def classify(
    folder: options.Labelled,
    descriptors: options.Descriptors = None,
    classifiers: Annotated[
        list[str] | None,
        Option("--classifier", "-c", metavar="NAME", help="lrc, nn, mean, svm or lda. May be repeated."),
    ] = None,
    train: Annotated[
        int | None, Option(min=1, metavar="N", help="Training images a class: 20, or half the smallest class.")
    ] = None,
    splits: Annotated[int, Option(min=1, metavar="N", help="Random splits.")] = 10,
    test: Annotated[Path | None, Option(metavar="FOLDER", help="Learn everything, and test on these instead.")] = None,
    seed: Annotated[int, Option(min=0, metavar="N", help="Of the splits.")] = 0,
    skip_unreadable: options.SkipUnreadable = False,
    as_json: options.Json = False,
    jobs: options.Jobs = None,
    device: options.Device = "cpu",
    scheduler: options.Scheduler = None,
) -> None:
    """Measure the accuracy of descriptors and classifiers.

    Where classes have sub-folders, each is a group that stays on one side. Without --train, the groups
    take turns as the test.

    Examples:
      spirula evaluate classify samples/
      spirula evaluate classify uiuc/ -d lbp -d s4lbp -c lrc:alpha=0 --train 20
    """
    from spirula.classify.catalogue import find_classifier
    from spirula.evaluate.classification import Trial
    from spirula.images.labels import gather

    chosen = [spirula.descriptor(name) for name in descriptors or [defaults.CLASSIFYING]]
    rules: list[str | None] = [find_classifier(name).spec for name in classifiers or []]
    labelled, tested, results = gather(folder), None if test is None else gather(test), []
    for descriptor in chosen:
        trial = Trial(labelled, descriptor, tested, skip_unreadable, **options.running(jobs, device, scheduler))
        results += trial.run(rules or [None], train, splits, seed)
    if as_json:
        return console.print_json([result.as_dict() for result in results])
    for result in results:
        _print_classes(result)
    rows = [
        (
            *map(_brief, (r.descriptor, r.classifier)),
            f"{r.training_images:.3g}",
            len(r.accuracies),
            _mean_and_deviation(r),
        )
        for r in results
    ]
    return console.table(["descriptor", "classifier", "training images", "splits", "accuracy, %"], rows)


def retrieve(
    folder: options.Labelled,
    descriptors: options.Descriptors = None,
    k: options.Count = 20,
    metrics: Annotated[
        list[str] | None, Option("--metric", metavar="NAME", help="l1, l2, canberra or chi2. May be repeated.")
    ] = None,
    rerank: options.Rerank = None,
    exclude_query: Annotated[bool, Option("--exclude-query", help="Do not count the query as its own hit.")] = False,
    skip_unreadable: options.SkipUnreadable = False,
    as_json: options.Json = False,
    jobs: options.Jobs = None,
    device: options.Device = "cpu",
    scheduler: options.Scheduler = None,
) -> None:
    """Measure precision and recall, with every image as a query.

    Examples:
      spirula evaluate retrieve wang/
      spirula evaluate retrieve wang/ -d dbc-haar-hog --metric l1 --metric l2
    """
    from spirula.evaluate.retrieval import Collection
    from spirula.images.labels import gather
    from spirula.metrics import check_metric

    chosen = [spirula.descriptor(name) for name in descriptors or [defaults.SEARCHING]]
    distances, labelled, results = list(map(check_metric, metrics or [])), gather(folder), []
    for descriptor in chosen:
        collection = Collection(labelled, descriptor, skip_unreadable, **options.running(jobs, device, scheduler))
        results += [collection.run(k, metric, rerank, not exclude_query) for metric in distances or [descriptor.metric]]
    if as_json:
        return console.print_json([result.as_dict() for result in results])
    figures = [f"precision@{results[0].k}", f"recall@{results[0].k}", "mean average precision"]
    for result in results:
        console.line(f"{_brief(result.descriptor)}, {_ranking(result)}", bold=True)
        rows = [(label, *(f"{value:.3f}" for value in each.values())) for label, each in result.per_class.items()]
        console.table(["class", *figures], rows)
        console.line()
    rows = [
        (
            _brief(r.descriptor),
            _ranking(r),
            *(f"{value:.3f}" for value in (r.precision, r.recall, r.mean_average_precision)),
        )
        for r in results
    ]
    return console.table(["descriptor", "metric", *figures], rows)


def _print_classes(result: "ClassificationResult") -> None:
    console.line(f"{_brief(result.descriptor)}, {_brief(result.classifier)}", bold=True)
    whole, accuracies, rows = len(result.classes) <= _LARGEST_MATRIX, result.per_class, []
    for number, (label, counts) in enumerate(zip(result.classes, result.confusion.tolist(), strict=True)):
        most, rival = max(((count, n) for n, count in enumerate(counts) if n != number), default=(0, 0))
        cells = [count or "." for count in counts] if whole else [f"{result.classes[rival]} ({most})" * bool(most)]
        if label in accuracies:
            rows.append([number + 1, label, f"{accuracies[label]:.1%}", *cells])
    predicted = range(1, len(result.classes) + 1) if whole else ["most confused with"]
    console.table(["", "class", "accuracy", *predicted], rows)
    console.line()


def _mean_and_deviation(result: "ClassificationResult") -> str:
    return f"{100 * result.accuracy:.2f} ± {100 * result.deviation:.2f}"


def _ranking(result: "RetrievalResult") -> str:
    return result.metric + ", re-ranked" * result.rerank


def _brief(spec: str) -> str:
    from spirula.evaluate.names import brief

    return brief(spec)
