"""The accuracy of classifiers over splits of labelled images."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Unpack

import numpy as np

from spirula import defaults
from spirula.aliases import Array, Bands, ImageSource, Label
from spirula.batch import RunOptions
from spirula.classifiers.algebra import gram
from spirula.classifiers.base import Classifier
from spirula.classifiers.catalogue import find_classifier
from spirula.classifiers.lrc import Lrc
from spirula.classify.describing import describe_labelled, number_classes, number_groups, readable
from spirula.classify.heads import Head, fit_heads, winners
from spirula.classify.learning import plan_course
from spirula.classify.lessons import Lesson
from spirula.classify.variants import Wish, make_variants, plan_copies
from spirula.descriptors.base import Descriptor
from spirula.descriptors.catalogue import DescriptorLike
from spirula.descriptors.catalogue import descriptor as find_descriptor
from spirula.errors import OptionError, SpirulaError
from spirula.evaluate.splits import Split, make_splits
from spirula.fitting import adapted, fitted
from spirula.images.labels import Labelled, gather, has_test_split
from spirula.images.names import unify
from spirula.images.sources import image_name
from spirula.metrics import check_count


@dataclass(frozen=True)
class Mistake:
    image: ImageSource
    label: Label
    predicted: Label
    times: int


@dataclass(frozen=True)
class ClassificationResult:
    descriptor: str
    classifier: str
    classes: list[Label]
    training_images: float  # a class, on average
    accuracies: list[float]  # of each split, from 0 to 1
    confusion: Array  # counts over all splits: a row for each true class, a column for each predicted one
    mistakes: list[Mistake]  # the most frequent first

    @property
    def accuracy(self) -> float:
        return float(np.mean(self.accuracies))

    @property
    def deviation(self) -> float:
        return float(np.std(self.accuracies, ddof=1)) if len(self.accuracies) > 1 else 0.0

    @property
    def per_class(self) -> dict[Label, float]:
        """The accuracy on each class that was tested."""
        counts = zip(self.classes, self.confusion.diagonal(), self.confusion.sum(axis=1), strict=True)
        return {label: float(right / tested) for label, right, tested in counts if tested}

    def as_dict(self) -> dict[str, Any]:
        """Plain values, for JSON."""
        figures = {"accuracy": self.accuracy, "deviation": self.deviation, "per_class": self.per_class}
        mistakes = [vars(each) | {"image": image_name(each.image)} for each in self.mistakes]
        return vars(self) | figures | {"confusion": self.confusion.tolist(), "mistakes": mistakes}


def evaluate_classification(
    images: Any,
    labels: Iterable[Label] | None = None,
    descriptor: DescriptorLike = defaults.CLASSIFYING,
    classifier: str | None = None,
    *,
    groups: Iterable[Any] | None = None,
    masks: Iterable[Any] | None = None,
    bands: Bands = None,
    train: int | None = None,
    splits: int = 10,
    test: Any = None,
    test_labels: Iterable[Label] | None = None,
    seed: int = 0,
    skip_unreadable: bool = False,
    **run_options: Unpack[RunOptions],
) -> ClassificationResult:
    """Train on `train` images a class and test on the others, `splits` times. Images are given as for `train`.

    `train` defaults to 20, or to half the smallest class. Where there are groups, it defaults to all but one share
    of them, and the shares take turns. With `test` images, all of `images` are learnt and those are tested, once.
    So it is with a folder that is split into ``train/`` and ``test/`` or ``val/``, unless `train` is given.
    """
    labelled, tested = gather_both(images, labels, groups, masks, test, test_labels, drawn=train is not None)
    trial = Trial(labelled, descriptor, tested, skip_unreadable, bands, **run_options)
    return trial.run([classifier], train, splits, seed)[0]


def gather_both(
    images: Any,
    labels: Any = None,
    groups: Any = None,
    masks: Any = None,
    test: Any = None,
    test_labels: Any = None,
    *,
    drawn: bool,
) -> tuple[Labelled, Labelled | None]:
    """The images to learn from, and those to test on, if these are not to be `drawn` from the first."""
    if test is None and labels is None and not drawn and has_test_split(images):
        test = images
    labelled = gather(images, labels, groups, masks, "train")
    if test is None:
        return labelled, None
    tested = gather(test, test_labels, purpose="test")
    return labelled, replace(tested, labels=unify(tested.labels, known=labelled.labels))


class Trial:
    """Labelled images under one descriptor. Each is described once, unless the descriptor has yet to learn."""

    def __init__(
        self,
        labelled: Labelled,
        descriptor: DescriptorLike,
        tested: Labelled | None = None,
        skip_unreadable: bool = False,
        bands: Bands = None,
        **run_options: Unpack[RunOptions],
    ) -> None:
        self.descriptor, self._run_options = adapted(find_descriptor(descriptor), labelled.images, bands), run_options
        self._skip_unreadable = skip_unreadable
        self.labelled, self._views = self._prepare(labelled)
        self._learnable = None if tested is None else len(self.labelled)
        if tested is not None:
            if strangers := [label for label in tested.classes if label not in self.labelled.classes]:
                raise SpirulaError(f"test class {strangers[0]} has no training images: add some, or leave it out")
            tested, views = self._prepare(tested)
            self.labelled, self._views = self.labelled + tested, self._views + views
        self._groups = number_groups(self.labelled, self._views or None)
        self._classes = number_classes(self.labelled)
        self._copies: dict[Wish, list[Lesson]] = {}

    def run(
        self, classifiers: Sequence[str | None], train: int | None = None, splits: int = 10, seed: int = 0
    ) -> list[ClassificationResult]:
        """A result for each classifier, all on the same splits."""
        chosen = [find_classifier(spec, self.descriptor.metric) for spec in classifiers]
        planned, outcomes = self._splits(train, splits, seed), []
        quick = len(planned) > 2 and all(isinstance(each, Lrc) and not each.is_adaptive for each in chosen)
        quick &= not self.descriptor.parts
        for done, split in enumerate(planned, 1):
            descriptor, views = self._described(split, quick)
            asked = [views[number] for number in split.test]
            heads = (self._heads(classifier, descriptor, views, split.train) for classifier in chosen)
            outcomes.append([np.c_[split.test, self._classes[split.test], winners(each, asked)] for each in heads])
            if progress := self._run_options.get("progress"):
                progress("Testing", done, len(planned))
        size = float(np.mean([len(split.train) for split in planned])) / len(self.labelled.classes)
        return [self._result(each, size, found) for each, *found in zip(chosen, *outcomes, strict=True)]

    def _prepare(self, labelled: Labelled) -> tuple[Labelled, list[Array]]:
        if self.descriptor.needs_fit:
            return readable(labelled, self._skip_unreadable, self.descriptor.intake, **self._run_options), []
        return describe_labelled(labelled, self.descriptor, self._skip_unreadable, **self._run_options)

    def _splits(self, train: int | None, count: int, seed: int) -> list[Split]:
        check_count(count, "splits")
        if self._learnable is None:
            return make_splits(
                self.labelled, self._groups, None if train is None else check_count(train, "train"), count, seed
            )
        if train is not None:
            raise OptionError("with test images, every other image is learnt: leave train out")
        return [Split(*np.split(np.arange(len(self.labelled)), [self._learnable]))]

    def _described(self, split: Split, quick: bool) -> tuple[Descriptor, list[Array]]:
        if not self.descriptor.needs_fit:
            return self.descriptor, self._coordinates if quick else self._views
        learnt = self.labelled.take(split.train)
        descriptor = fitted(self.descriptor, learnt.images, learnt.labels)
        self._copies.clear()
        return descriptor, describe_labelled(self.labelled, descriptor, False, **self._run_options)[1]

    def _heads(self, rule: Classifier, descriptor: Descriptor, views: list[Array], learnt: Array) -> list[Head]:
        """As `train` would fit them, but for the thresholds, which play no part in accuracy."""
        labelled = self.labelled
        lessons = [Lesson(views[n], int(self._classes[n]), int(self._groups[n]), n, 0) for n in learnt.tolist()]
        named = {each.group for each in lessons if labelled.groups[each.source] is not None}
        if rule.is_adaptive:
            sources = {
                each.source: (each, labelled.images[each.source], labelled.masks[each.source]) for each in lessons
            }
            wishes = plan_copies(lessons, [], descriptor)
            missing = [wish for wish in wishes if wish not in self._copies]
            self._copies |= make_variants(missing, sources, descriptor, self._run_options.get("jobs"))
            lessons += [copy for wish in wishes for copy in self._copies[wish]]
        course = plan_course(lessons, named, descriptor, rule, int(self._classes.max()) + 1)
        return [head for head, _ in fit_heads(rule, course.examples)]

    @cached_property
    def _coordinates(self) -> list[Array]:
        """Very long views, in axes of their own span. LRC sees only inner products, which are the same in these."""
        counts = [len(each) for each in self._views]
        if not counts or self._views[0].shape[1] < 4 * sum(counts):
            return self._views
        powers, axes = np.linalg.eigh(gram(self._views))
        return np.split(axes * np.sqrt(powers.clip(0)), np.cumsum(counts)[:-1])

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
