"""The accuracy of classifiers over splits of labelled images."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Unpack

import numpy as np

from spirula import defaults
from spirula.aliases import Array, Bands, Group, ImageSource, Label, Mask
from spirula.batch import RunOptions
from spirula.classifiers.algebra import gram
from spirula.classifiers.base import Classifier
from spirula.classifiers.catalogue import find_classifier
from spirula.classifiers.lrc import Lrc
from spirula.classify.describing import describe_labelled, number_classes, number_groups, readable
from spirula.classify.fitted_classifier import FittedClassifier, fit_classifiers, winners
from spirula.classify.learning import prepare_training
from spirula.classify.samples import Sample
from spirula.classify.variants import VariantRequest, make_variants, plan_copies
from spirula.descriptors.base import Descriptor
from spirula.descriptors.catalogue import DescriptorLike
from spirula.descriptors.catalogue import descriptor as find_descriptor
from spirula.errors import OptionError, SpirulaError
from spirula.evaluate.splits import Split, make_splits
from spirula.fitting import adapted, fitted
from spirula.images.labels import Labelled, gather, has_test_split
from spirula.images.names import unify
from spirula.images.sources import Images, image_name
from spirula.metrics import check_count


@dataclass(frozen=True)
class Mistake:
    """A test image that was misclassified.

    Attributes
    ----------
    image : image
        As it was given.
    label, predicted : label
        Its true class, and the one that it was given.
    times : int
        The number of splits in which that happened.
    """

    image: ImageSource
    label: Label
    predicted: Label
    times: int


@dataclass(frozen=True)
class ClassificationResult:
    """The result of `evaluate_classification`.

    Attributes
    ----------
    descriptor, classifier : str
        Their specs, with every option.
    classes : list
        The labels, in the order of the rows and columns of `confusion`.
    training_images : float
        The mean number of training images in a class.
    accuracies : list of float
        The accuracy on each split, from 0 to 1.
    accuracy, deviation : float
        Their mean and their standard deviation.
    per_class : dict
        The accuracy on each class that was tested.
    confusion : array of shape (classes, classes)
        Counts over all splits, with a row for each true class and a column for each predicted one.
    mistakes : list of Mistake
        The most frequent first.

    Examples
    --------
    >>> result = ClassificationResult("lbp", "nn", ["ash", "oak"], 2, [1.0, 0.5], np.array([[4, 0], [2, 2]]), [])
    >>> result.accuracy, result.per_class
    (0.75, {'ash': 1.0, 'oak': 0.5})
    """

    descriptor: str
    classifier: str
    classes: list[Label]
    training_images: float
    accuracies: list[float]
    confusion: Array
    mistakes: list[Mistake]

    @property
    def accuracy(self) -> float:
        """The mean accuracy over the splits, from 0 to 1."""
        return float(np.mean(self.accuracies))

    @property
    def deviation(self) -> float:
        """The sample standard deviation of the splits' accuracies, or 0 if there is one split."""
        return float(np.std(self.accuracies, ddof=1)) if len(self.accuracies) > 1 else 0.0

    @property
    def per_class(self) -> dict[Label, float]:
        """The accuracy on each class that was tested."""
        counts = zip(self.classes, self.confusion.diagonal(), self.confusion.sum(axis=1), strict=True)
        return {label: float(right / tested) for label, right, tested in counts if tested}

    def as_dict(self) -> dict[str, object]:
        """Return the attributes as plain values for JSON."""
        figures = {"accuracy": self.accuracy, "deviation": self.deviation, "per_class": self.per_class}
        mistakes = [vars(each) | {"image": image_name(each.image)} for each in self.mistakes]
        return vars(self) | figures | {"confusion": self.confusion.tolist(), "mistakes": mistakes}


