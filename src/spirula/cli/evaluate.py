"""`spirula evaluate classify`, `map`, `inspect` and `retrieve`."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

import spirula
from spirula import defaults
from spirula.cli import console, options, outputs

if TYPE_CHECKING:
    from spirula.evaluate.tables import Table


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
    bands: options.Bands = None,
    skip_unreadable: options.SkipUnreadable = False,
    html: options.HtmlReport = None,
    force: options.Force = False,
    as_json: options.Json = False,
    jobs: options.Jobs = None,
    device: options.Device = "cpu",
    scheduler: options.Scheduler = None,
) -> None:
    """Measure the accuracy of descriptors and classifiers.

    Where classes have sub-folders, each is a group that stays on one side. Without --train, the groups
    take turns as the test. A folder with train/ and test/ is used as it is split.

    Examples:
      spirula evaluate classify samples/
      spirula evaluate classify uiuc/ -d lbp -d s4lbp -c lrc:alpha=0 --train 20
    """
    from spirula.classifiers.catalogue import find_classifier
    from spirula.evaluate import tables
    from spirula.evaluate.classification import ClassificationExperiment, gather_train_and_test

    report = outputs.report(html, force, folder)
    chosen = [spirula.descriptor(name) for name in descriptors or [defaults.CLASSIFYING]]
    classifier_specs: list[str | None] = [find_classifier(name).spec for name in classifiers or []]
    labelled, test_set = gather_train_and_test(folder, test=test, drawn=train is not None)
    run_options = options.run_options(jobs, device, scheduler)
    results = []
    for descriptor in chosen:
        experiment = ClassificationExperiment(labelled, descriptor, test_set, skip_unreadable, bands, **run_options)
        results += experiment.run(classifier_specs or [None], train, splits, seed)
    if report:
        from spirula.reports.evaluations import write_classification_report

        with report.writing() as path:
            write_classification_report(path, folder.resolve().name, results)
    _show(results, as_json, tables.confusions, tables.accuracies)


def map_(
    folder: Annotated[
        Path, Argument(metavar="FOLDER", help="A folder with images/ and labels/, or with train/ and test/ that do.")
    ],
    annotations: Annotated[
        Path | None,
        Option(
            "--annotations", "-a", metavar="PATH", help="The folder or file of the annotations, if they lie elsewhere."
        ),
    ] = None,
    model: Annotated[
        Path | None, Option("--model", "-m", metavar="FILE", help="Test this model, and train none.")
    ] = None,
    test: Annotated[Path | None, Option(metavar="FOLDER", help="Learn everything, and test on these instead.")] = None,
    test_annotations: Annotated[
        Path | None, Option(metavar="PATH", help="The annotations of --test, if they lie elsewhere.")
    ] = None,
    names: Annotated[
        Path | None, Option(metavar="FILE", help="A CSV file that names the labels' values or colours.")
    ] = None,
    folds: Annotated[int, Option(min=2, metavar="N", help="The most turns, where there are no test images.")] = 5,
    seed: Annotated[int, Option(min=0, metavar="N", help="Of the folds.")] = 0,
    window: options.Window = None,
    bands: options.Bands = None,
    html: options.HtmlReport = None,
    force: options.Force = False,
    as_json: options.Json = False,
    jobs: options.Jobs = None,
    scheduler: options.Scheduler = None,
) -> None:
    """Measure the accuracy of maps against annotations.

    A folder with train/ and test/ is used as it is split. Otherwise whole images take turns as the test. Unmarked
    pixels are not scored, and unknown ones are wrong. Images that the model learnt from are left out.

    Examples:
      spirula evaluate map sections/ --html errors.html
      spirula evaluate map scans/ --annotations masks/ --model phases.model
    """
    from spirula.evaluate import map_tables

    report = outputs.report(html, force, folder, annotations, model, test, test_annotations, names)
    result = spirula.evaluate_map(
        folder,
        annotations,
        model=model,
        test=test,
        test_annotations=test_annotations,
        names=names,
        folds=folds,
        seed=seed,
        window=window,
        bands=bands,
        jobs=jobs,
        client=scheduler,
        progress=console.progress,
    )
    if report:
        from spirula.reports.maps import write_map_report

        with report.writing() as path:
            write_map_report(path, folder.resolve().name, result)
    if as_json:
        console.print_json(result.as_dict())
        return
    for table in (map_tables.by_class, map_tables.confusions):
        console.table(*table(result))
        console.line()
    console.table(*map_tables.totals(result))
    for remark in map_tables.remarks(result):
        console.line(remark)


def inspect_(
    folder: Annotated[
        Path, Argument(metavar="FOLDER", help="A folder with train/, test/ and ground_truth/, or a folder of those.")
    ],
    model: Annotated[
        Path | None, Option("--model", "-m", metavar="FILE", help="Test this inspector, and train none.")
    ] = None,
    descriptor: Annotated[
        str | None, Option("--descriptor", "-d", metavar="NAME", help="dinov2, for parts that are not textures.")
    ] = None,
    false_alarms: options.InspectionAlarms = None,
    bands: options.Bands = None,
    as_json: options.Json = False,
    jobs: options.Jobs = None,
    scheduler: options.Scheduler = None,
) -> None:
    """Measure how well flaws are found, in MVTec AD's layout.

    It learns from train/good, and inspects test/good and each test/KIND, whose masks are
    ground_truth/KIND/NAME_mask.png. A flaw is located if the hottest pixel is within 16 pixels of its mask.

    Examples:
      spirula evaluate inspect mvtec/carpet/
      spirula evaluate inspect mvtec/ -d dinov2 --json
      spirula evaluate inspect cloth/ --model cloth.model
    """
    from spirula.evaluate import inspection_tables

    result = spirula.evaluate_inspection(
        folder,
        model=model,
        descriptor=descriptor,
        false_alarms=false_alarms,
        bands=bands,
        jobs=jobs,
        client=scheduler,
        progress=console.progress,
    )
    if as_json:
        console.print_json(result.as_dict())
        return
    console.table(*inspection_tables.by_kind(result))
    console.line()
    console.table(*inspection_tables.totals(result))
    for remark in inspection_tables.remarks(result):
        console.line(remark)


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
    html: options.HtmlReport = None,
    force: options.Force = False,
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
    from spirula.evaluate import tables
    from spirula.evaluate.retrieval import RetrievalExperiment
    from spirula.images.labels import gather
    from spirula.metrics import check_metric

    report = outputs.report(html, force, folder)
    chosen = [spirula.descriptor(name) for name in descriptors or [defaults.SEARCHING]]
    distances = [check_metric(name) for name in metrics or []]
    labelled = gather(folder)
    results = []
    for descriptor in chosen:
        collection = RetrievalExperiment(
            labelled, descriptor, skip_unreadable, **options.run_options(jobs, device, scheduler)
        )
        results += [collection.run(k, metric, rerank, not exclude_query) for metric in distances or [descriptor.metric]]
    if report:
        from spirula.reports.evaluations import write_retrieval_report

        with report.writing() as path:
            write_retrieval_report(path, folder.resolve().name, results)
    _show(results, as_json, tables.precisions_by_class, tables.precisions)


def _show(results: list[Any], as_json: bool, details: Callable[[Any], Table], summary: Callable[[Any], Table]) -> None:
    """Print a table of `details` for each result, and then the `summary` that compares them all."""
    from spirula.evaluate.tables import title

    if as_json:
        console.print_json([result.as_dict() for result in results])
        return
    for result in results:
        console.line(title(result), bold=True)
        console.table(*details(result))
        console.line()
    console.table(*summary(results))
