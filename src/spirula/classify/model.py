"""A trained model: it labels images and maps their regions."""

import itertools
import logging
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Unpack

import numpy as np

from spirula import defaults
from spirula.aliases import Bands, Box, FilePath, Group, ImageSource, Label, Mask
from spirula.annotations.legend import Legend
from spirula.batch import RunOptions, describe_each, raising
from spirula.classifiers.base import batch_length
from spirula.classifiers.catalogue import find_classifier
from spirula.classify import storage
from spirula.classify.calibrated_classifier import Verdict, fitted_of, score_windows
from spirula.classify.collecting import Collected
from spirula.classify.fitted_classifier import BRIGHTNESS, route
from spirula.classify.prediction import Prediction
from spirula.classify.state import ModelState, fit_model
from spirula.classify.training_set import TrainingSet
from spirula.descriptors.base import Description, Descriptor
from spirula.descriptors.preparation import open_for
from spirula.errors import OptionError, SpirulaError, StoreError, check_rate
from spirula.fitting import with_bands, with_white
from spirula.images.labels import gather, match_classes
from spirula.images.ranges import UNKNOWN_RANGE, Certainty
from spirula.images.raster import Raster
from spirula.images.sources import Images, is_cube, list_masks, list_pages, path_and_page
from spirula.maps import SMALLEST_WINDOW, Mapper, MapRequest, Piece, WindowScorer, map_windows
from spirula.threads import limiting_libraries

log = logging.getLogger(__name__)

# The least and the greatest side of a map's usual window. They were chosen on mosaics made from KTH-TIPS and UIUC.
_WINDOWS = 64, 128
_OLD_MODEL = "the model has format 1, which lacks"