def evaluate_classification(
    images: Images,
    labels: Iterable[Label] | None = None,
    descriptor: DescriptorLike = defaults.CLASSIFYING,
    classifier: str | None = None,
    *,
    groups: Iterable[Group] | None = None,
    masks: Iterable[Mask] | None = None,
    bands: Bands = None,
    train: int | None = None,
    splits: int = 10,
    test: Images | None = None,
    test_labels: Iterable[Label] | None = None,
    seed: int = 0,
    skip_unreadable: bool = False,
    **run_options: Unpack[RunOptions],
) -> ClassificationResult:
    """Measure a descriptor and a classifier over seeded splits into training and test images.

    A folder that is split into ``train/`` and ``test/`` or ``val/`` is used as it is split, unless `train` is given. No
    test image is called unknown: each gets its best class.

    Parameters
    ----------
    images : folder, CSV file, or list of images
        A folder with a sub-folder for each class, a table of paths and labels, or images with their `labels`.
    labels : list, optional
        The class of each image.
    descriptor : str, Descriptor or function
        How images become vectors. One that has yet to learn is fitted on each split's training images.
    classifier : str, optional
        A spec such as ``lrc`` or ``nn:metric=chi2``. The default is that of `spirula.train`.
    groups : list, optional
        The specimen of each image. A group never has images on both sides of a split.
    masks : list of masks, optional
        The region of each of `images` to describe.
    bands : str or list of int, optional
        The bands to use, counted from 1.
    train : int, optional
        The number of training images in each class. The default is 20, or half the smallest class if that is fewer.
        Where there are groups, the default is cross-validation over them, in at most `splits` folds.
    splits : int
        The number of splits.
    test : folder, CSV file, or list of images, optional
        A fixed test set. All of `images` are then used for training, and there is one split.
    test_labels : list, optional
        The class of each test image.
    seed : int
        The seed of the splits.
    skip_unreadable : bool
        Whether a file that cannot be read is left out with a warning. Otherwise it is an error.
    **run_options
        `jobs`, `device`, `client` and `progress`, as for `describe`.

    Returns
    -------
    ClassificationResult
        With `accuracy`, `deviation`, `per_class`, `confusion`, `mistakes` and more.

    Examples
    --------
    >>> result = evaluate_classification("samples", train=4, splits=3)  # doctest: +SKIP
    >>> result.accuracy, len(result.accuracies)  # doctest: +SKIP
    (1.0, 3)
    """
    labelled, tested = gather_train_and_test(images, labels, groups, masks, test, test_labels, drawn=train is not None)
    experiment = ClassificationExperiment(labelled, descriptor, tested, skip_unreadable, bands, **run_options)
    return experiment.run([classifier], train, splits, seed)[0]


def gather_train_and_test(
    images: Images,
    labels: Iterable[Label] | None = None,
    groups: Iterable[Group] | None = None,
    masks: Iterable[Mask] | None = None,
    test: Images | None = None,
    test_labels: Iterable[Label] | None = None,
    *,
    drawn: bool,
) -> tuple[Labelled, Labelled | None]:
    """Return the labelled images, and the fixed test set or None.

    A folder's own test split becomes the test set, unless `drawn` says that splits are to be drawn at random.
    """
    if test is None and labels is None and not drawn and has_test_split(images):
        test = images
    labelled = gather(images, labels, groups, masks, "train")
    if test is None:
        return labelled, None
    tested = gather(test, test_labels, purpose="test")
    return labelled, replace(tested, labels=unify(tested.labels, known=labelled.labels))


