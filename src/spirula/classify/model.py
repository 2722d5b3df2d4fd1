"""A trained model: it labels images and maps their regions."""

import itertools
import logging
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Unpack

import numpy as np

from spirula import defaults
from spirula.aliases import Bands, Box, FilePath, ImageSource, Label
from spirula.annotations.legend import Legend
from spirula.batch import RunOptions, describe_each, raising
from spirula.classifiers.base import batch_length
from spirula.classifiers.catalogue import find_classifier
from spirula.classify import storage
from spirula.classify.collecting import Collection
from spirula.classify.heads import BRIGHTNESS, route
from spirula.classify.judge import heads_of, judge_windows
from spirula.classify.knowledge import Knowledge, acquire
from spirula.classify.memory import Memory
from spirula.classify.prediction import Prediction
from spirula.descriptors.base import Description
from spirula.descriptors.preparation import open_for
from spirula.errors import OptionError, SpirulaError, StoreError, check_rate
from spirula.fitting import with_bands, with_white
from spirula.images.labels import gather, respelt
from spirula.images.ranges import UNKNOWN_RANGE, Certainty
from spirula.images.raster import Raster
from spirula.images.sources import Images, is_cube, list_masks, list_pages, path_and_page
from spirula.maps import SMALLEST_WINDOW, Mapper, MapRequest, Piece, WindowScorer, map_windows
from spirula.threads import limiting_libraries

log = logging.getLogger(__name__)

_WINDOWS = 64, 128  # the least and the greatest side, which were chosen on mosaics made from KTH-TIPS and UIUC
_OLD_MODEL = "the model has format 1, which lacks"