class Model(Mapper):
    """A classifier of textures, which labels whole images and maps the regions of mixed ones.

    `train` and `load_model` make one. It never changes, so threads may share it.

    Attributes
    ----------
    classes : list
        The labels, sorted.
    descriptor : Descriptor
        The descriptor that turns an image into vectors.
    classifier : str
        The classifier's name and options.
    report : Report
        The accuracy to expect, the classes that are confused, and the images that look mislabelled.

    Examples
    --------
    >>> model = spirula.train("samples")  # doctest: +SKIP
    >>> model.predict("samples/brick")[0].label  # doctest: +SKIP
    'brick'
    """

    def __init__(self, state: ModelState) -> None:
        self.descriptor = state.descriptor
        self.classifier = state.classifier
        self.classes = state.classes
        self.legend = Legend.numbered(self.classes)
        self.report = state.report
        self._classifiers = state.classifiers
        self._state = state

    def __repr__(self) -> str:
        return f"<Model of {len(self.classes)} classes: {self.descriptor.spec}, {self.classifier}>"

    @property
    def weights(self) -> dict[str, float]:
        """A dict from each part of the descriptor, such as colour, to the weight that training chose. 0 ignores it.

        Examples
        --------
        >>> model.weights["brightness"]  # doctest: +SKIP
        0.0
        """
        return dict(self._classifiers[0].fitted.weights)

    @property
    def window(self) -> int:
        """The side in pixels of a usual window in its maps: about half that of its training images, and at most 128.

        Examples
        --------
        >>> model.window  # doctest: +SKIP
        64
        """
        side = (
            max(self._classifiers[0].sizes) or 2 * defaults.WINDOW
        )  # a model of format 1 does not know its images' size
        return int(np.clip(side / 2, np.clip(side, SMALLEST_WINDOW, _WINDOWS[0]), _WINDOWS[1]))

    def predict(
        self,
        images: Images,
        masks: Mask | Iterable[Mask] = None,
        *,
        bands: Bands = None,
        white: float | None = None,
        false_alarms: float | None = None,
        **run_options: Unpack[RunOptions],
    ) -> list[Prediction]:
        """Classify images.

        Parameters
        ----------
        images : image, folder or list of them
            Paths, arrays, Pillow images or rasters. A folder stands for all the images below it.
        masks : list of arrays or files, optional
            The region to classify in each image, or None for all of it.
        bands : list of int or str, optional
            Which of the images' bands, counted from 1, match those that the model was trained on.
        white : float, optional
            The value of full brightness. By default it is found from each image.
        false_alarms : float, optional
            Replaces the rate that the model was trained with. At 0, no image is marked unknown.
        **run_options
            `jobs`, `device`, `client` and `progress`, as for `describe`.

        Returns
        -------
        A list with a `Prediction` for each image, and for each page of a stack, in order.

        Examples
        --------
        >>> [prediction] = model.predict("new/coffee-cup.png")  # doctest: +SKIP
        >>> prediction.unknown, prediction.reason  # doctest: +SKIP
        (True, 'pattern')
        """
        outcomes = self.predict_each(images, masks, bands=bands, white=white, false_alarms=false_alarms, **run_options)
        return list(raising(outcomes))

    def predict_each(
        self,
        images: Images,
        masks: Mask | Iterable[Mask] = None,
        *,
        bands: Bands = None,
        white: float | None = None,
        false_alarms: float | None = None,
        **run_options: Unpack[RunOptions],
    ) -> Iterator[Prediction | SpirulaError]:
        """Classify images as a stream, in which a bad image does not stop the others.

        Parameters
        ----------
        images, masks, bands, white, false_alarms, **run_options
            As for `predict`.

        Yields
        ------
        A `Prediction` for each image or page, in order, or the `SpirulaError` that says why it failed.

        Examples
        --------
        >>> outcomes = model.predict_each(["new/coffee-cup.png", "missing.png"])  # doctest: +SKIP
        >>> [isinstance(each, spirula.SpirulaError) for each in outcomes]  # doctest: +SKIP
        [False, True]
        """
        rate = self._rate(false_alarms)
        pages = list_pages(images)
        size = self._classifiers[0].fitted.size
        descriptor = self._descriptor_for(bands, white)
        listed = list_masks(masks, images, pages)
        is_stack = is_cube(images)
        outcomes = enumerate(describe_each(pages.images, descriptor, listed, size=size, quartered=True, **run_options))
        while batch := dict(itertools.islice(outcomes, batch_length(8 * size))):
            described = {number: outcome for number, outcome in batch.items() if isinstance(outcome, Description)}
            with limiting_libraries(run_options.get("jobs")):
                predictions = dict(self._predict_described(described, pages.images, rate))
            for number, outcome in batch.items():
                if isinstance(outcome, SpirulaError):
                    yield outcome
                elif is_stack:  # a layer of an array does not know its own page number
                    yield replace(predictions[number], page=number)
                else:
                    yield predictions[number]

    def add(
        self,
        images: Images,
        labels: Iterable[Label] | None = None,
        groups: Iterable[Group] | None = None,
        masks: Mask | Iterable[Mask] = None,
        *,
        bands: Bands = None,
        false_alarms: float | None = None,
        skip_unreadable: bool = False,
        **run_options: Unpack[RunOptions],
    ) -> Model:
        """Return a new model that is trained on these images too. It does not need the earlier ones.

        The images may be of new classes. One that the model has learnt before is replaced, so a new label for it is a
        correction.

        Parameters
        ----------
        images, labels, groups, masks, skip_unreadable, **run_options
            As for `train`.
        bands : list of int or str, optional
            Which of the images' bands, counted from 1, match those that the model was trained on.
        false_alarms : float, optional
            The new model's rate. By default it is this model's.

        Returns
        -------
        A `Model`. This one is not changed.

        Examples
        --------
        >>> model.add(["new/coffee-cup.png"], ["cup"]).classes  # doctest: +SKIP
        ['brick', 'cup', 'grass', 'gravel']
        """
        if not self._state.training_set:
            raise StoreError(f"{_OLD_MODEL} the vectors that adding needs: train a new one on all the images")
        rate = self._rate(false_alarms)
        labelled = match_classes(gather(images, labels, groups, masks, "train"), self.classes)
        known = Collected(self._training_set(), self.classes, {})
        descriptor = with_bands(self.descriptor, bands)
        classifier = find_classifier(self.classifier)
        with limiting_libraries(run_options.get("jobs")):
            grown = fit_model(labelled, descriptor, classifier, rate, skip_unreadable, known, **run_options)
        return Model(grown._replace(descriptor=self.descriptor))

    def save(self, path: FilePath) -> None:
        """Write the model to a file, which `load_model` opens.

        Parameters
        ----------
        path : str or path
            The file. If writing fails, an older file of this name stays whole.

        Examples
        --------
        >>> model.save("stone.model")  # doctest: +SKIP
        """
        storage.write(path, self._state)

    def summary(self) -> dict[str, object]:
        """Describe the model, as ``spirula info`` does.

        Returns
        -------
        A dict of plain values that JSON can hold: the descriptor, classifier, classes and weights, and the report.

        Examples
        --------
        >>> model.summary()["classes"]  # doctest: +SKIP
        ['brick', 'grass', 'gravel']
        """
        return storage.summarise_header("the model", storage.make_header(self._state))

    def _training_set(self) -> TrainingSet:
        return TrainingSet.unpack(self._state.training_set, self._classifiers[0].fitted.size)

    def _descriptor_for(self, bands: Bands, white: float | None) -> Descriptor:
        return with_white(with_bands(self.descriptor, bands), white)

    def _open(self, image: ImageSource, bands: Bands, white: float | None) -> Raster:
        return open_for(self._descriptor_for(bands, white), image)

    def _pieces(self, raster: Raster, boxes: list[Box], request: MapRequest) -> Iterator[Piece]:
        descriptor = self._descriptor_for(request.bands, request.white)
        # Telling that an image is at another scale takes thresholds for windows, which a model of format 1 lacks.
        finds_scale = bool(self._state.training_set) and not descriptor.keeps_scale
        weighs_brightness = self._classifiers[0].fitted.can_ignore(BRIGHTNESS)
        score = partial(score_windows, self._classifiers, self.report.false_alarms)
        scorer = WindowScorer(descriptor, len(self.classes), self.window, score, weighs_brightness, finds_scale)
        return map_windows(raster, boxes, scorer, request)

    def _rate(self, false_alarms: float | None) -> float:
        rate = self.report.false_alarms if false_alarms is None else check_rate(false_alarms)
        if not self._state.training_set and rate not in (0, self.report.false_alarms):
            raise OptionError(f"{_OLD_MODEL} the thresholds for other rates of false alarms: train it again")
        return rate

    def _predict_described(
        self, described: dict[int, Description], images: Sequence[ImageSource], rate: float
    ) -> Iterator[tuple[int, Prediction]]:
        """Yield each index in `described` with its prediction, in no set order. The indices are into `images`."""
        numbers, descriptions = list(described), list(described.values())
        has_unknown_range = any(each.certainty == Certainty.NONE for each in descriptions)
        if has_unknown_range and self._classifiers[0].fitted.can_ignore(BRIGHTNESS):
            log.warning(UNKNOWN_RANGE)
        for choice, indices in route(fitted_of(self._classifiers), [each.views for each in descriptions]):
            verdicts = self._classifiers[choice].verdicts([descriptions[n] for n in indices], self.descriptor, rate)
            for position, verdict in verdicts:
                number = numbers[indices[position]]
                yield number, self._prediction(verdict, images[number])

    def _prediction(self, verdict: Verdict, image: ImageSource) -> Prediction:
        labels = [self.classes[index] for index in verdict.ranking.tolist()]
        probabilities = verdict.probabilities[verdict.ranking].tolist()
        path, page = path_and_page(image)
        return Prediction(
            label=labels[0],
            confidence=probabilities[0],
            unknown=verdict.reason is not None,
            scores=dict(zip(labels, probabilities, strict=True)),
            path=None if path is None else Path(path),
            page=page,
            reason=verdict.reason,
        )