class ClassificationExperiment:
    """Labelled images that are described once, so that several classifiers and splits can be measured on them.

    A descriptor that has yet to learn is the exception: it is fitted, and describes the images again, for each split.
    """

    def __init__(
        self,
        labelled: Labelled,
        descriptor: DescriptorLike,
        tested: Labelled | None = None,
        skip_unreadable: bool = False,
        bands: Bands = None,
        **run_options: Unpack[RunOptions],
    ) -> None:
        self.descriptor = adapted(find_descriptor(descriptor), labelled.images, bands)
        self._run_options = run_options
        self._skip_unreadable = skip_unreadable
        self.labelled, self._views = self._prepare(labelled)
        # A fixed test set is appended to the training images, and this is where it starts.
        self._training_count = None if tested is None else len(self.labelled)
        if tested is not None:
            if unknown := [label for label in tested.classes if label not in self.labelled.classes]:
                raise SpirulaError(f"test class {unknown[0]} has no training images: add some, or leave it out")
            tested, views = self._prepare(tested)
            self.labelled = self.labelled + tested
            self._views = self._views + views
        self._groups = number_groups(self.labelled, self._views or None)
        self._classes = number_classes(self.labelled)
        self._copies: dict[VariantRequest, list[Sample]] = {}  # augmented training images, which the splits share

    def run(
        self, classifiers: Sequence[str | None], train: int | None = None, splits: int = 10, seed: int = 0
    ) -> list[ClassificationResult]:
        """Return a result for each classifier, all measured on the same splits."""
        chosen = [find_classifier(spec, self.descriptor.metric) for spec in classifiers]
        planned = self._splits(train, splits, seed)
        is_plain_lrc = all(isinstance(each, Lrc) and not each.is_adaptive for each in chosen)
        # Finding the coordinates pays only over several splits.
        use_coordinates = len(planned) > 2 and is_plain_lrc and not self.descriptor.parts
        outcomes = []
        for done, split in enumerate(planned, 1):
            descriptor, views = self._described(split, use_coordinates)
            tested_views = [views[number] for number in split.test]
            fits = (self._fit(classifier, descriptor, views, split.train) for classifier in chosen)
            outcomes.append(
                [np.c_[split.test, self._classes[split.test], winners(each, tested_views)] for each in fits]
            )
            if progress := self._run_options.get("progress"):
                progress("Testing", done, len(planned))
        size = float(np.mean([len(split.train) for split in planned])) / len(self.labelled.classes)
        return [self._result(each, size, found) for each, *found in zip(chosen, *outcomes, strict=True)]

    def _prepare(self, labelled: Labelled) -> tuple[Labelled, list[Array]]:
        """Return the readable images and their views. There are no views yet if the descriptor has to learn."""
        if self.descriptor.needs_fit:
            return readable(labelled, self._skip_unreadable, self.descriptor.intake, **self._run_options), []
        return describe_labelled(labelled, self.descriptor, self._skip_unreadable, **self._run_options)

    def _splits(self, train: int | None, count: int, seed: int) -> list[Split]:
        check_count(count, "splits")
        if self._training_count is None:
            return make_splits(
                self.labelled, self._groups, None if train is None else check_count(train, "train"), count, seed
            )
        if train is not None:
            raise OptionError("with test images, every other image is learnt: leave train out")
        return [Split(*np.split(np.arange(len(self.labelled)), [self._training_count]))]

    def _described(self, split: Split, use_coordinates: bool) -> tuple[Descriptor, list[Array]]:
        """Return the descriptor for a split, and the views of every image under it."""
        if not self.descriptor.needs_fit:
            return self.descriptor, self._coordinates if use_coordinates else self._views
        training = self.labelled.take(split.train)
        descriptor = fitted(self.descriptor, training.images, training.labels)
        self._copies.clear()
        return descriptor, describe_labelled(self.labelled, descriptor, False, **self._run_options)[1]

    def _fit(
        self, classifier: Classifier, descriptor: Descriptor, views: list[Array], training: Array
    ) -> list[FittedClassifier]:
        """Fit the classifier as `spirula.train` would, except for the thresholds, which do not affect accuracy."""
        labelled = self.labelled
        samples = [Sample(views[n], int(self._classes[n]), int(self._groups[n]), n, 0) for n in training.tolist()]
        named = {each.group for each in samples if labelled.groups[each.source] is not None}
        if classifier.is_adaptive:
            sources = {
                each.source: (each, labelled.images[each.source], labelled.masks[each.source]) for each in samples
            }
            requests = plan_copies(samples, [], descriptor)
            missing = [request for request in requests if request not in self._copies]
            self._copies |= make_variants(missing, sources, descriptor, self._run_options.get("jobs"))
            samples += [copy for request in requests for copy in self._copies[request]]
        plan = prepare_training(samples, named, descriptor, classifier, int(self._classes.max()) + 1)
        return [each for each, _ in fit_classifiers(classifier, plan.examples)]

    @cached_property
    def _coordinates(self) -> list[Array]:
        """The views in an orthonormal basis of their own span, if that makes them much shorter.

        LRC depends only on inner products, which this change of basis preserves.
        """
        counts = [len(each) for each in self._views]
        if not counts or self._views[0].shape[1] < 4 * sum(counts):
            return self._views
        eigenvalues, eigenvectors = np.linalg.eigh(gram(self._views))
        return np.split(eigenvectors * np.sqrt(eigenvalues.clip(0)), np.cumsum(counts)[:-1])

    def _result(self, classifier: Classifier, size: float, outcomes: list[Array]) -> ClassificationResult:
        """Each of `outcomes` has a row for each test of a split: the image, its class and the predicted class."""
        classes, tests = self.labelled.classes, np.vstack(outcomes)
        confusion = np.zeros((len(classes), len(classes)), np.int64)
        np.add.at(confusion, (tests[:, 1], tests[:, 2]), 1)
        wrong, times = np.unique(tests[tests[:, 1] != tests[:, 2]], axis=0, return_counts=True)
        mistakes = [
            Mistake(self.labelled.images[image], classes[true], classes[predicted], count)
            for (image, true, predicted), count in zip(wrong, times.tolist(), strict=True)
        ]
        accuracies = [float(np.mean(each[:, 1] == each[:, 2])) for each in outcomes]
        mistakes.sort(key=lambda mistake: -mistake.times)
        return ClassificationResult(
            self.descriptor.spec, classifier.spec, classes, size, accuracies, confusion, mistakes
        )