class Model(Mapper):
    """Made by `train` or `load_model`. Threads may share one."""

    def __init__(self, knowledge: Knowledge) -> None:
        self.descriptor = knowledge.descriptor
        self.classifier = knowledge.classifier
        self.classes = knowledge.classes
        self.legend = Legend.numbered(self.classes)
        self.report = knowledge.report
        self._judges = knowledge.judges
        self._knowledge = knowledge

    def __repr__(self) -> str:
        return f"<Model of {len(self.classes)} classes: {self.descriptor.spec}, {self.classifier}>"

    @property
    def weights(self) -> dict[str, float]:
        """What training made of the descriptor's parts, such as colour. 0 means that a part is ignored."""
        return dict(self._judges[0].head.weights)

    @property
    def window(self) -> int:
        """The side of a usual window in its maps: about half that of the images that it learnt from."""
        side = max(self._judges[0].sizes) or 2 * defaults.WINDOW  # a model of format 1 does not know its images' size
        return int(np.clip(side / 2, np.clip(side, SMALLEST_WINDOW, _WINDOWS[0]), _WINDOWS[1]))

    def predict(
        self,
        images: Images,
        masks: Iterable[Any] | None = None,
        *,
        bands: Bands = None,
        white: float | None = None,
        false_alarms: float | None = None,
        **run_options: Unpack[RunOptions],
    ) -> list[Prediction]:
        """A prediction for each image, and for each page of a stack, in order. Images are paths, folders or arrays.

        `bands` says which of their bands, counted from 1, match those that the model learnt from. `white` is
        their value of full brightness, if it is not to be found from the images. `false_alarms` replaces the rate that
        the model was trained with.
        """
        outcomes = self.predict_each(images, masks, bands=bands, white=white, false_alarms=false_alarms, **run_options)
        return list(raising(outcomes))

    def predict_each(
        self,
        images: Images,
        masks: Iterable[Any] | None = None,
        *,
        bands: Bands = None,
        white: float | None = None,
        false_alarms: float | None = None,
        **run_options: Unpack[RunOptions],
    ) -> Iterator[Prediction | SpirulaError]:
        """`predict` as a stream, with the error in the place of each image that fails."""
        rate, pages, size = self._rate(false_alarms), list_pages(images), self._judges[0].head.size
        descriptor, listed = with_white(with_bands(self.descriptor, bands), white), list_masks(masks, images, pages)
        is_stack = is_cube(images)
        outcomes = enumerate(describe_each(pages.images, descriptor, listed, size=size, quartered=True, **run_options))
        while batch := dict(itertools.islice(outcomes, batch_length(8 * size))):
            results: dict[int, Any] = dict(batch)
            good = {number: outcome for number, outcome in batch.items() if isinstance(outcome, Description)}
            numbers = list(good)
            with limiting_libraries(run_options.get("jobs")):
                for place, prediction in self._judge(
                    list(good.values()), [pages.images[number] for number in numbers], rate
                ):
                    results[numbers[place]] = replace(prediction, page=numbers[place]) if is_stack else prediction
            yield from results.values()

    def add(
        self,
        images: Any,
        labels: Iterable[Label] | None = None,
        groups: Iterable[Any] | None = None,
        masks: Iterable[Any] | None = None,
        *,
        bands: Bands = None,
        false_alarms: float | None = None,
        skip_unreadable: bool = False,
        **run_options: Unpack[RunOptions],
    ) -> Model:
        """A new model that has also learnt these images, which are given as for `train`, and may be of new classes.

        An image that the model has learnt before is replaced, so a new label for it is a correction.
        """
        if not self._knowledge.memory:
            raise StoreError(f"{_OLD_MODEL} the vectors that adding needs: train a new one on all the images")
        rate, labelled = self._rate(false_alarms), respelt(gather(images, labels, groups, masks, "train"), self.classes)
        known = Collection(Memory.unpack(self._knowledge.memory, self._judges[0].head.size), self.classes, {})
        descriptor, rule = with_bands(self.descriptor, bands), find_classifier(self.classifier)
        with limiting_libraries(run_options.get("jobs")):
            grown = acquire(labelled, descriptor, rule, rate, skip_unreadable, known, **run_options)
        return Model(grown._replace(descriptor=self.descriptor))

    def save(self, path: FilePath) -> None:
        """Write the model. If that fails, an older file of the same name stays whole."""
        storage.write(path, self._knowledge)

    def summary(self) -> dict[str, Any]:
        """What `spirula info` shows, as plain values."""
        return storage.summarise_header("the model", storage.make_header(self._knowledge))

    def _open(self, image: ImageSource, bands: Bands, white: float | None) -> Raster:
        return open_for(with_white(with_bands(self.descriptor, bands), white), image)

    def _pieces(self, raster: Raster, boxes: list[Box], request: MapRequest) -> Iterator[Piece]:
        descriptor, head = with_white(with_bands(self.descriptor, request.bands), request.white), self._judges[0].head
        # A model of format 1 has no thresholds for windows, by which another scale could be told.
        finds_scale = bool(self._knowledge.memory) and not descriptor.keeps_scale
        judge = partial(judge_windows, self._judges, self.report.false_alarms)
        scorer = WindowScorer(
            descriptor, len(self.classes), self.window, judge, head.can_ignore(BRIGHTNESS), finds_scale
        )
        return map_windows(raster, boxes, scorer, request)

    def _rate(self, false_alarms: float | None) -> float:
        rate = self.report.false_alarms if false_alarms is None else check_rate(false_alarms)
        if not self._knowledge.memory and rate not in (0, self.report.false_alarms):
            raise OptionError(f"{_OLD_MODEL} the thresholds for other rates of false alarms: train it again")
        return rate

    def _judge(
        self, described: list[Description], images: list[ImageSource], rate: float
    ) -> Iterator[tuple[int, Prediction]]:
        if self._judges[0].head.can_ignore(BRIGHTNESS) and any(each.certainty == Certainty.NONE for each in described):
            log.warning(UNKNOWN_RANGE)
        for choice, places in route(heads_of(self._judges), [each.views for each in described]):
            verdicts = self._judges[choice].verdicts([described[n] for n in places], self.descriptor, rate)
            for number, (ranking, chances, reason) in verdicts:
                scores = dict(zip((self.classes[n] for n in ranking.tolist()), chances[ranking].tolist(), strict=True))
                (label, confidence), (path, page) = next(iter(scores.items())), path_and_page(images[places[number]])
                where = None if path is None else Path(path)
                yield int(places[number]), Prediction(label, confidence, bool(reason), scores, where, page, reason)
