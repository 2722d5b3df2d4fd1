"""A trained model: it labels images and maps their regions."""

import itertools
import logging
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, TypeGuard, Unpack

import numpy as np

from spirula import defaults
from spirula.aliases import Array, Bands, FilePath, ImageSource, Label, Progress
from spirula.batch import Running, describe_each, raising
from spirula.classify import storage
from spirula.classify.heads import batch_length, route
from spirula.classify.judge import Judge, heads_of, window_costs
from spirula.classify.report import Report
from spirula.descriptors.base import Description, Descriptor
from spirula.descriptors.catalogue import DescriptorLike
from spirula.errors import OptionError, SpirulaError
from spirula.fitting import with_bands, with_white
from spirula.images.ranges import UNKNOWN_RANGE, Certainty
from spirula.images.sources import (
    Images,
    all_pages,
    is_single,
    list_images,
    list_masks,
    list_pages,
    naming,
    one_each,
    path_and_page,
)
from spirula.maps import TextureMap, WindowScorer, map_windows
from spirula.threads import limiting_libraries

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Prediction:
    label: Label  # the likeliest class, even for an unknown image
    confidence: float  # the chance that the label is right, if the image is of a known class
    unknown: bool  # whether it belongs to none of the classes
    scores: dict[Label, float]  # every class's probability, highest first
    path: Path | None = None
    page: int | None = None  # of a stack, counted from 0


class Model:
    """Made by `train` or `load_model`. Threads may share one."""

    def __init__(
        self, descriptor: Descriptor, classifier: str, classes: list[Label], judges: list[Judge], report: Report
    ) -> None:
        self.descriptor = descriptor
        self.classifier = classifier
        self.classes = classes
        self.report = report
        self._judges = judges

    def __repr__(self) -> str:
        return f"<Model of {len(self.classes)} classes: {self.descriptor.spec}, {self.classifier}>"

    @property
    def weights(self) -> dict[str, float]:
        """What training made of the descriptor's parts, such as colour. 0 means that a part is ignored."""
        return dict(self._judges[0].head.weights)

    def predict(
        self,
        images: Images,
        masks: Iterable[Any] | None = None,
        *,
        bands: Bands = None,
        white: float | None = None,
        **running: Unpack[Running],
    ) -> list[Prediction]:
        """A prediction for each image, and for each page of a stack, in order. Images are paths, folders or arrays.

        `bands` says which of their bands, counted from 1, match those that the model learnt from. `white` is
        their value of full brightness, if it is not to be found from the images.
        """
        return list(raising(self.predict_each(images, masks, bands=bands, white=white, **running)))

    def predict_each(
        self,
        images: Images,
        masks: Iterable[Any] | None = None,
        *,
        bands: Bands = None,
        white: float | None = None,
        **running: Unpack[Running],
    ) -> Iterator[Prediction | SpirulaError]:
        """`predict` as a stream, with the error in the place of each image that fails."""
        pages, size = list_pages(images), self._judges[0].head.size
        descriptor, listed = with_white(with_bands(self.descriptor, bands), white), list_masks(masks, images, pages)
        is_cube = _is_cube(images)
        outcomes = enumerate(describe_each(pages.images, descriptor, listed, size=size, **running))
        while batch := dict(itertools.islice(outcomes, batch_length(size))):
            results: dict[int, Any] = dict(batch)
            good = {number: outcome for number, outcome in batch.items() if isinstance(outcome, Description)}
            numbers = list(good)
            with limiting_libraries(running.get("jobs")):
                for place, prediction in self._judge(list(good.values()), [pages.images[number] for number in numbers]):
                    results[numbers[place]] = replace(prediction, page=numbers[place]) if is_cube else prediction
            yield from results.values()

    def map(
        self,
        image: ImageSource,
        window: int = defaults.WINDOW,
        *,
        page: int | None = None,
        bands: Bands = None,
        white: float | None = None,
        jobs: int | None = None,
        client: Any = None,
        progress: Progress | None = None,
    ) -> Any:
        """Label every pixel from the square windows that cover it. `window` should be smaller than the regions.

        One image gives a `TextureMap`. A stack gives a list with one for each page, unless `page` chooses one; so
        does a list of images.
        """
        found = list(
            self.map_each(
                image, window, page=page, bands=bands, white=white, jobs=jobs, client=client, progress=progress
            )
        )
        return found[0] if len(found) == 1 and (is_single(image) or (page is not None and _is_cube(image))) else found

    def map_each(
        self,
        images: Images,
        window: int = defaults.WINDOW,
        *,
        page: int | None = None,
        bands: Bands = None,
        white: float | None = None,
        jobs: int | None = None,
        client: Any = None,
        progress: Progress | None = None,
    ) -> Iterator[TextureMap]:
        """`map` as a stream, which holds one map at a time."""
        descriptor, costs = with_white(with_bands(self.descriptor, bands), white), partial(window_costs, self._judges)
        scorer = WindowScorer(
            descriptor, self._judges[0].head.size, self.classes, costs, self._judges[0].head.can_ignore_brightness
        )

        def map_one(image: ImageSource) -> TextureMap:
            with naming(image), limiting_libraries(jobs):
                return map_windows(image, scorer, window, jobs, client, progress)

        if _is_cube(images):
            if page is not None and page not in range(len(images)):
                raise OptionError(f"the stack has no page {page!r}; its pages count from 0 to {len(images) - 1}")
            for number in range(len(images)) if page is None else [page]:
                yield replace(map_one(images[number]), page=number)
            return
        listed = [images] if is_single(images) else list_images(images)
        for image in (all_pages(listed) if page is None else one_each(listed, page)).images:
            yield map_one(image)

    def save(self, path: FilePath) -> None:
        """Write the model. If that fails, an older file of the same name stays whole."""
        storage.write(path, self._header(), self.descriptor, self._judges)

    def summary(self) -> dict[str, Any]:
        """What `spirula info` shows, as plain values."""
        return storage.summarise_header("the model", self._header())

    def _header(self) -> dict[str, Any]:
        return storage.make_header(self.descriptor, self.classifier, self.classes, self._judges, self.report)

    def _judge(self, described: list[Description], images: list[ImageSource]) -> Iterator[tuple[int, Prediction]]:
        views, certainties = [each.views for each in described], np.array([each.certainty for each in described])
        if self._judges[0].head.can_ignore_brightness and (certainties == Certainty.NONE).any():
            log.warning(UNKNOWN_RANGE)
        for choice, places in route(heads_of(self._judges), views):
            judge = self._judges[choice]
            scores = judge.score([views[place] for place in places], certainties[places], judge.whole)
            unknown = judge.whole.strangeness(scores) > judge.whole.threshold
            rankings: Array = np.argsort(scores.costs, axis=1, kind="stable")
            for place, ranking, chances, strange in zip(
                places.tolist(), rankings.tolist(), judge.whole.probabilities(scores).tolist(), unknown, strict=True
            ):
                ranked, best = {self.classes[number]: chances[number] for number in ranking}, ranking[0]
                path, page = path_and_page(images[place])
                where = None if path is None else Path(path)
                yield place, Prediction(self.classes[best], chances[best], bool(strange), ranked, where, page)


def _is_cube(images: Images) -> TypeGuard[Array]:
    return isinstance(images, np.ndarray) and images.dtype.kind in "buif" and images.ndim > 2 and not is_single(images)


def load_model(path: FilePath, descriptor: DescriptorLike | None = None) -> Model:
    """Open a saved model. No code in the file is ever run, so a model made with a function needs that again."""
    return Model(*storage.read(path, descriptor))
