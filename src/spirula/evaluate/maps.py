"""The accuracy of maps, on annotated images that their model has not learnt from."""

import logging
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from spirula.aliases import Bands, DaskClient, FilePath, ImageSource, Progress
from spirula.annotations import Annotated, Legend, Marks
from spirula.annotations.inputs import Annotations, ClassNames
from spirula.classify import training
from spirula.classify.model import Model
from spirula.errors import OptionError, SpirulaError
from spirula.evaluate.map_scores import Comparison, ImageScores, MapResult, compare
from spirula.evaluate.map_splits import choose, find_pairs, make_folds
from spirula.evaluate.seen import training_image_test
from spirula.images.arrays import is_path
from spirula.images.names import some_of
from spirula.images.sources import Images, image_name
from spirula.loading import load_model
from spirula.maps import Mapper
from spirula.metrics import check_count
from spirula.model_kinds import as_labeller

log = logging.getLogger(__name__)

_WORST = 12  # images whose previews are kept


def evaluate_map(
    images: Images,
    annotations: Annotations | None = None,
    *,
    model: Mapper | FilePath | None = None,
    test: Images | None = None,
    test_annotations: Annotations | None = None,
    names: ClassNames = None,
    folds: int = 5,
    seed: int = 0,
    window: int | None = None,
    bands: Bands = None,
    jobs: int | None = None,
    client: DaskClient | None = None,
    progress: Progress | None = None,
) -> MapResult:
    """Map annotated images, and compare the maps with their marks.

    If `model` is given, it is tested on `images`. Otherwise a model is trained on `images` and tested on `test`, or on
    the ``test/`` or ``val/`` of a folder that also has ``train/``. With no test set, the images are cross-validated.

    Unmarked pixels are not scored, and unknown ones count as wrong. An image that the model learnt from is left out.

    Parameters
    ----------
    images : image, list of images or folder
        The annotated images. Without `annotations`, a folder that holds both, as in ``images/`` and ``labels/``.
    annotations : label images, GeoJSON, LabelMe or COCO, optional
        One for each image, a folder of them, or one COCO file, as for `train`.
    model : Model, PixelModel or path, optional
        A model to test instead of training one.
    test, test_annotations : optional
        A fixed test set, in the same forms as `images` and `annotations`. It cannot be given with `model`.
    names : dict or path, optional
        The class name for each value or colour of the label images, or a table of them.
    folds : int
        The greatest number of folds in cross-validation, which divides whole images.
    seed : int
        The seed that assigns images to folds.
    window : int, optional
        As for `Model.map`. It applies only to a `model` that learnt from class folders.
    bands : str or list of int, optional
        The bands to use, counted from 1.
    jobs, client, progress
        As for `describe`.

    Returns
    -------
    MapResult
        With `accuracy`, `iou`, `mean_iou`, `per_class`, `confusion`, `unknown_share`, `images`, `left_out` and more.

    Examples
    --------
    >>> result = evaluate_map("mosaic.png", "strokes", model=spirula.train("samples"))  # doctest: +SKIP
    >>> result.accuracy > 0.9, result.folds  # doctest: +SKIP
    (True, 0)
    """
    if check_count(folds, "folds") < 2:
        raise OptionError("one fold leaves nothing to learn from: give at least 2")
    if test is not None and model is not None:
        raise OptionError("a model is tested on the first images that are given: leave out the test images")
    if test is None and test_annotations is not None:
        raise OptionError("the test annotations have no images: give the test images too")
    if window is not None and model is None:
        raise OptionError("only a model that learnt from class folders has a window: give one, or leave the window out")
    run_options: dict[str, Any] = {"jobs": jobs, "client": client, "progress": progress}
    splits = find_pairs(images, annotations)
    plan: list[tuple[Annotated, list[Marks]]] = []
    if model is not None:
        mapper = as_labeller(load_model(model) if is_path(model) else model, model)
        assert isinstance(mapper, Mapper)
        tested = choose(splits, "test", "val")
        truth = tested.read(names, mapper.legend)
        _check_classes(mapper.legend, truth)
        if isinstance(mapper, Model) and names is None and not tested.legends:
            _mention_numbering(truth)
        return _map_and_score(
            truth, iter([(mapper, truth.pages)]), 0, {"window": window, "bands": bands, **run_options}
        )
    if test is not None or ("train" in splits and splits.keys() & {"test", "val"}):
        learnt = choose(splits, "train")
        tested = choose(splits if test is None else find_pairs(test, test_annotations), "test", "val")
        marks = learnt.read(names)
        truth = tested._replace(legends=[*learnt.legends, *tested.legends]).read(names, marks.legend)
        _check_classes(marks.legend, truth)
        plan = [(marks, truth.pages)]
    else:
        truth = choose(splits).read(names)
        plan = make_folds(truth, folds, seed)
        for marks, pages in plan:
            _check_classes(marks.legend, Annotated(truth.legend, pages))
    train = partial(training.train, None, bands=bands, **run_options)
    models_and_pages = ((train(annotations=marks), pages) for marks, pages in plan)
    return _map_and_score(truth, models_and_pages, len(plan), run_options)


def _check_classes(known: Legend, truth: Annotated) -> None:
    """Warn if the truth marks classes that the model does not know, and raise an error if it marks only those."""
    classes = truth.legend.classes
    marked = {classes[index] for page in truth.pages for index in page.marked_classes}
    unknown = [
        # The number of a class that is only a colour would mean nothing to the user.
        f"#{bytes(color).hex()}" if color and not isinstance(label, str) else str(label)
        for label, color in zip(classes, truth.legend.colors, strict=True)
        if label in marked and label not in known.classes
    ]
    if len(unknown) == len(marked):
        raise SpirulaError(
            f"the test marks {some_of(unknown)}, and the model knows {some_of(list(map(str, known.classes)))}; "
            "name the classes alike, or name the values or colours in a legend.csv"
        )
    if unknown:
        log.warning("the model has not learnt the class(es) %s, whose pixels count as wrong", some_of(unknown))


def _mention_numbering(truth: Annotated) -> None:
    """Say which class each label value is taken for, as the user may number them unlike the model of folders."""
    classes = truth.legend.classes
    meanings = {
        tag.value: classes[index] for tag, index in truth.pages[0].class_indices.items() if tag.value and not tag.name
    }
    if assumed := [f"{value} is {label}" for value, label in sorted(meanings.items()) if str(value) != str(label)]:
        log.warning(
            "the labels are taken in the model's order (%s); if not, name them in a legend.csv", some_of(assumed)
        )


def _map_and_score(
    truth: Annotated, models_and_pages: Iterator[tuple[Mapper, list[Marks]]], folds: int, options: dict[str, Any]
) -> MapResult:
    """Map each model's test pages, and pool their scores."""
    classes = truth.legend.classes
    numbers = {page: number for number, page in enumerate(truth.pages)}
    scores: dict[int, ImageScores] = {}
    left_out: list[ImageSource] = []
    worst: list[Comparison] = []
    for model, pages in models_and_pages:
        has_learnt = training_image_test(model, options.get("bands"))
        for page in pages:
            if has_learnt(page):
                left_out.append(page.image)
            else:
                name = image_name(page.image, numbers[page])
                comparison = compare(model.map(page.image, mask=page, **options), page, classes, name)
                if comparison.scores.pixels:  # The marks on a page of a stack may lie where it has no data.
                    scores[numbers[page]] = comparison.scores
                    worst = sorted([*worst, comparison], key=lambda each: each.scores.accuracy)[:_WORST]
            if options["progress"]:
                options["progress"]("Testing", len(scores) + len(left_out), len(numbers))
    if not scores:
        cause = "the model learnt from every test image" if left_out else "no marked pixel has data"
        raise SpirulaError(f"{cause}, so there is nothing to test on: annotate some other images")
    if left_out:
        listed = some_of([image_name(image) for image in left_out])
        log.warning("left out %d test image(s) that the model learnt from: %s", len(left_out), listed)
    images = [scores[number] for number in sorted(scores)]
    confusion = np.sum([each.confusion for each in images], axis=0)
    unmarked = sum(each.unmarked for each in images)
    return MapResult(classes, confusion, unmarked, truth.legend, folds, images, left_out, worst)
